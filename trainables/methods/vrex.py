"""V-REx (Krueger et al. 2021): the sources should have the same loss.

Tensor names end in their shape: B examples, G sources.
"""

import torch

from shiftsweep.trainables.methods.base import Step
from shiftsweep.trainables.methods.groups import group_losses
from shiftsweep.trainables.methods.penalised import Penalised, mean_where


class Vrex(Penalised):
    name = "vrex"

    def penalty(self, step: Step, members_GB: torch.Tensor) -> torch.Tensor:
        losses_G, present_G = group_losses(step.totals_B, step.sizes_B, step.groups_B, len(members_GB))
        return mean_where((losses_G - mean_where(losses_G, present_G)).square(), present_G)
