"""The layer between a task and its model: how a batch of uneven examples is laid out and run.

Tensor names end in their shape: B examples, T tokens, H hidden width.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.trainables.examples import Example


class Forward(NamedTuple):
    logits: torch.Tensor  # of a span head: start and end for each token, and -inf for padding
    features_BH: torch.Tensor  # the last layer, at the token that the head reads


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


class PaddedRunner:
    """Pads each batch to its longest example and runs it eagerly."""

    def __init__(self, model: PreTrainedModel, device: torch.device, precision: str) -> None:
        self.model = model.to(device)
        self.device = device
        self.bf16 = precision == "bf16" or (precision == "auto" and has_fast_bf16(device))
        self._pad_id = model.config.get_text_config().pad_token_id
        self._gives_spans = "ForQuestionAnswering" in type(model).__name__
        self._takes_choices = "ForMultipleChoice" in type(model).__name__
        # XLNet's pooling heads read the last position, whatever the mask says.
        self._pads_left = model.config.model_type == "xlnet" and not self._gives_spans
        # Only a decoder's last token has seen the whole text. Transformers calls its head `score`.
        is_causal = any(getattr(module, "is_causal", False) for module in model.modules())
        self._reads_last = is_causal or hasattr(model, "score") or model.config.is_encoder_decoder

    def __call__(self, batch: Sequence[Example]) -> Forward:
        lengths_B = np.array([len(example.tokens) for example in batch])
        inputs, _ = self._inputs(batch)
        mask = inputs["attention_mask"]
        if self._takes_choices:  # as questions of one choice each, since their numbers differ
            inputs = {name: tensor[:, None] for name, tensor in inputs.items()}
        # Cheaper than `output_hidden_states`, which keeps every layer's output.
        last_hidden: list[torch.Tensor] = []
        hook = self.model.base_model.register_forward_hook(lambda _m, _i, out: last_hidden.append(out[0]))
        with hook, self.autocast():
            output = self.model(**inputs)
        if self._gives_spans:
            logits = torch.stack([output.start_logits, output.end_logits], dim=-1)
            logits = logits.masked_fill(mask[..., None] == 0, -torch.inf)
        else:
            logits = output.logits
        return Forward(logits.float(), self._pooled(last_hidden[-1], lengths_B).float())

    def at_each_token(self, batch: Sequence[Example], run: Callable[..., torch.Tensor]) -> torch.Tensor:
        """The vectors that `run` makes of the model's inputs, one example after another without padding."""
        inputs, mask_BT = self._inputs(batch)
        with self.autocast():
            return run(**inputs).flatten(0, 1).index_select(0, self.tensor(np.flatnonzero(mask_BT))).float()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def _inputs(self, batch: Sequence[Example]) -> tuple[dict[str, torch.Tensor], NDArray[np.bool_]]:
        lengths_B = np.array([len(example.tokens) for example in batch])
        mask_BT = np.arange(lengths_B.max()) < lengths_B[:, None]
        if self._pads_left:
            mask_BT = mask_BT[:, ::-1]
        inputs = {
            "input_ids": self._padded([example.tokens for example in batch], mask_BT, self._pad_id),
            "attention_mask": self.tensor(mask_BT.astype(np.int64)),
        }
        if batch[0].segments is not None:
            inputs["token_type_ids"] = self._padded([example.segments for example in batch], mask_BT, 0)
        return inputs, mask_BT

    def _padded(self, rows: Sequence[Any], mask_BT: NDArray[np.bool_], filler: int) -> torch.Tensor:
        padded_BT = np.full(mask_BT.shape, filler, np.int64)
        padded_BT[mask_BT] = np.concatenate(rows)
        return self.tensor(padded_BT)

    def _pooled(self, hidden_BTH: torch.Tensor, lengths_B: NDArray[np.int64]) -> torch.Tensor:
        if self._reads_last:
            return hidden_BTH[self.tensor(np.arange(len(lengths_B))), self.tensor(lengths_B - 1)]
        return hidden_BTH[:, -1 if self._pads_left else 0]
