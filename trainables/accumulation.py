"""A batch that is too large for the device, taken in parts with the gradient of the whole.

A method sees a whole batch, so its loss is no sum over parts. The parts first run without gradients, the loss
is differentiated down to their outputs, and each part runs again to take its share on into the model.
"""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from shiftsweep.trainables.running.runner import Tensors, fork_rng

_CONSTANT = ("sizes", "labels")


def backward_in_parts(
    parts: Sequence[Tensors],
    outputs_of: Callable[[Tensors], Tensors],
    loss_of: Callable[[Tensors], torch.Tensor],
) -> None:
    device = parts[0]["groups"].device
    # So that the second runs draw the same dropout.
    with torch.no_grad(), fork_rng(device):
        firsts = [{name: tensor.clone() for name, tensor in outputs_of(part).items()} for part in parts]
    for first in firsts:
        for name, tensor in first.items():
            tensor.requires_grad_(tensor.is_floating_point() and name not in _CONSTANT)
    with fork_rng(device):
        loss_of(_joined(firsts)).backward()
    for part, first in zip(parts, firsts, strict=True):
        again = outputs_of(part)
        names = [name for name in first if first[name].grad is not None and again[name].requires_grad]
        torch.autograd.backward([again[name] for name in names], [first[name].grad for name in names])


def _joined(parts: Sequence[Tensors]) -> Tensors:
    whole = {name: torch.cat([part[name] for part in parts]) for name in parts[0] if name != "logits"}
    # Each part has as many positions or choices as its own examples need.
    width = max(part["logits"].shape[1] for part in parts)
    whole["logits"] = torch.cat([_widened(part["logits"], width) for part in parts])
    totals_B = torch.cat([part["losses"] * part["sizes"].mean() for part in parts])
    return whole | {"losses": totals_B / whole["sizes"].mean()}


def _widened(logits: torch.Tensor, width: int) -> torch.Tensor:
    return functional.pad(logits, (0, 0) * (logits.ndim - 2) + (0, width - logits.shape[1]), value=-torch.inf)
