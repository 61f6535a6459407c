"""The optimiser and the learning-rate schedule."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from shiftsweep.trainables.settings import TrainingSettings


def make_optimizer(model: torch.nn.Module, settings: TrainingSettings) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in parameters if p.ndim >= 2], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.ndim < 2], "weight_decay": 0.0},
    ]
    device = parameters[0].device
    # The rate is a tensor, because a CUDA graph would capture a number as a constant.
    rate: Any = torch.tensor(settings.learning_rate, device=device)
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, lr=rate, momentum=0.9, fused=True)
    return torch.optim.AdamW(groups, lr=rate, fused=True, capturable=device.type == "cuda")


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"].fill_(min(rate, torch.finfo().max))


def load_optimizer_state(
    optimizer: torch.optim.Optimizer, state: Mapping[int, Mapping[str, torch.Tensor]]
) -> None:
    """Load the state in place if the optimiser already has one, since a CUDA graph may hold its tensors."""
    if not optimizer.state:
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return
    for index, parameter_state in optimizer.state_dict()["state"].items():
        for name, tensor in parameter_state.items():
            tensor.copy_(state[index][name])


def learning_rate_at(step: int, steps: int, settings: TrainingSettings) -> float:
    """Return the rate after `step` finished steps. It is never zero, so that no step is wasted."""
    warmup_steps = round(settings.warmup * steps)
    if step < warmup_steps:
        return settings.learning_rate * (step + 1) / warmup_steps
    decayed = (step - warmup_steps) / (steps - warmup_steps)
    factors = {"linear": 1 - decayed, "cosine": (1 + math.cos(math.pi * decayed)) / 2, "constant": 1.0}
    return settings.learning_rate * factors[settings.schedule]
