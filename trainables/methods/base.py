"""What a method is: the rule that turns a batch's per-example losses and features into one loss.

Tensor names end in their shape: B examples, C classes, H hidden width.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from shiftsweep.trainables.settings import Settings


@dataclass(frozen=True)
class Context:
    """What a method may know about its fit before the first step."""

    sources: tuple[str, ...]  # indexed by `Step.groups_B`
    source_sizes: tuple[int, ...]
    feature_width: int
    steps: int
    seed: int


@dataclass(frozen=True)
class Step:
    number: int  # of finished steps
    losses_B: torch.Tensor
    logits: torch.Tensor  # shaped as the task has them, like `labels`
    labels: torch.Tensor
    features_BH: torch.Tensor
    groups_B: torch.Tensor


class Method(torch.nn.Module, ABC):
    """Subclasses set `name` and define `loss`. Whatever is in `state_dict` is checkpointed."""

    name: ClassVar[str]  # the key of its block under `params`
    settings_class: ClassVar[type[Settings]] = Settings

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__()
        self.settings = settings
        self.context = context

    @abstractmethod
    def loss(self, step: Step) -> torch.Tensor:
        """The number to minimise. It must not wait for the device, as `.item()` does."""
