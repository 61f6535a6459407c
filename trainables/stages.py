"""Stages: the training runs that make up a fit, one after another."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.examples import Examples
from shiftsweep.trainables.running.runner import Forward
from shiftsweep.trainables.tasks.base import Task


@dataclass(frozen=True)
class StageData:
    """What a stage may read. Splits are keyed by domain, and test splits are never among them.

    Attributes:
        train: The training examples of the fit's sources.
        validation: The validation examples of the fit's sources.
        unlabelled: The examples of the domains that the method's `unlabelled_domains` names.
        outputs: The arrays that each earlier stage stored, by the stage's name.
        seed: The seed for any random choice.
    """

    train: Mapping[str, Examples]
    validation: Mapping[str, Examples]
    unlabelled: Mapping[str, Examples]
    outputs: Mapping[str, Mapping[str, NDArray[Any]]]
    seed: int


@dataclass(frozen=True)
class Stage:
    """One training run within a fit, with a new optimiser, schedule and instance of the method.

    Attributes:
        name: An identifier, which the method sees as `context.stage`.
        epochs: The number of epochs. None means the trial's.
        learning_rate: The peak learning rate. None means the trial's.
        start_from: Whether training starts from the previous stage's weights or from the pretrained ones.
        frozen: A function of the model that returns the parameters which this stage leaves unchanged.
        data: A function that returns the examples to train on, by domain. None means `StageData.train`.
            It is called again after a resume, and must then return the same.
        outputs: A function that returns arrays or tensors, by name, to store for later stages. It is called
            after training, with the `StageData` and a function that runs the model on some `Examples`.
        task: Another task, and so another head. Only the base model's weights pass between different tasks.
        plain_loss: Whether to minimise the mean loss instead of the method's `loss`.
        unlabelled_batches: Whether each `Step` also has the features of a batch of unlabelled examples.
        seed_offset: Stages with different offsets differ in their new head, data order and dropout.
    """

    name: str
    epochs: float | None = None
    learning_rate: float | None = None
    start_from: Literal["previous", "fresh"] = "previous"
    frozen: Callable[[PreTrainedModel], Iterable[torch.nn.Parameter]] | None = None
    data: Callable[[StageData], Mapping[str, Examples]] | None = None
    outputs: Callable[[StageData, Callable[[Examples], Forward]], Mapping[str, Any]] | None = None
    task: Task | None = None
    plain_loss: bool = False
    unlabelled_batches: bool = False
    seed_offset: int = 0

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise InputError(f"a stage is named {self.name!r}. Use only letters, digits and underscores.")
        if self.start_from not in ("previous", "fresh"):
            raise InputError(f"the stage {self.name} starts from {self.start_from!r}. Use previous or fresh.")
        if (self.epochs or 0) < 0 or (self.learning_rate or 0) < 0:
            raise InputError(f"the stage {self.name} has negative epochs or a negative learning rate.")

    def configure(self, config: TrialConfig) -> TrialConfig:
        """Return the trial's configuration with this stage's task and settings."""
        changes: dict[str, Any] = {"epochs": self.epochs, "learning_rate": self.learning_rate}
        if self.seed_offset:
            changes["seed"] = derived_seed(config.settings.seed, "stage", self.seed_offset)
        settings = replace(config.settings, **{key: new for key, new in changes.items() if new is not None})
        return replace(config, settings=settings, task=self.task or config.task)

    def training_data(self, fit: Fit, data: StageData) -> tuple[Fit, Mapping[str, Examples]]:
        """Return the fit with this stage's sources and shares, and the examples of those sources."""
        if not self.unlabelled_batches:
            fit = replace(fit, unlabelled=())
        if self.data is None:
            return fit, data.train
        training = {domain: examples for domain, examples in self.data(data).items() if len(examples)}
        if not training:
            raise InputError(f"The stage {self.name} has no examples to train on. Check its `data`.")
        # The sources keep their mixture among themselves, and any other domain counts by its size.
        mixture = dict(zip(fit.sources, fit.shares, strict=True)) if fit.shares else {}
        mixed = [domain for domain in training if domain in mixture]
        shares = None
        if total := sum(mixture[domain] for domain in mixed):
            scale = sum(len(training[domain]) for domain in mixed) / total
            rows = {domain: len(examples) for domain, examples in training.items()}
            shares = tuple((rows | {domain: scale * mixture[domain] for domain in mixed}).values())
        return replace(fit, sources=tuple(training), shares=shares), training


SINGLE_STAGE = Stage("train", unlabelled_batches=True)


def stages_of(config: TrialConfig) -> list[Stage]:
    """Return the stages of each of a trial's fits. `epochs: 0` trains nothing, whatever the method."""
    stages = list(config.method.stages(config.method_settings))
    if not stages or len({stage.name for stage in stages}) < len(stages):
        raise InputError(f"{config.method.name} must have at least one stage, and no two of the same name.")
    if stages[-1].task not in (None, config.task):
        raise InputError(f"the last stage of {config.method.name} gives the model. Remove its `task`.")
    return stages if config.settings.epochs else [SINGLE_STAGE]
