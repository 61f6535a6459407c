"""Dropout for a CPU, where torch's own spends a fifth of a step on its random numbers."""

import numpy as np
import torch

_LEVELS = 2**16  # a rate is rounded to these


def quick_dropout(values: torch.Tensor, rate: float) -> torch.Tensor:
    """Its seed comes from torch's generator, which is all that a checkpoint needs."""
    count, dropped = values.numel(), min(round(rate * _LEVELS), _LEVELS - 1)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-count // 4)).view(np.uint16)[:count]
    kept = torch.from_numpy((bits >= dropped).view(np.uint8)).view(values.shape).to(values.dtype)
    # Not folded into the mask, where bf16 would round it the same way for every value.
    return values * kept * (_LEVELS / (_LEVELS - dropped))


class QuickDropout(torch.nn.Dropout):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return quick_dropout(input, self.p) if self.training and self.p else input


def quicken_dropout(model: torch.nn.Module) -> None:
    for name, module in model.named_modules():
        if type(module) is torch.nn.Dropout:
            model.set_submodule(name, QuickDropout(module.p))
