"""The interface of a training method, which turns a batch's per-example losses and features into one loss.

Tensor names end in their shape: B examples, U unlabelled examples, H hidden width.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.config import Fit, Group, TrialConfig
from shiftsweep.trainables.methods.groups import TrainingData
from shiftsweep.trainables.settings import Settings
from shiftsweep.trainables.stages import SINGLE_STAGE, Stage


@dataclass(frozen=True)
class Context:
    """What a method may know about its stage before the first step."""

    sources: tuple[str, ...]
    source_sizes: tuple[int, ...]
    source_shares: tuple[float, ...]  # This is each source's share of the examples drawn.
    unlabelled: tuple[str, ...]  # Each step has a batch of these domains' unlabelled text.
    sweep_domains: tuple[str, ...]  # A setting may name any of these.
    feature_width: int
    steps: int
    seed: int
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # These are each source's class names.
    predicts_tokens: bool = False
    has_pseudo_labels: bool = False
    stage: str = SINGLE_STAGE.name

    @classmethod
    def of(
        cls, config: TrialConfig, fit: Fit, sizes: Sequence[int], width: int, steps: int, stage: str
    ) -> "Context":
        weights = fit.shares or sizes
        return cls(
            sources=fit.sources,
            source_sizes=tuple(sizes),
            source_shares=tuple(weight / sum(weights) for weight in weights),
            unlabelled=fit.unlabelled,
            sweep_domains=config.domains,
            feature_width=width,
            steps=steps,
            seed=config.settings.seed,
            classes={source: names for source in fit.sources if (names := config.task.class_names(source))},
            predicts_tokens=config.task.predicts_tokens,
            has_pseudo_labels=config.task.has_pseudo_labels,
            stage=stage,
        )

    @property
    def drawn_sources(self) -> list[str]:
        """Return the sources whose share is above 0."""
        return [source for source, share in zip(self.sources, self.source_shares, strict=True) if share]

    @property
    def domains(self) -> tuple[str, ...]:
        """Return the domains that a step's groups index: the sources, then those that only give text."""
        return tuple(dict.fromkeys((*self.sources, *self.unlabelled)))


@dataclass(frozen=True)
class Step:
    """The outputs of one batch. Row weights have already been applied to its losses and slopes."""

    number: int  # This counts the finished steps of the stage.
    losses_B: torch.Tensor
    logits: torch.Tensor  # The task decides their shape, and that of the labels.
    labels: torch.Tensor
    features_BH: torch.Tensor
    groups_B: torch.Tensor  # These are indices into `Context.domains`.
    unlabelled_features_UH: torch.Tensor
    unlabelled_groups_U: torch.Tensor
    examples_B: torch.Tensor  # These are indices into the `TrainingData`.
    sizes_B: torch.Tensor  # This counts the tokens that a language model predicts, and is 1 in other tasks.
    slopes_B: torch.Tensor  # With `uses_slopes`, this is d(totals_B)/d(a factor on the logits).

    @property
    def totals_B(self) -> torch.Tensor:
        """Return a language model's losses summed over each example's tokens, or else `losses_B`."""
        return self.losses_B * self.sizes_B.mean()


class Method(torch.nn.Module, ABC):
    """The base class of methods. A subclass sets `name` and defines `loss`.

    Its `state_dict` and its `optimizers` are checkpointed. An `InputError` from the constructor or from
    `stages` is shown as a mistake in the sweep file, before any trial starts.

    Args:
        settings: An instance of `settings_class`, read from the block `params.<name>` of the sweep file.
        context: The facts of the stage that this instance trains.
    """

    name: ClassVar[str]
    settings_class: ClassVar[type[Settings]] = Settings
    uses_slopes: ClassVar[bool] = False

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__()
        self.settings = settings
        self.context = context
        self.optimizers: list[torch.optim.Optimizer] = []  # The method steps these itself.
        self.groups: list[Group] = []  # The user is shown these as the groups that the method weights.

    @abstractmethod
    def loss(self, step: Step) -> torch.Tensor:
        """Compute the loss to minimise. It must not wait for the device, as `.item()` does.

        Args:
            step: The per-example losses, logits and features of one batch.

        Returns:
            A scalar tensor.
        """

    @classmethod
    def stages(cls, settings: Any) -> Sequence[Stage]:
        """Declare the training runs that make up a fit.

        Args:
            settings: An instance of `settings_class`.

        Returns:
            The stages in their order. The last one reports to the pruner and gives the model.
        """
        return [SINGLE_STAGE]

    @classmethod
    def unlabelled_domains(cls, settings: Any) -> Sequence[str]:
        """Return the domains whose unlabelled text the method reads. `"*"` stands for the targets."""
        return []

    @property
    def is_capturable(self) -> bool:
        """Return whether a CUDA graph can replay `loss`, here and in other trials with the same settings.

        It can if all that changes is a parameter, a buffer or optimiser state, changed in place, and if it
        uses neither the step's number, nor `generator`, nor any part of the context but `stage`.
        """
        return False

    def prepare(self, data: TrainingData) -> None:
        """Look at a stage's training data, before its first step and before a checkpoint is restored."""

    def generator(self, step: Step) -> torch.Generator:
        """Return a generator for this step, whose draws leave the model's dropout unchanged."""
        seed = derived_seed(self.context.seed, self.name, step.number)
        return torch.Generator(step.losses_B.device).manual_seed(seed)

    def take_metrics(self) -> dict[str, float]:
        """Return metrics since the last call, to be logged as `train/<name>`. It may wait for the device."""
        return {}
