"""Soft-binned ECE as a training penalty (Karandikar et al. 2021). B counts examples and M bins."""

import torch

from shiftsweep.analysis.calibration.measures import BINS, LEAST_SOFT_MASS, SOFTNESS


def soft_binned_ece(confidence_B: torch.Tensor, correct_B: torch.Tensor) -> torch.Tensor:
    centres_M = (torch.arange(BINS, device=confidence_B.device) + 0.5) / BINS
    members_BM = (-((confidence_B[:, None] - centres_M) ** 2) / SOFTNESS).softmax(dim=-1)
    mass_M = members_BM.sum(dim=0)
    gaps_M = (confidence_B - correct_B.to(confidence_B.dtype)) @ members_BM / mass_M.clamp(LEAST_SOFT_MASS)
    # The root's slope is infinite at 0, where a batch is sure and right.
    return ((mass_M * gaps_M**2).sum() / len(confidence_B) + 1e-12).sqrt()
