"""Deep CORAL (Sun and Saenko 2016): the domains' features should have the same mean and covariance.

Tensor names end in their shape: B examples, G domains, H hidden width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from shiftsweep.trainables.methods.base import Step
from shiftsweep.trainables.methods.penalised import Penalised, PenaltySettings, mean_where
from shiftsweep.trainables.settings import setting


@dataclass(frozen=True)
class CoralSettings(PenaltySettings):
    unlabelled: list[str] | None = setting(None, "Domains whose unlabelled text is aligned with the sources.")


class Coral(Penalised):
    name = "coral"
    settings_class = CoralSettings
    how_to_add_one = "Add one, or name a domain under `coral.unlabelled`."

    @classmethod
    def unlabelled_domains(cls, settings: CoralSettings) -> Sequence[str]:
        return settings.unlabelled or []

    def penalty(self, step: Step, members_GB: torch.Tensor) -> torch.Tensor:
        features_BH = torch.cat([step.features_BH, step.unlabelled_features_UH])
        counts_G = members_GB.sum(dim=1)
        means_GH = members_GB @ features_BH / counts_G.clamp(min=1)[:, None]
        centred_GBH = members_GB[..., None] * (features_BH - means_GH[:, None])
        covariances_GHH = centred_GBH.mT @ centred_GBH / (counts_G - 1).clamp(min=1)[:, None, None]
        present_G = counts_G > 1
        return _pairwise_distance(means_GH, present_G) + _pairwise_distance(covariances_GHH, present_G)


def _pairwise_distance(values_G: torch.Tensor, present_G: torch.Tensor) -> torch.Tensor:
    """Return the mean squared difference of two domains' entries, which is twice their sample variance."""
    squares_G = (values_G - mean_where(values_G, present_G)).square().flatten(1).mean(dim=1)
    return 2 * (squares_G * present_G).sum() / (present_G.sum() - 1).clamp(min=1)
