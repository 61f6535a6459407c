"""A batch that is too large for the device, taken in parts with the gradient of the whole.

A method sees a whole batch, so its loss is no sum over parts. The parts first run without gradients, the loss
is differentiated down to their outputs, and each part runs again to take its share on into the model.
"""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from shiftsweep.trainables.examples import NO_LABEL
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
    paddings = {"logits": -torch.inf, "labels": 0 if parts[0]["labels"].dtype != torch.int64 else NO_LABEL}
    whole = {
        name: concatenate_padded([part[name] for part in parts], paddings.get(name, 0)) for name in parts[0]
    }
    totals_B = torch.cat([part["losses"] * part["sizes"].mean() for part in parts])
    return whole | {"losses": totals_B / whole["sizes"].mean()}


def concatenate_padded(tensors: Sequence[torch.Tensor], padding: float) -> torch.Tensor:
    """Concatenate batches whose second axes differ, as their numbers of positions or choices do."""
    if tensors[0].ndim == 1:
        return torch.cat(list(tensors))
    width = max(tensor.shape[1] for tensor in tensors)
    inner_axes = (0, 0) * (tensors[0].ndim - 2)
    return torch.cat(
        [
            functional.pad(tensor, (*inner_axes, 0, width - tensor.shape[1]), value=padding)
            for tensor in tensors
        ]
    )
