"""Attention within each sequence of a packed row.

Names end in their shape: A heads, N tokens of the row, D a head's width, B sequences, L positions.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import torch
from torch.nn import functional
from transformers import AttentionInterface

from shiftsweep.trainables.running.dropout import quick_dropout

NAME = "shiftsweep_packed"

_WIDEST_FLASH_HEAD = 128
_GROUP_SPAN = 32  # tokens


@dataclass(frozen=True)
class Row:
    bounds: torch.Tensor  # 0, the end of each sequence, and the end of the filler
    places_BL: torch.Tensor  # each position's place in the row, and -1 past a sequence's end
    most_filler: int

    @cached_property
    def groups(self) -> list[torch.Tensor]:
        """The places_BL of sequences of about the same length. It waits for the device."""
        lengths_B = self.bounds.diff()[:-1]
        kinds_B = (lengths_B - 1) // _GROUP_SPAN
        return [
            self.places_BL[kinds_B == kind, : lengths_B[kinds_B == kind].max()] for kind in kinds_B.unique()
        ]

    @cached_property
    def grouping(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The indices from the row into its `groups`, end to end, and back."""
        places = torch.cat([group.flatten() for group in self.groups])
        back_N = places.new_zeros(int(self.bounds[-1]))
        back_N[places[places >= 0]] = (places >= 0).nonzero()[:, 0]
        return places.clamp(min=0), back_N

    @cached_property
    def bounds_32(self) -> torch.Tensor:
        return self.bounds.int()


class Kernel(Protocol):
    """Takes the query, key and value as AND, and gives NAD."""

    def __call__(
        self, row: Row, *qkv: torch.Tensor, dropout: float, causal: bool, scale: float
    ) -> torch.Tensor: ...


def by_length(row: Row, *qkv: torch.Tensor, dropout: float, causal: bool, scale: float) -> torch.Tensor:
    """For a CPU, which pays for padding more than for calls."""
    (forth, back), attended = row.grouping, []
    parts = (
        each.transpose(0, 1).index_select(0, forth).split([g.numel() for g in row.groups]) for each in qkv
    )
    for places_BL, *own in zip(row.groups, *parts, strict=True):
        query, key, value = (each.unflatten(0, places_BL.shape).transpose(1, 2) for each in own)
        mask = _mask(places_BL, causal)
        if not dropout:  # which the fused kernel lacks
            mixed = functional.scaled_dot_product_attention(query, key, value, mask, 0, causal, scale=scale)
        else:
            seen = torch.ones(2 * places_BL.shape[1:], dtype=torch.bool).tril() if mask is None else mask
            scores = (query * scale) @ key.mT + torch.where(seen, 0, -torch.inf).to(query.dtype)
            mixed = quick_dropout(scores.softmax(dim=-1), dropout) @ value
        attended.append(mixed.transpose(1, 2).flatten(0, 1))
    return torch.cat(attended).index_select(0, back)


def flash(row: Row, *qkv: torch.Tensor, dropout: float, causal: bool, scale: float) -> torch.Tensor:
    # The private operator, since the public `varlen_attn` has no dropout.
    longest, bounds = max(row.places_BL.shape[1], row.most_filler), row.bounds_32
    attended_NAD: torch.Tensor = torch.ops.aten._flash_attention_forward(
        *(each.transpose(0, 1) for each in qkv),
        bounds,
        bounds,
        longest,
        longest,
        dropout,
        causal,
        False,
        scale=scale,
    )[0]
    return attended_NAD


def spread_out(row: Row, *qkv: torch.Tensor, dropout: float, causal: bool, scale: float) -> torch.Tensor:
    """Pads for the attention alone, where there is no flash kernel."""
    (count, width), mask = row.places_BL.shape, _mask(row.places_BL, causal)
    query, key, value = (each[:, row.places_BL.clamp(min=0)].transpose(0, 1) for each in qkv)
    attended = functional.scaled_dot_product_attention(query, key, value, mask, dropout, causal, scale=scale)
    places_N = torch.arange(qkv[0].shape[1], device=query.device)
    owners_N = (torch.searchsorted(row.bounds, places_N, right=True) - 1).clamp(max=count - 1)
    return attended.transpose(1, 2)[owners_N, (places_N - row.bounds[owners_N]).clamp(max=width - 1)]


def _mask(places_BL: torch.Tensor, causal: bool) -> torch.Tensor | None:
    """Causal attention needs none, as the padding comes after every real position."""
    return None if causal else places_BL[:, None, None] >= 0


def kernel_for(device: torch.device, bf16: bool, head_width: int) -> Kernel:
    if device.type == "cpu":
        return by_length
    suits_flash = bf16 and head_width % 8 == 0 and head_width <= _WIDEST_FLASH_HEAD
    return flash if suits_flash and torch.cuda.get_device_capability(device) >= (8, 0) else spread_out


def _attend(
    module: Any,
    *qkv_and_mask: torch.Tensor,
    row: Row,
    kernel: Kernel,
    dropout: float,
    scaling: float,
    **_unused: object,
) -> tuple[torch.Tensor, None]:
    qkv = (each[0] for each in qkv_and_mask[:3])
    return kernel(row, *qkv, dropout=dropout, causal=module.is_causal, scale=scaling)[None], None


AttentionInterface.register(NAME, _attend)
