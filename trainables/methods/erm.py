"""Empirical risk minimisation: plain training on the mean loss."""

import torch

from shiftsweep.trainables.methods.base import Method, Step


class Erm(Method):
    name = "erm"
    is_capturable = True

    def loss(self, step: Step) -> torch.Tensor:
        return step.losses_B.mean()
