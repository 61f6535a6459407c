"""Attention within each sequence of a packed row.

Tensor names end in their shape: A heads, N tokens of the row, D head width, B sequences, L positions.
A kernel takes the query, key and value in the shape AND, and returns the shape NAD.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch.nn import functional
from transformers import AttentionInterface

from shiftsweep.trainables.running.dropout import draw_mask
from shiftsweep.trainables.running.precision import FP32

NAME = "shiftsweep_packed"

_WIDEST_FLASH_HEAD = 128
_LENGTH_BUCKET = 32
_LONGEST_GROUPED, _LONG_BUCKET = 64, 16

Kernel = Callable[..., torch.Tensor]


@dataclass(frozen=True)
class PackedRow:
    bounds: torch.Tensor  # These are 0, the end of each sequence, and the end of the filler.
    indices_BL: torch.Tensor  # This is each position's index in the row, or -1 past a sequence's end.
    max_filler: int

    @cached_property
    def length_groups(self) -> list[torch.Tensor]:
        """Split `indices_BL` into groups of short sequences of similar length, and each long one by itself.

        This waits for the device.
        """
        lengths_B = self.bounds.diff()[:-1]
        buckets_B = (lengths_B - 1) // _LENGTH_BUCKET
        members = [buckets_B == bucket for bucket in buckets_B[lengths_B <= _LONGEST_GROUPED].unique()]
        groups = [self.indices_BL[member_B, : lengths_B[member_B].max()] for member_B in members]
        for sequence, length in enumerate(lengths_B.tolist()):
            if length > _LONGEST_GROUPED:
                width = math.ceil(length / _LONG_BUCKET) * _LONG_BUCKET
                groups.append(self.indices_BL[sequence, None, :width])
        return groups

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


class Pattern(NamedTuple):
    """How a layer attends. A token sees those that are fewer than `window` positions away."""

    dropout: float
    causal: bool
    scale: float
    window: int | None = None


def by_length(row: PackedRow, pattern: Pattern, *qkv: torch.Tensor) -> torch.Tensor:
    """Attend in groups of similar length. This suits a CPU, on which padding costs more than calls."""
    order, inverse_N = row.group_order
    sizes = [group.numel() for group in row.length_groups]
    grouped_qkv = [tensor.transpose(0, 1).index_select(0, order).split(sizes) for tensor in qkv]
    outputs = []
    for indices_BL, *group_qkv in zip(row.length_groups, *grouped_qkv, strict=True):
        query, key, value = (tensor.unflatten(0, indices_BL.shape).transpose(1, 2) for tensor in group_qkv)
        mask = _mask(indices_BL, pattern)
        with torch.autocast("cpu", enabled=False):
            if pattern.dropout:  # The CPU's fused kernel has no dropout.
                output = _attention_with_dropout(query, key, value, mask, pattern)
            else:  # The fused kernel's backward pass is several times as slow in bf16.
                dtype = torch.float32 if value.requires_grad else value.dtype
                output = _masked_attention(query.to(dtype), key.to(dtype), value.to(dtype), mask, pattern)
        outputs.append(output.to(value.dtype).transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).index_select(0, inverse_N)


def _attention_with_dropout(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None, pattern: Pattern
) -> torch.Tensor:
    length = query.shape[2]
    # In bf16, each new shape compiles a kernel and keeps it in memory. Only long sequences have few shapes.
    dtype = value.dtype if length > _LONGEST_GROUPED else torch.float32
    if mask is None:
        mask = torch.ones(length, length, dtype=torch.bool).tril()
    scores = (query.to(dtype) * pattern.scale) @ key.to(dtype).mT
    weights = scores.add_(torch.where(mask, 0, -torch.inf).to(dtype)).softmax(dim=-1)
    kept, scale = draw_mask(weights, pattern.dropout)
    return ((weights * kept) @ value.to(dtype)).mul_(scale)


def flash(row: PackedRow, pattern: Pattern, *qkv: torch.Tensor) -> torch.Tensor:
    # Autocast does not cover this operator, and rotary positions leave the query and the key in fp32.
    query, key, value = (tensor.transpose(0, 1).to(qkv[2].dtype) for tensor in qkv)
    longest, bounds = max(row.indices_BL.shape[1], row.max_filler), row.bounds_int32
    options: dict[str, float] = {"scale": pattern.scale}
    if pattern.window:
        reach = pattern.window - 1
        options |= {"window_size_left": reach, "window_size_right": 0 if pattern.causal else reach}
    # This operator is private, but the public `varlen_attn` has no dropout.
    output_NAD: torch.Tensor = torch.ops.aten._flash_attention_forward(
        query, key, value, bounds, bounds, longest, longest, pattern.dropout, pattern.causal, False, **options
    )[0]
    return output_NAD


def spread_out(row: PackedRow, pattern: Pattern, *qkv: torch.Tensor) -> torch.Tensor:
    """Pad the sequences for the attention alone. This suits a GPU that has no flash kernel."""
    count, width = row.indices_BL.shape
    query, key, value = (rows_at(tensor.transpose(0, 1), row.indices_BL).transpose(1, 2) for tensor in qkv)
    output_BALD = _masked_attention(query, key, value, _mask(row.indices_BL, pattern), pattern)
    indices_N = torch.arange(qkv[0].shape[1], device=query.device)
    sequences_N = (torch.searchsorted(row.bounds, indices_N, right=True) - 1).clamp(max=count - 1)
    positions_N = (indices_N - row.bounds.index_select(0, sequences_N)).clamp(max=width - 1)
    return output_BALD.transpose(1, 2).flatten(0, 1).index_select(0, sequences_N * width + positions_N)


def rows_at(values: torch.Tensor, indices_BL: torch.Tensor) -> torch.Tensor:
    """Return the rows at these indices, and row 0 for the padding.

    With plain indexing, CUDA's backward pass would add up the gradients of that repeated row one at a time.
    """
    return torch.unflatten(values.index_select(0, indices_BL.clamp(min=0).flatten()), 0, indices_BL.shape)


def _masked_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None, pattern: Pattern
) -> torch.Tensor:
    return functional.scaled_dot_product_attention(
        query, key, value, mask, pattern.dropout, is_causal=mask is None, scale=pattern.scale
    )


def _mask(indices_BL: torch.Tensor, pattern: Pattern) -> torch.Tensor | None:
    """Return which keys each query sees. Plain causal attention needs no mask, as the padding comes last."""
    if not pattern.window:
        return None if pattern.causal else indices_BL[:, None, None] >= 0
    positions_L = torch.arange(indices_BL.shape[1], device=indices_BL.device)
    behind_LL = positions_L[:, None] - positions_L
    is_near_LL = (behind_LL < pattern.window) & (behind_LL > (-1 if pattern.causal else -pattern.window))
    # Padding sees itself, since a query without any key would give NaN.
    return (is_near_LL & (indices_BL[:, None, None] >= 0)) | (behind_LL == 0)


def kernel_for(device: torch.device, precision: str, head_width: int) -> Kernel:
    if device.type == "cpu":
        return by_length
    suits_flash = precision != FP32 and head_width % 8 == 0 and head_width <= _WIDEST_FLASH_HEAD
    return flash if suits_flash and torch.cuda.get_device_capability(device) >= (8, 0) else spread_out


def _attend(
    module: Any,
    *args: torch.Tensor,
    row: PackedRow,
    kernel: Kernel,
    dropout: float,
    scaling: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    query, key, value = (tensor[0] for tensor in args[:3])
    if (sharing := len(query) // len(key)) > 1:  # In grouped-query attention, several heads share a key.
        key, value = (tensor[:, None].expand(-1, sharing, -1, -1).flatten(0, 1) for tensor in (key, value))
    pattern = Pattern(dropout, module.is_causal, scaling, sliding_window)
    return kernel(row, pattern, query, key, value)[None], None


AttentionInterface.register(NAME, _attend)
