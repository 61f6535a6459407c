"""One gradient buffer for the word embeddings on a CPU, in place of a new one at every step.

Torch allocates a gradient as large as the whole table for each batch. That fragments the heap, and paging in
the new memory can take longer than the rest of a small model's step. Tensor names end in their shape:
V vocabulary, H hidden width, N tokens.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional
from transformers import PreTrainedModel


class BufferedEmbedding(torch.nn.Embedding):
    buffer_VH: torch.Tensor | None = None
    is_buffering = False

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return _Lookup.apply(self.weight, input, self)  # type: ignore[no-any-return,no-untyped-call]


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight_VH: torch.Tensor, ids: torch.Tensor, table: BufferedEmbedding) -> Any:
        ctx.ids_N, ctx.table = ids.flatten(), table
        return functional.embedding(ids, weight_VH)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, None, None]:
        table, ids_N = ctx.table, ctx.ids_N
        gradient_NH = gradients[0].reshape(len(ids_N), -1)
        if table.padding_idx is not None:
            gradient_NH = gradient_NH.masked_fill((ids_N == table.padding_idx)[:, None], 0)
        if table.is_buffering:
            table.weight.grad.index_add_(0, ids_N, gradient_NH)
            return None, None, None
        # Here someone else asks for the gradient, as a method may with `torch.autograd.grad`.
        return torch.zeros_like(table.weight).index_add(0, ids_N, gradient_NH), None, None


def buffer_embeddings(model: PreTrainedModel) -> None:
    table = model.get_input_embeddings()
    if type(table) is torch.nn.Embedding and not (table.max_norm or table.scale_grad_by_freq or table.sparse):
        table.__class__ = BufferedEmbedding


@contextmanager
def buffering(model: PreTrainedModel) -> Iterator[None]:
    """Let a `backward` inside the block add to the buffer, which becomes the table's `grad`."""
    table = model.get_input_embeddings()
    if not (isinstance(table, BufferedEmbedding) and table.weight.requires_grad):
        yield
        return
    if table.buffer_VH is None:
        table.buffer_VH = torch.empty_like(table.weight)
    table.weight.grad, table.is_buffering = table.buffer_VH.zero_(), True
    try:
        yield
    finally:
        table.is_buffering = False
