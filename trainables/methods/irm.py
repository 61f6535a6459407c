"""IRMv1 (Arjovsky et al. 2019): no source should gain from scaling the logits.

Tensor names end in their shape: B examples, G sources.
"""

import torch

from shiftsweep.trainables.methods.base import Step
from shiftsweep.trainables.methods.penalised import Penalised, mean_where


class Irm(Penalised):
    name = "irm"
    uses_slopes = True

    def penalty(self, step: Step, members_GB: torch.Tensor) -> torch.Tensor:
        def sum_pair_products(values_B: torch.Tensor) -> torch.Tensor:
            return (members_GB @ values_B).square() - members_GB @ values_B.square()

        # Pairs of different examples estimate a squared slope without bias, unlike a squared mean.
        pairs_G = sum_pair_products(step.sizes_B)
        return mean_where(sum_pair_products(step.slopes_B) / pairs_G.clamp(min=1), pairs_G > 0)
