"""Noticing that a training loss has exploded, with tensors alone so that a CUDA graph can do it."""

import torch

FACTOR, STEPS = 10, 10  # The loss has exploded once it is this many times too high for so many steps.


class LossWatch:
    """The limit is `FACTOR` times the first step's loss, or times 1 if that is more."""

    def __init__(self, device: torch.device) -> None:
        self.limit_and_steps = torch.zeros(2, device=device)

    def add(self, mean_loss: torch.Tensor) -> None:
        limit, steps_above = self.limit_and_steps
        limit.copy_(torch.where(limit > 0, limit, FACTOR * mean_loss.clamp(min=1)))
        is_counted = (mean_loss > limit) | (steps_above >= STEPS)
        steps_above.copy_((steps_above + 1) * is_counted)

    def has_exploded(self) -> bool:
        """Return whether the loss has exploded at any time. This waits for the device."""
        return bool(self.limit_and_steps[1] >= STEPS)
