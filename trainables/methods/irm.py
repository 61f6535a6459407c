"""IRMv1 (Arjovsky et al. 2019): no source should gain from scaling the logits.

Names end in their shape: B examples, G sources.
"""

import torch

from shiftsweep.trainables.methods.base import Step
from shiftsweep.trainables.methods.penalised import Penalised, mean_where


class Irm(Penalised):
    name = "irm"
    uses_slopes = True

    def penalty(self, step: Step, members_GB: torch.Tensor) -> torch.Tensor:
        def over_pairs(values_B: torch.Tensor) -> torch.Tensor:
            return (members_GB @ values_B).square() - members_GB @ values_B.square()

        # A source's squared slope, from pairs of different examples: a mean's square would add its noise.
        pairs_G = over_pairs(step.sizes_B)
        return mean_where(over_pairs(step.slopes_B) / pairs_G.clamp(min=1), pairs_G > 0)
