"""Attention within each sequence of a packed row.

Tensor names end in their shape: A heads, N tokens of the row, D head width, B sequences, L positions.
A kernel takes the query, key and value in the shape AND, and returns the shape NAD.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.nn import functional
from transformers import AttentionInterface

from shiftsweep.trainables.running.dropout import quick_dropout

NAME = "shiftsweep_packed"

_WIDEST_FLASH_HEAD = 128
_LENGTH_BUCKET = 32

Kernel = Callable[..., torch.Tensor]


@dataclass(frozen=True)
class PackedRow:
    bounds: torch.Tensor  # These are 0, the end of each sequence, and the end of the filler.
    indices_BL: torch.Tensor  # This is each position's index in the row, or -1 past a sequence's end.
    max_filler: int

    @cached_property
    def length_groups(self) -> list[torch.Tensor]:
        """Split `indices_BL` into groups of sequences with similar lengths. This waits for the device."""
        lengths_B = self.bounds.diff()[:-1]
        buckets_B = (lengths_B - 1) // _LENGTH_BUCKET
        members = [buckets_B == bucket for bucket in buckets_B.unique()]
        return [self.indices_BL[member_B, : lengths_B[member_B].max()] for member_B in members]

    @cached_property
    def group_order(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the indices that gather the row into its `length_groups`, and those that undo it."""
        indices = torch.cat([group.flatten() for group in self.length_groups])
        inverse_N = indices.new_zeros(int(self.bounds[-1]))
        inverse_N[indices[indices >= 0]] = (indices >= 0).nonzero()[:, 0]
        return indices.clamp(min=0), inverse_N

    @cached_property
    def bounds_int32(self) -> torch.Tensor:
        return self.bounds.int()


def by_length(row: PackedRow, *qkv: torch.Tensor, dropout: float, causal: bool, scale: float) -> torch.Tensor:
    """Attend in groups of similar length. This suits a CPU, on which padding costs more than calls."""
    order, inverse_N = row.group_order
    sizes = [group.numel() for group in row.length_groups]
    grouped_qkv = [tensor.transpose(0, 1).index_select(0, order).split(sizes) for tensor in qkv]
    outputs = []
    for indices_BL, *group_qkv in zip(row.length_groups, *grouped_qkv, strict=True):
        query, key, value = (tensor.unflatten(0, indices_BL.shape).transpose(1, 2) for tensor in group_qkv)
        mask = _padding_mask(indices_BL, causal)
        if dropout:  # The CPU's fused kernel has no dropout.
            if mask is None:
                mask = torch.ones(indices_BL.shape[1], indices_BL.shape[1], dtype=torch.bool).tril()
            # In bf16, each new shape of these small products would compile a kernel and keep it in memory.
            with torch.autocast("cpu", enabled=False):
                scores = (query.float() * scale) @ key.float().mT + torch.where(mask, 0, -torch.inf)
                output = (quick_dropout(scores.softmax(dim=-1), dropout) @ value.float()).to(value.dtype)
        else:
            output = functional.scaled_dot_product_attention(query, key, value, mask, 0, causal, scale=scale)
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).index_select(0, inverse_N)


def flash(row: PackedRow, *qkv: torch.Tensor, dropout: float, causal: bool, scale: float) -> torch.Tensor:
    query, key, value = (tensor.transpose(0, 1) for tensor in qkv)
    longest, bounds = max(row.indices_BL.shape[1], row.max_filler), row.bounds_int32
    # This operator is private, but the public `varlen_attn` has no dropout.
    output_NAD: torch.Tensor = torch.ops.aten._flash_attention_forward(
        query, key, value, bounds, bounds, longest, longest, dropout, causal, False, scale=scale
    )[0]
    return output_NAD


def spread_out(
    row: PackedRow, *qkv: torch.Tensor, dropout: float, causal: bool, scale: float
) -> torch.Tensor:
    """Pad the sequences for the attention alone. This suits a GPU that has no flash kernel."""
    count, width = row.indices_BL.shape
    mask = _padding_mask(row.indices_BL, causal)
    query, key, value = (tensor[:, row.indices_BL.clamp(min=0)].transpose(0, 1) for tensor in qkv)
    output = functional.scaled_dot_product_attention(query, key, value, mask, dropout, causal, scale=scale)
    indices_N = torch.arange(qkv[0].shape[1], device=query.device)
    sequences_N = (torch.searchsorted(row.bounds, indices_N, right=True) - 1).clamp(max=count - 1)
    return output.transpose(1, 2)[sequences_N, (indices_N - row.bounds[sequences_N]).clamp(max=width - 1)]


def _padding_mask(indices_BL: torch.Tensor, causal: bool) -> torch.Tensor | None:
    # Causal attention needs no mask, because the padding comes after every real position.
    return None if causal else indices_BL[:, None, None] >= 0


def kernel_for(device: torch.device, bf16: bool, head_width: int) -> Kernel:
    if device.type == "cpu":
        return by_length
    suits_flash = bf16 and head_width % 8 == 0 and head_width <= _WIDEST_FLASH_HEAD
    return flash if suits_flash and torch.cuda.get_device_capability(device) >= (8, 0) else spread_out


def _attend(
    module: Any, *args: torch.Tensor, row: PackedRow, kernel: Kernel, dropout: float, scaling: float, **_: Any
) -> tuple[torch.Tensor, None]:
    query, key, value = (tensor[0] for tensor in args[:3])
    return kernel(row, query, key, value, dropout=dropout, causal=module.is_causal, scale=scaling)[None], None


AttentionInterface.register(NAME, _attend)
