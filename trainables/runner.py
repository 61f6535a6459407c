"""The layer between a task and its model: how a batch of uneven examples is laid out and run.

Tensor names end in their shape: B examples, T tokens, H hidden width.
"""

from collections.abc import Sequence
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
        # Cheaper than `output_hidden_states`, which keeps every layer's output.
        self._last_hidden: list[torch.Tensor] = []
        keep = self._last_hidden.append
        model.base_model.register_forward_hook(lambda _module, _inputs, output: keep(output[0]))

    def __call__(self, batch: Sequence[Example]) -> Forward:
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
        mask = inputs["attention_mask"]
        if self._takes_choices:  # as questions of one choice each, since their numbers differ
            inputs = {name: tensor[:, None] for name, tensor in inputs.items()}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            output = self.model(**inputs)
        if self._gives_spans:
            logits = torch.stack([output.start_logits, output.end_logits], dim=-1)
            logits = logits.masked_fill(mask[..., None] == 0, -torch.inf)
        else:
            logits = output.logits
        return Forward(logits.float(), self._pooled(self._last_hidden.pop(), lengths_B).float())

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def _padded(self, rows: Sequence[Any], mask_BT: NDArray[np.bool_], filler: int) -> torch.Tensor:
        padded_BT = np.full(mask_BT.shape, filler, np.int64)
        padded_BT[mask_BT] = np.concatenate(rows)
        return self.tensor(padded_BT)

    def _pooled(self, hidden_BTH: torch.Tensor, lengths_B: NDArray[np.int64]) -> torch.Tensor:
        if self._reads_last:
            return hidden_BTH[self.tensor(np.arange(len(lengths_B))), self.tensor(lengths_B - 1)]
        return hidden_BTH[:, -1 if self._pads_left else 0]
