"""Stages: the training runs that make up a fit, one after another."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.config import ADAPTATION, Fit, TrialConfig
from shiftsweep.trainables.examples import Examples, Splits
from shiftsweep.trainables.running.runner import Forward, Tensors
from shiftsweep.trainables.settings import PRETRAIN, TrainingSettings
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tasks.masked_lm import MaskedLm


@dataclass(frozen=True)
class StageData:
    """What a stage may read. Splits are keyed by domain, and test splits are never among them.

    Attributes:
        train: The training examples of the fit's sources.
        validation: The validation examples of the fit's sources.
        unlabelled: The examples of the domains that the method's `unlabelled_domains` names.
        outputs: The arrays that each earlier stage stored, by the stage's name.
        task: The sweep's task.
        settings: The stage's training settings.
    """

    train: Mapping[str, Examples]
    validation: Mapping[str, Examples]
    unlabelled: Mapping[str, Examples]
    outputs: Mapping[str, Mapping[str, NDArray[Any]]]
    task: Task
    settings: TrainingSettings

    @property
    def seed(self) -> int:
        """The seed for any random choice."""
        return self.settings.seed


def adaptation_text(splits: Splits) -> Mapping[str, Examples]:
    """Return each domain's unlabelled examples, without the texts that are in a test split."""
    return {**splits.get("unlabelled", {}), **splits.get(ADAPTATION, {})}


def stage_data(
    task: Task, settings: TrainingSettings, fit: Fit, splits: Splits, outputs: Tensors
) -> StageData:
    by_stage: dict[str, dict[str, np.ndarray]] = {}
    for key in sorted(outputs):  # A checkpoint does not keep the order of its tensors.
        stage, _, name = key.partition("/")
        by_stage.setdefault(stage, {})[name] = outputs[key].numpy().copy()
    validation = splits.get("validation", {})
    return StageData(
        train={source: splits["train"][source] for source in fit.sources},
        validation={source: validation[source] for source in fit.sources if source in validation},
        unlabelled={domain: adaptation_text(splits)[domain] for domain in fit.unlabelled},
        outputs=by_stage,
        task=task,
        settings=settings,
    )


@dataclass(frozen=True)
class Stage:
    """One training run within a fit, with a new optimiser, schedule and instance of the method.

    Attributes:
        name: An identifier, which the method sees as `context.stage`.
        epochs: The number of epochs. None means the trial's.
        learning_rate: The peak learning rate. None means the trial's.
        start_from: Whether training starts from the previous stage's weights or from the pretrained ones.
            With `params.pretrain`, those are the weights that its stage has left.
        frozen: A function of the model that returns the parameters which this stage leaves unchanged.
        data: A function that returns the examples to train on, by domain. None means `StageData.train`.
            It is called again after a resume, and must then return the same.
        outputs: A function that returns arrays or tensors, by name, to store for later stages. It is called
            after training, with the `StageData` and a function that runs the model on some `Examples`.
        task: Another task, and so another head. Only the base model's weights pass between different tasks.
        plain_loss: Whether to minimise the mean loss instead of the method's `loss`.
        unlabelled_batches: Whether each `Step` also has the features of a batch of unlabelled examples.
        seed_offset: Stages with different offsets differ in their new head, data order and dropout.
        masking: The share of the input's tokens that are masked, afresh each time that an example is drawn.
        model: Another model to train, named by one of the settings' `model_keys`. Its weights go no further.
        shared: Whether trials that agree in all of this stage's inputs train it only once. With `plain_loss`,
            `frozen`, `data` and `outputs` must then not depend on the method's settings.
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
    masking: float = 0.0
    model: str | None = None
    shared: bool = False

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
        model = config.other_models[self.model] if self.model else config.model
        return replace(config, settings=settings, task=self.task or config.task, model=model)

    def reading(self, fit: Fit) -> Fit:
        """Return the fit with the domains whose unlabelled text this stage may read."""
        return fit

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


@dataclass(frozen=True)
class Pretraining(Stage):
    """The stage of `params.pretrain`. It has settings of its own, so that trials can share its result."""

    def configure(self, config: TrialConfig) -> TrialConfig:
        own, of_trial = config.pretrain, config.settings
        settings = TrainingSettings(
            epochs=own.epochs,
            learning_rate=own.learning_rate,
            batch_size=own.batch_size,
            max_length=of_trial.max_length,
            precision=of_trial.precision,
            gradient_checkpointing=of_trial.gradient_checkpointing,
            fast=of_trial.fast,
            seed=of_trial.seed,
        )
        return replace(config, settings=settings, task=MaskedLm())

    def reading(self, fit: Fit) -> Fit:
        return replace(fit, unlabelled=fit.targets)

    def training_data(self, fit: Fit, data: StageData) -> tuple[Fit, Mapping[str, Examples]]:
        return super().training_data(replace(fit, shares=None), data)


def _pretraining_text(text: str, data: StageData) -> Mapping[str, Examples]:
    parts = {}
    if text != "target":
        for source, examples in data.train.items():
            parts[f"train/{source}"] = examples.head(len(examples) - examples.copies)
    if text != "sources":
        for domain, examples in data.unlabelled.items():
            parts[f"unlabelled/{domain}"] = examples.head(len(examples))
    return {name: data.task.sequences(examples) for name, examples in parts.items()}


SINGLE_STAGE = Stage("train", unlabelled_batches=True)


def stages_of(config: TrialConfig) -> list[Stage]:
    """Return the stages of each of a trial's fits. `epochs: 0` trains nothing, whatever the method."""
    stages = list(config.method.stages(config.method_settings))
    if not stages or len({stage.name for stage in stages}) < len(stages):
        raise InputError(f"{config.method.name} must have at least one stage, and no two of the same name.")
    for key, is_other in [("task", stages[-1].task not in (None, config.task)), ("model", stages[-1].model)]:
        if is_other:
            raise InputError(f"the last stage of {config.method.name} gives the model. Remove its `{key}`.")
    if config.pretrain.epochs:
        if any(stage.name == PRETRAIN for stage in stages):
            raise InputError(
                f"{config.method.name} has its own stage `{PRETRAIN}`. Remove `params.{PRETRAIN}`."
            )
        pretraining = Pretraining(
            PRETRAIN,
            data=partial(_pretraining_text, config.pretrain.text),
            plain_loss=True,
            masking=config.pretrain.masking,
            shared=config.shares_pretraining,
        )
        stages.insert(0, pretraining)
    return stages if config.settings.epochs else [SINGLE_STAGE]
