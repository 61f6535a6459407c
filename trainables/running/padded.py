"""The plain layout, which suits any architecture: one row for each sequence, padded to the longest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.trainables.examples import Example, stack_fields
from shiftsweep.trainables.running.runner import Arrays, Forward, OutputKind, Runner, Tensors

_ROWS_AT_A_TIME_ON_CPU = 16


class PaddedRunner(Runner):
    layout = "padded"

    def __init__(self, model: PreTrainedModel, precision: str, output_kind: OutputKind) -> None:
        super().__init__(model, precision, output_kind)
        self._pad_id = model.config.get_text_config().pad_token_id
        # XLNet's pooled heads read the last position, whatever the mask says.
        self._pads_left = model.config.model_type == "xlnet" and output_kind == "pooled"
        # Only a decoder's last token has seen the whole text. Transformers calls its head `score`.
        is_causal = any(getattr(module, "is_causal", False) for module in model.modules())
        self._reads_last = is_causal or hasattr(model, "score") or model.config.is_encoder_decoder

    def lay_out(self, batch: Sequence[Example]) -> Arrays:
        lengths_B = np.array([len(example.tokens) for example in batch])
        mask_BL = np.arange(self._width(int(lengths_B.max()))) < lengths_B[:, None]
        if self._pads_left:
            mask_BL = mask_BL[:, ::-1]
        arrays = {
            "input_ids": _pad([example.tokens for example in batch], mask_BL, self._pad_id),
            "attention_mask": mask_BL.astype(np.int64),
            "lengths": lengths_B,
            "real_tokens": np.flatnonzero(mask_BL),
        }
        if batch[0].segments is not None:
            arrays["token_type_ids"] = _pad([example.segments for example in batch], mask_BL, 0)
        return arrays | stack_fields([example.token_fields for example in batch], mask_BL.shape[1])

    def forward(self, inputs: Tensors) -> Forward:
        model_inputs = _model_inputs(inputs)
        if getattr(self.model, "takes_choice_axis", False):
            # Questions differ in their number of choices, so each choice goes in as a question of its own.
            model_inputs = {name: tensor[:, None] for name, tensor in model_inputs.items()}
        # A hook is cheaper than `output_hidden_states`, which keeps every layer's output.
        hidden: list[torch.Tensor] = []
        hook = self.model.base_model.register_forward_hook(lambda _module, _args, out: hidden.append(out[0]))
        with hook, self.autocast():
            output = self.model(**model_inputs)
        if self.output_kind == "pooled":
            logits = output.logits.float()
        else:
            is_padding_BL = inputs["attention_mask"] == 0
            logits = self._per_token_logits(output).masked_fill(is_padding_BL[..., None], -torch.inf)
        return Forward(logits, self._pool(hidden[-1], inputs["lengths"]).float())

    def token_vectors(self, inputs: Tensors, run: Callable[..., torch.Tensor]) -> torch.Tensor:
        if self.device.type == "cuda" or self._pads_left:
            return self._run_whole_batch(inputs, run)
        model_inputs, lengths_B = _model_inputs(inputs), inputs["lengths"]
        with self.autocast():
            # Padding costs a CPU more than calls do, so it runs sequences of similar length together.
            vectors_by_row = {}
            for rows in lengths_B.argsort(stable=True).split(_ROWS_AT_A_TIME_ON_CPU):
                lengths = lengths_B[rows].tolist()
                output = run(**{name: tensor[rows, : lengths[-1]] for name, tensor in model_inputs.items()})
                for row, vectors, length in zip(rows.tolist(), output, lengths, strict=True):
                    vectors_by_row[row] = vectors[:length]
        return torch.cat([vectors_by_row[row] for row in range(len(lengths_B))]).float()

    def _run_whole_batch(self, inputs: Tensors, run: Callable[..., torch.Tensor]) -> torch.Tensor:
        with self.autocast():
            return run(**_model_inputs(inputs)).flatten(0, 1).index_select(0, inputs["real_tokens"]).float()

    def _width(self, longest: int) -> int:
        return longest

    def _pool(self, hidden_BLH: torch.Tensor, lengths_B: torch.Tensor) -> torch.Tensor:
        if self._reads_last:
            return hidden_BLH[torch.arange(len(lengths_B), device=self.device), lengths_B - 1]
        return hidden_BLH[:, -1 if self._pads_left else 0]


def _model_inputs(inputs: Tensors) -> dict[str, torch.Tensor]:
    return {
        name: inputs[name] for name in ("input_ids", "attention_mask", "token_type_ids") if name in inputs
    }


def _pad(rows: Sequence[Any], mask_BL: NDArray[np.bool_], padding: int) -> NDArray[np.int64]:
    padded_BL = np.full(mask_BL.shape, padding, np.int64)
    padded_BL[mask_BL] = np.concatenate(rows)
    return padded_BL
