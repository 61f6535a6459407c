"""Faster dropout for a CPU, where torch's own spends a fifth of a step on drawing random numbers."""

import math

import numpy as np
import torch

_LEVELS = 2**16  # Each value gets 16 random bits, so a rate is rounded to this many levels.


def draw_mask(values: torch.Tensor, rate: float) -> tuple[torch.Tensor, float]:
    """Return ones for the values that dropout keeps and zeros for the others, and the scale of those kept."""
    # The seed comes from torch's generator, so a checkpoint needs no further random state.
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw(math.ceil(values.numel() / 4)).view(np.uint16)[: values.numel()]
    threshold = min(round(rate * _LEVELS), _LEVELS - 1)
    mask = torch.from_numpy((draws >= threshold).view(np.uint8)).view(values.shape).to(values.dtype)
    return mask, _LEVELS / (_LEVELS - threshold)


def quick_dropout(values: torch.Tensor, rate: float) -> torch.Tensor:
    mask, scale = draw_mask(values, rate)
    # The scale is not folded into the mask, where bf16 would round it the same way for every value.
    return (values * mask).mul_(scale)


class QuickDropout(torch.nn.Dropout):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return quick_dropout(input, self.p) if self.training and self.p else input


def quicken_dropout(model: torch.nn.Module) -> None:
    for name, module in model.named_modules():
        if type(module) is torch.nn.Dropout:
            model.set_submodule(name, QuickDropout(module.p))
