"""The layout for CUDA graphs where batches cannot be packed: padded rows that come in few widths."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from transformers import PreTrainedModel, masking_utils

from shiftsweep.trainables.examples import Example
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.runner import Arrays, Forward, OutputKind, Tensors

_WIDTH_BUCKET, _TOKEN_BUCKET = 32, 256
_log_buckets: dict[object, torch.Tensor] = {}


class BucketedRunner(PaddedRunner):
    layout = "bucketed"
    needs_few_shapes = True

    def __init__(
        self, model: PreTrainedModel, precision: str, output_kind: OutputKind, max_length: int
    ) -> None:
        super().__init__(model, precision, output_kind)
        self._max_length = max_length  # The model may have no positions beyond this.

    def slots(self, tokens: int) -> int:
        return math.ceil(tokens / _TOKEN_BUCKET) * _TOKEN_BUCKET

    def lay_out(self, batch: Sequence[Example]) -> Arrays:
        arrays = super().lay_out(batch)
        real_tokens = arrays.pop("real_tokens")
        if self.output_kind == "per_token":  # Other tasks are spared a graph for each number of tokens.
            arrays["real_tokens"] = np.pad(real_tokens, (0, self.slots(len(real_tokens)) - len(real_tokens)))
        return arrays

    def forward(self, inputs: Tensors) -> Forward:
        with _without_waiting(self.model.config.model_type):
            return super().forward(inputs)

    def token_vectors(self, inputs: Tensors, run: Callable[..., torch.Tensor]) -> torch.Tensor:
        with _without_waiting(self.model.config.model_type):
            return self._run_whole_batch(inputs, run)

    def _width(self, longest: int) -> int:
        return max(longest, min(math.ceil(longest / _WIDTH_BUCKET) * _WIDTH_BUCKET, self._max_length))


@contextmanager
def _without_waiting(model_type: str) -> Iterator[None]:
    """Keep Transformers from waiting for the device, which a graph cannot do."""
    with ExitStack() as stack:
        # It would otherwise look whether the batch has any padding.
        stack.enter_context(patch.object(masking_utils, "is_tracing", lambda _tensor=None: True))
        if model_type == "deberta-v2":
            from transformers.models.deberta_v2 import modeling_deberta_v2 as deberta

            remembered = partial(_log_buckets_once, deberta.make_log_bucket_position)
            stack.enter_context(patch.object(deberta, "make_log_bucket_position", remembered))
        yield


def _log_buckets_once(
    compute: Callable[..., torch.Tensor], distances: torch.Tensor, *sizes: int
) -> torch.Tensor:
    """For these, DeBERTa-v3 copies from the host. They depend on shapes alone, so once is enough."""
    key = (distances.shape, distances.device, *sizes)
    if key not in _log_buckets:
        _log_buckets[key] = compute(distances, *sizes)
    return _log_buckets[key]
