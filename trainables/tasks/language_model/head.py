"""A causal model's output layer, run apart from the rest so that only a few tokens' logits exist at a time.

Tensor names end in their shape: N tokens, H hidden width, V vocabulary.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel

from shiftsweep.infra.errors import InputError

# These count logits. On a CPU, larger arrays would be paged in afresh at every step.
_CHUNK_ON_CPU, _CHUNK_ON_GPU, _KEPT = 2**20, 2**26, 2**24
_MIN_TOKENS = 256


class Head:
    """Hooks on the output layer split any architecture in two, whatever comes before and after it."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._layer: Any = model.get_output_embeddings()
        self.vocabulary, self.width = self._layer.weight.shape
        self._gives_logits = self._probe_output_layer()

    def inputs_for(self, **inputs: Any) -> torch.Tensor:
        """Return the input of the output layer, and run that layer on only one token."""
        with self._replacing_input(None) as seen:
            self._model(**inputs)
        return seen[0]

    def per_token(
        self,
        measure: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        hidden_NH: torch.Tensor,
        targets_N: torch.Tensor,
    ) -> torch.Tensor:
        """Return a value for each token, from a `measure` that takes logits_NV and targets_N."""

        def measure_chunk(hidden_NH: torch.Tensor, targets_N: torch.Tensor) -> torch.Tensor:
            return measure(self._logits(hidden_NH).float(), targets_N)

        size = max(_MIN_TOKENS, (_CHUNK_ON_GPU if hidden_NH.is_cuda else _CHUNK_ON_CPU) // self.vocabulary)
        chunks = list(zip(hidden_NH.split(size), targets_N.split(size), strict=True))
        # The backward pass recomputes the logits of all but the last chunks.
        kept = max(1, _KEPT // (size * self.vocabulary))
        recomputed = [
            checkpoint(measure_chunk, *chunk, use_reentrant=False, preserve_rng_state=False)
            for chunk in chunks[:-kept]
        ]
        return torch.cat([*recomputed, *(measure_chunk(*chunk) for chunk in chunks[-kept:])])

    def _logits(self, hidden_NH: torch.Tensor) -> torch.Tensor:
        if self._gives_logits:
            return self._layer(hidden_NH)  # type: ignore[no-any-return]
        with self._replacing_input(hidden_NH[None]):
            one_token = torch.zeros(1, 1, dtype=torch.int64, device=hidden_NH.device)
            return self._model(input_ids=one_token).logits[0]  # type: ignore[no-any-return]

    @contextmanager
    def _replacing_input(self, hidden_1NH: torch.Tensor | None) -> Iterator[list[torch.Tensor]]:
        seen: list[torch.Tensor] = []

        def replace(_layer: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            seen.append(inputs[0])
            return inputs[0][:1, :1] if hidden_1NH is None else hidden_1NH

        with self._layer.register_forward_pre_hook(replace):
            yield seen

    @torch.no_grad()
    def _probe_output_layer(self) -> bool:
        """Return whether the layer's outputs are the logits. Gemma caps them, and Cohere scales them."""
        self._model.eval()
        ids = torch.tensor([[1, 2, 3], [1, 2, 4]], device=self._layer.weight.device)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        logits = self._model(**inputs).logits
        if not torch.allclose(logits[0, :2], logits[1, :2], atol=1e-3):
            raise InputError(
                "The model sees the tokens that it should predict. Name a causal one, such as gpt2."
            )
        return torch.equal(logits, self._layer(self.inputs_for(**inputs)))
