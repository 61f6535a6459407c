"""Gradient accumulation, for a batch that is too large for the device.

A method's loss depends on the whole batch, so it is not a sum over micro-batches. They first run without
gradients, the loss is differentiated with respect to their outputs, and then each runs again to carry that
gradient into the model. This gives the gradient of the full batch, and costs one extra forward pass.
"""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from shiftsweep.trainables.examples import NO_LABEL
from shiftsweep.trainables.running.runner import Tensors, fork_rng


def accumulate_gradients(
    micro_batches: Sequence[Tensors],
    forward: Callable[[Tensors], Tensors],
    compute_loss: Callable[[Tensors], torch.Tensor],
) -> None:
    device = micro_batches[0]["groups"].device
    detached = []
    with torch.no_grad(), fork_rng(device):  # The second pass must draw the same dropout.
        for inputs in micro_batches:
            detached.append({name: tensor.clone() for name, tensor in forward(inputs).items()})
    for leaves in detached:
        for name, tensor in leaves.items():
            tensor.requires_grad_(tensor.is_floating_point() and name not in ("sizes", "labels"))
    with fork_rng(device):
        compute_loss(_concatenate_outputs(detached)).backward()
    for inputs, leaves in zip(micro_batches, detached, strict=True):
        outputs = forward(inputs)
        names = [name for name in leaves if leaves[name].grad is not None and outputs[name].requires_grad]
        torch.autograd.backward([outputs[name] for name in names], [leaves[name].grad for name in names])


def _concatenate_outputs(parts: Sequence[Tensors]) -> Tensors:
    paddings = {"logits": -torch.inf, "labels": NO_LABEL if parts[0]["labels"].dtype == torch.int64 else 0}
    whole = {}
    for name in parts[0]:
        whole[name] = concatenate_padded([part[name] for part in parts], paddings.get(name, 0))
    # A language model's losses are divided by the mean size, which must be that of the whole batch.
    totals_B = torch.cat([part["losses"] * part["sizes"].mean() for part in parts])
    return whole | {"losses": totals_B / whole["sizes"].mean()}


def concatenate_padded(tensors: list[torch.Tensor], padding: float) -> torch.Tensor:
    """Concatenate batches whose second axes differ, as their numbers of positions or choices do."""
    if tensors[0].ndim == 1:
        return torch.cat(tensors)
    width = max(tensor.shape[1] for tensor in tensors)
    inner = (0, 0) * (tensors[0].ndim - 2)
    paddings = [(*inner, 0, width - tensor.shape[1]) for tensor in tensors]
    return torch.cat([functional.pad(*pair, value=padding) for pair in zip(tensors, paddings, strict=True)])
