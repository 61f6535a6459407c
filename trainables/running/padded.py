"""The plain layout, which suits any architecture: a row for each sequence, padded to the longest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.trainables.examples import Example
from shiftsweep.trainables.running.runner import Arrays, Forward, Runner, Tensors

_MODEL_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_ROWS_AT_A_TIME_ON_CPU = 16


class PaddedRunner(Runner):
    def __init__(self, model: PreTrainedModel, bf16: bool) -> None:
        super().__init__(model, bf16)
        self._pad_id = model.config.get_text_config().pad_token_id
        self._takes_choices = "ForMultipleChoice" in self._class_names
        # XLNet's pooling heads read the last position, whatever the mask says.
        self._pads_left = model.config.model_type == "xlnet" and not self._gives_spans
        # Only a decoder's last token has seen the whole text. Transformers calls its head `score`.
        is_causal = any(getattr(module, "is_causal", False) for module in model.modules())
        self._reads_last = is_causal or hasattr(model, "score") or model.config.is_encoder_decoder

    def lay_out(self, batch: Sequence[Example]) -> Arrays:
        lengths_B = np.array([len(example.tokens) for example in batch])
        mask_BL = np.arange(lengths_B.max()) < lengths_B[:, None]
        if self._pads_left:
            mask_BL = mask_BL[:, ::-1]
        arrays = {
            "input_ids": _padded([example.tokens for example in batch], mask_BL, self._pad_id),
            "attention_mask": mask_BL.astype(np.int64),
            "lengths": lengths_B,
            "real": np.flatnonzero(mask_BL),
        }
        if batch[0].segments is not None:
            arrays["token_type_ids"] = _padded([example.segments for example in batch], mask_BL, 0)
        return arrays

    def forward(self, inputs: Tensors) -> Forward:
        given = _given(inputs)
        if self._takes_choices:  # as questions of one choice each, since their numbers differ
            given = {name: tensor[:, None] for name, tensor in given.items()}
        # Cheaper than `output_hidden_states`, which keeps every layer's output.
        last_hidden: list[torch.Tensor] = []
        hook = self.model.base_model.register_forward_hook(lambda _m, _i, out: last_hidden.append(out[0]))
        with hook, self.autocast():
            output = self.model(**given)
        if self._gives_spans:
            logits = torch.stack([output.start_logits, output.end_logits], dim=-1)
            logits = logits.masked_fill(inputs["attention_mask"][..., None] == 0, -torch.inf)
        else:
            logits = output.logits
        return Forward(logits.float(), self._pooled(last_hidden[-1], inputs["lengths"]).float())

    def token_vectors(self, inputs: Tensors, run: Callable[..., torch.Tensor]) -> torch.Tensor:
        given, lengths_B = _given(inputs), inputs["lengths"]
        with self.autocast():
            if self.device.type == "cuda" or self._pads_left:
                return run(**given).flatten(0, 1).index_select(0, inputs["real"]).float()
            # A CPU pays for padding and a GPU for calls, so only the first sorts a batch into parts.
            rows: dict[int, torch.Tensor] = {}
            for part in lengths_B.argsort(stable=True).split(_ROWS_AT_A_TIME_ON_CPU):
                lengths = lengths_B[part].tolist()
                vectors = run(**{name: tensor[part, : lengths[-1]] for name, tensor in given.items()})
                rows |= {at: own[:n] for at, own, n in zip(part.tolist(), vectors, lengths, strict=True)}
        return torch.cat([rows[at] for at in sorted(rows)]).float()

    def _pooled(self, hidden_BLH: torch.Tensor, lengths_B: torch.Tensor) -> torch.Tensor:
        if self._reads_last:
            return hidden_BLH[torch.arange(len(lengths_B), device=self.device), lengths_B - 1]
        return hidden_BLH[:, -1 if self._pads_left else 0]


def _given(inputs: Tensors) -> dict[str, torch.Tensor]:
    return {name: inputs[name] for name in _MODEL_INPUTS if name in inputs}


def _padded(rows: Sequence[Any], mask_BL: NDArray[np.bool_], filler: int) -> NDArray[np.integer]:
    padded_BL = np.full(mask_BL.shape, filler, np.int64)
    padded_BL[mask_BL] = np.concatenate(rows)
    return padded_BL
