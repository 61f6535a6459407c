"""The base class of the methods that penalise differences between the sources.

Tensor names end in their shape: B examples, G sources.
"""

from abc import abstractmethod
from dataclasses import dataclass

import torch

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.methods.base import Context, Method, Step
from shiftsweep.trainables.settings import Settings, setting


@dataclass(frozen=True)
class PenaltySettings(Settings):
    strength: float = setting(0.1, "The weight of the penalty.", ge=0, alias="lambda")
    delay: float = setting(0.0, "The share of the steps that are taken without the penalty.", ge=0, lt=1)


class Penalised(Method):
    """Minimises the mean loss plus lambda times a penalty."""

    settings_class = PenaltySettings
    settings: PenaltySettings
    is_capturable = True
    how_to_add_one = "Add one."

    def __init__(self, settings: PenaltySettings, context: Context) -> None:
        super().__init__(settings, context)
        if len({*context.drawn_sources, *context.unlabelled}) < 2:
            raise InputError(f"{self.name} needs two sources in each fit. {self.how_to_add_one}")
        self.steps_to_wait = torch.nn.Buffer(torch.tensor(round(settings.delay * context.steps)))
        self.sum_and_count = torch.nn.Buffer(torch.zeros(2))

    @abstractmethod
    def penalty(self, step: Step, members_GB: torch.Tensor) -> torch.Tensor:
        """Return the penalty. `members_GB` is 1 where an example is from a domain, which may have none.

        Any unlabelled examples come after the labelled ones.
        """

    def loss(self, step: Step) -> torch.Tensor:
        domains_G = torch.arange(len(self.context.domains), device=step.groups_B.device)
        groups_B = torch.cat([step.groups_B, step.unlabelled_groups_U])
        penalty = self.penalty(step, (domains_G[:, None] == groups_B).float())
        strength = self.settings.strength * (self.steps_to_wait <= 0)
        self.steps_to_wait.sub_(1)
        self.sum_and_count[0] += penalty.detach()
        self.sum_and_count[1] += 1
        return step.losses_B.mean() + strength * penalty

    def take_metrics(self) -> dict[str, float]:
        total, count = self.sum_and_count.tolist()
        self.sum_and_count.zero_()
        return {"penalty": total / count}


def mean_where(values_G: torch.Tensor, present_G: torch.Tensor) -> torch.Tensor:
    """Return the mean over the sources that are present, or 0 if none is."""
    return torch.einsum("g,g...->...", present_G.float(), values_G) / present_G.sum().clamp(min=1)
