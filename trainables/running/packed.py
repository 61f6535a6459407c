"""The fast layout: a batch's sequences end to end in one row, without padding."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from shiftsweep.trainables.examples import Example
from shiftsweep.trainables.running import attention
from shiftsweep.trainables.running.architectures import Architecture
from shiftsweep.trainables.running.runner import Arrays, Forward, Runner, Tensors

# A filler rounds a row's length up, as a GPU needs a graph for each length and a CPU compiles kernels.
_BUCKETS = {"cuda": 256, "cpu": 16}


class PackedRunner(Runner):
    def __init__(self, model: PreTrainedModel, bf16: bool, architecture: Architecture) -> None:
        super().__init__(model, bf16)
        self._architecture, self._pad_id = architecture, model.config.pad_token_id
        self._bucket = _BUCKETS[self.device.type]
        head_width = model.config.hidden_size // model.config.num_attention_heads
        self._kernel = attention.kernel_for(self.device, bf16, head_width)

    def slots(self, tokens: int) -> int:
        return (tokens // self._bucket + 1) * self._bucket  # flash attention takes no empty filler

    def lay_out(self, batch: Sequence[Example]) -> Arrays:
        sequences, architecture = [example.tokens for example in batch], self._architecture
        lengths_B = np.array(list(map(len, sequences)))
        starts_B, slots = np.cumsum(lengths_B) - lengths_B, self.slots(int(lengths_B.sum()))
        positions_L = np.arange(1 << int(lengths_B.max() - 1).bit_length())

        def in_one_row(parts: Sequence[Any]) -> Any:
            return np.concatenate([*parts, np.zeros(slots - lengths_B.sum(), np.int64)])[None]

        arrays = {
            "input_ids": in_one_row(sequences),
            "position_ids": in_one_row([architecture.positions(own, self._pad_id) for own in sequences]),
            "bounds": np.append(starts_B, [lengths_B.sum(), slots]),
            "places": np.where(positions_L < lengths_B[:, None], starts_B[:, None] + positions_L, -1),
            "read": starts_B + [architecture.read(own, self._pad_id) for own in sequences],
        }
        if batch[0].segments is not None:
            arrays["token_type_ids"] = in_one_row([example.segments for example in batch])
        return arrays

    def forward(self, inputs: Tensors) -> Forward:
        return self._spans(inputs) if self._gives_spans else self._scores(inputs)

    def token_vectors(self, inputs: Tensors, run: Callable[..., torch.Tensor]) -> torch.Tensor:
        with self._packing(inputs) as given:
            return run(**given)[0].float()

    def _scores(self, inputs: Tensors) -> Forward:
        def only_read(_module: object, vectors: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
            return tuple(each_1NH.index_select(1, inputs["read"]) for each_1NH in vectors)

        base, tail = self.model.base_model, self._architecture.tail
        hook = tail(base).register_forward_pre_hook(only_read) if tail else nullcontext()
        with self._packing(inputs) as given, hook:
            hidden = base(**given)[0][0]
            hidden_BH = hidden if tail else hidden.index_select(0, inputs["read"])
            return Forward(self._architecture.head(self.model, hidden_BH).float(), hidden_BH.float())

    def _spans(self, inputs: Tensors) -> Forward:
        hidden: list[torch.Tensor] = []
        hook = self.model.base_model.register_forward_hook(lambda _m, _i, out: hidden.append(out[0][0]))
        with self._packing(inputs) as given, hook:
            output = self.model(**given)
        logits_N2 = torch.stack([output.start_logits[0], output.end_logits[0]], dim=-1).float()
        places_BL = inputs["places"]
        logits_BL2 = logits_N2[places_BL.clamp(min=0)].masked_fill(places_BL[..., None] < 0, -torch.inf)
        return Forward(logits_BL2, hidden[0].index_select(0, inputs["read"]).float())

    @contextmanager
    def _packing(self, inputs: Tensors) -> Iterator[dict[str, Any]]:
        """Yields the model's keywords. Outside the block it is the stock model."""
        config = self.model.config
        stock, config._attn_implementation = config._attn_implementation, attention.NAME
        given = {
            name: inputs[name] for name in ("input_ids", "position_ids", "token_type_ids") if name in inputs
        }
        try:
            with self.autocast():
                yield given | {
                    "row": attention.Row(inputs["bounds"], inputs["places"], self._bucket),
                    "kernel": self._kernel,
                    # It is never read, but without one GPT-2 waits for the device to look for padding.
                    "attention_mask": inputs["input_ids"],
                }
        finally:
            config._attn_implementation = stock
