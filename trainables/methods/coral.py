"""Deep CORAL (Sun and Saenko 2016): the sources' features should have the same mean and covariance.

Tensor names end in their shape: B examples, G sources, H hidden width.
"""

import torch

from shiftsweep.trainables.methods.base import Step
from shiftsweep.trainables.methods.penalised import Penalised, mean_where


class Coral(Penalised):
    name = "coral"

    def penalty(self, step: Step, members_GB: torch.Tensor) -> torch.Tensor:
        counts_G = members_GB.sum(dim=1)
        means_GH = members_GB @ step.features_BH / counts_G.clamp(min=1)[:, None]
        centred_GBH = members_GB[..., None] * (step.features_BH - means_GH[:, None])
        covariances_GHH = centred_GBH.mT @ centred_GBH / (counts_G - 1).clamp(min=1)[:, None, None]
        present_G = counts_G > 1
        return _pairwise_distance(means_GH, present_G) + _pairwise_distance(covariances_GHH, present_G)


def _pairwise_distance(values_G: torch.Tensor, present_G: torch.Tensor) -> torch.Tensor:
    """Return the mean squared difference of two sources' entries, which is twice their sample variance."""
    squares_G = (values_G - mean_where(values_G, present_G)).square().flatten(1).mean(dim=1)
    return 2 * (squares_G * present_G).sum() / (present_G.sum() - 1).clamp(min=1)
