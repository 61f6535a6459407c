"""What a method is: the rule that turns a batch's per-example losses and features into one loss.

Tensor names end in their shape: B examples, U unlabelled ones, H hidden width.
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


@dataclass(frozen=True)
class Context:
    """What a method may know about its fit before the first step."""

    sources: tuple[str, ...]
    source_sizes: tuple[int, ...]
    source_shares: tuple[float, ...]  # of the examples drawn
    unlabelled: tuple[str, ...]  # the domains that `unlabelled_domains` asked for
    sweep_domains: tuple[str, ...]  # all that a setting may name
    feature_width: int
    steps: int
    seed: int
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by source, if the task has any
    predicts_tokens: bool = False

    @classmethod
    def of(
        cls, job: TrialConfig, fit: Fit, sizes: Sequence[int], feature_width: int, steps: int
    ) -> "Context":
        weights = fit.shares or sizes
        shares = tuple(weight / sum(weights) for weight in weights)
        return cls(
            fit.sources,
            tuple(sizes),
            shares,
            fit.unlabelled,
            job.domains,
            feature_width,
            steps,
            job.settings.seed,
            {source: names for source in fit.sources if (names := job.task.class_names(source))},
            job.task.predicts_tokens,
        )

    @property
    def domains(self) -> tuple[str, ...]:
        """What a step's groups index: the sources, then the domains that only give text."""
        return tuple(dict.fromkeys((*self.sources, *self.unlabelled)))


@dataclass(frozen=True)
class Step:
    number: int  # of finished steps
    losses_B: torch.Tensor
    logits: torch.Tensor  # shaped as the task has them, like `labels`
    labels: torch.Tensor
    features_BH: torch.Tensor
    groups_B: torch.Tensor
    unlabelled_features_UH: torch.Tensor
    unlabelled_groups_U: torch.Tensor
    examples_B: torch.Tensor  # each one's index in the `TrainingData`
    sizes_B: torch.Tensor  # the tokens that a language model predicts; 1 in the other tasks
    slopes_B: torch.Tensor  # of `totals_B`, as the logits are scaled; empty unless the method `uses_slopes`

    @property
    def totals_B(self) -> torch.Tensor:
        """A language model's losses summed over each example's tokens; in the other tasks `losses_B`."""
        return self.losses_B * self.sizes_B.mean()


class Method(torch.nn.Module, ABC):
    """Subclasses set `name` and define `loss`. Its `state_dict` and its `optimizers` are checkpointed.

    An `InputError` from the constructor is shown as a mistake in the sweep file, before any trial starts.
    """

    name: ClassVar[str]  # the key of its block under `params`
    settings_class: ClassVar[type[Settings]] = Settings
    uses_slopes: ClassVar[bool] = False

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__()
        self.settings = settings
        self.context = context
        self.optimizers: list[torch.optim.Optimizer] = []  # of its own parameters; it steps them itself
        self.groups: list[Group] = []  # that it weights, for the user to see

    @property
    def is_capturable(self) -> bool:
        """Whether a CUDA graph can replay `loss`, in this fit and in others with the same settings.

        It can if all that changes is a parameter, buffer or optimiser state, changed in place, and if it
        uses neither the step's number, the context nor `generator`.
        """
        return False

    @classmethod
    def unlabelled_domains(cls, settings: Any) -> Sequence[str]:
        """The domains whose unlabelled text it wants a batch of in each step."""
        return []

    def prepare(self, data: TrainingData) -> None:
        """Called once for a fit, before its first step and before a checkpoint is restored."""

    def generator(self, step: Step) -> torch.Generator:
        """Random numbers for this step, which leave the model's own as they would be under any method."""
        return torch.Generator(step.losses_B.device).manual_seed(
            derived_seed(self.context.seed, self.name, step.number)
        )

    def take_metrics(self) -> dict[str, float]:
        """Figures since the last call, logged as `train/<name>`. It is called seldom, and may wait."""
        return {}

    @abstractmethod
    def loss(self, step: Step) -> torch.Tensor:
        """The number to minimise. It must not wait for the device, as `.item()` does."""
