"""The fast layout: a batch's sequences lie end to end in one row, without padding.

It needs an `Architecture`. Models such as MPNet and DeBERTa have none, because in their own attention packed
sequences would see each other.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.trainables.examples import Example, stack_fields
from shiftsweep.trainables.running import attention
from shiftsweep.trainables.running.runner import Arrays, Forward, OutputKind, Runner, Tensors

# Filler rounds a row's length up, because a GPU needs a graph for each length and a CPU compiles kernels.
_BUCKETS = {"cuda": 256, "cpu": 16}
Ids = NDArray[np.integer]


def _roberta_positions(tokens: Ids, pad_id: int) -> Ids:
    return np.where(tokens != pad_id, pad_id + np.cumsum(tokens != pad_id), pad_id)


def _last_token(tokens: Ids, pad_id: int) -> int:
    return int(np.flatnonzero(tokens != pad_id).max(initial=0))


def _bert_head(model: Any, hidden_BH: torch.Tensor) -> Any:
    return model.classifier(model.dropout(model.base_model.pooler(hidden_BH[:, None])))


def _roberta_head(model: Any, hidden_BH: torch.Tensor) -> Any:
    has_pooler = model.base_model.pooler is not None  # Only the multiple-choice model has one.
    return _bert_head(model, hidden_BH) if has_pooler else model.classifier(hidden_BH[:, None])


def _distilbert_head(model: Any, hidden_BH: torch.Tensor) -> Any:
    return model.classifier(model.dropout(model.pre_classifier(hidden_BH).relu()))


def _modernbert_head(model: Any, hidden_BH: torch.Tensor) -> Any:
    return model.classifier(model.drop(model.head(hidden_BH)))


@dataclass(frozen=True)
class Architecture:
    """Functions that describe an architecture.

    Attributes:
        head: Returns a model's pooled logits, given the vectors that its head reads.
        tail: Returns the module of the base model from which on no token affects another.
        positions: Returns a sequence's position ids, given its tokens and the padding id.
        pooled_index: Returns the index of the token that the head reads, given the same.
        pools_mean: Returns whether a model's head reads the mean of a sequence's vectors instead.
    """

    head: Callable[[Any, torch.Tensor], torch.Tensor]
    tail: Callable[[Any], torch.nn.Module] | None
    positions: Callable[[Ids, int], Ids] = lambda tokens, _pad_id: np.arange(len(tokens))
    pooled_index: Callable[[Ids, int], int] = lambda _tokens, _pad_id: 0
    pools_mean: Callable[[Any], bool] = lambda _model: False


_BERT = Architecture(_bert_head, lambda body: body.encoder.layer[-1].attention.output)
_DISTILBERT = Architecture(_distilbert_head, lambda body: body.transformer.layer[-1].sa_layer_norm)
_ROBERTA = Architecture(_roberta_head, _BERT.tail, _roberta_positions)
_MODERNBERT = Architecture(
    _modernbert_head, tail=None, pools_mean=lambda model: model.config.classifier_pooling == "mean"
)
_DECODER = Architecture(lambda model, hidden_BH: model.score(hidden_BH), tail=None, pooled_index=_last_token)
_ENCODERS = {"bert": _BERT, "distilbert": _DISTILBERT, "modernbert": _MODERNBERT}
_ENCODERS |= dict.fromkeys(("roberta", "xlm-roberta", "camembert"), _ROBERTA)
_DECODERS = ("gpt2", "llama", "mistral", "qwen2", "qwen3", "smollm3")


def architecture_of(model: PreTrainedModel) -> Architecture | None:
    """Return the model's architecture, or None if its batches cannot be packed."""
    # Gradient checkpointing would run the layers again in the backward pass, without packed attention.
    if any(getattr(module, "gradient_checkpointing", False) for module in model.modules()):
        return None
    if model.config.model_type in _DECODERS:
        return _DECODER
    return None if getattr(model.config, "is_decoder", False) else _ENCODERS.get(model.config.model_type)


class PackedRunner(Runner):
    layout = "packed"

    def __init__(
        self, model: PreTrainedModel, precision: str, output_kind: OutputKind, architecture: Architecture
    ) -> None:
        super().__init__(model, precision, output_kind)
        self._architecture = architecture
        self._bucket = _BUCKETS[self.device.type]
        self.needs_few_shapes = self._bucket == _BUCKETS["cuda"]
        config = model.config
        head_width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._kernel = attention.kernel_for(self.device, precision, head_width)

    @property
    def kernel_name(self) -> str:
        return self._kernel.__name__

    def slots(self, tokens: int) -> int:
        return (tokens // self._bucket + 1) * self._bucket  # Flash attention needs some filler.

    def lay_out(self, batch: Sequence[Example]) -> Arrays:
        architecture, pad_id = self._architecture, self.model.config.pad_token_id
        sequences = [example.tokens for example in batch]
        lengths_B = np.array([len(tokens) for tokens in sequences])
        starts_B = np.cumsum(lengths_B) - lengths_B
        total = int(lengths_B.sum())
        # L is a power of two, so that batches come in few shapes.
        positions_L = np.arange(2 ** int(lengths_B.max() - 1).bit_length())

        def pack(rows: Sequence[Any]) -> Any:
            return np.concatenate([*rows, np.zeros(self.slots(total) - total, np.int64)])[None]

        arrays = {
            "input_ids": pack(sequences),
            "position_ids": pack([architecture.positions(tokens, pad_id) for tokens in sequences]),
            "bounds": np.append(starts_B, [total, self.slots(total)]),
            "token_indices": np.where(positions_L < lengths_B[:, None], starts_B[:, None] + positions_L, -1),
            "pooled_indices": starts_B + [architecture.pooled_index(tokens, pad_id) for tokens in sequences],
        }
        if batch[0].segments is not None:
            arrays["token_type_ids"] = pack([example.segments for example in batch])
        return arrays | stack_fields([example.token_fields for example in batch], len(positions_L))

    def forward(self, inputs: Tensors) -> Forward:
        return self._run_pooled(inputs) if self.output_kind == "pooled" else self._run_per_token(inputs)

    def token_vectors(self, inputs: Tensors, run: Callable[..., torch.Tensor]) -> torch.Tensor:
        with self._packed_attention(inputs) as model_inputs:
            return run(**model_inputs)[0].float()

    def _run_pooled(self, inputs: Tensors) -> Forward:
        def keep_pooled_tokens(_module: object, args: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
            return tuple(hidden_1NH.index_select(1, inputs["pooled_indices"]) for hidden_1NH in args)

        body, tail = self.model.base_model, self._architecture.tail
        hook = tail(body).register_forward_pre_hook(keep_pooled_tokens) if tail else nullcontext()
        with self._packed_attention(inputs) as model_inputs, hook:
            hidden = body(**model_inputs)[0][0]
            hidden_BH = hidden if tail else hidden.index_select(0, inputs["pooled_indices"])
            read_BH = hidden_BH
            if self._architecture.pools_mean(self.model):
                is_token_BL1 = inputs["token_indices"][..., None] >= 0
                vectors_BLH = attention.rows_at(hidden, inputs["token_indices"])
                read_BH = (vectors_BLH * is_token_BL1).sum(dim=1) / is_token_BL1.sum(dim=1)
            return Forward(self._architecture.head(self.model, read_BH).float(), hidden_BH.float())

    def _run_per_token(self, inputs: Tensors) -> Forward:
        hidden: list[torch.Tensor] = []
        hook = self.model.base_model.register_forward_hook(lambda _module, _args, out: hidden.append(out[0]))
        with self._packed_attention(inputs) as model_inputs, hook:
            output = self.model(**model_inputs)
        logits_NC, indices_BL = self._per_token_logits(output)[0], inputs["token_indices"]
        logits_BLC = attention.rows_at(logits_NC, indices_BL).masked_fill(
            indices_BL[..., None] < 0, -torch.inf
        )
        return Forward(logits_BLC, hidden[0][0].index_select(0, inputs["pooled_indices"]).float())

    @contextmanager
    def _packed_attention(self, inputs: Tensors) -> Iterator[dict[str, Any]]:
        """Switch the model to packed attention inside the block, and yield its keyword arguments."""
        model_inputs: dict[str, Any] = {
            name: inputs[name] for name in ("input_ids", "position_ids", "token_type_ids") if name in inputs
        }
        model_inputs["row"] = attention.PackedRow(inputs["bounds"], inputs["token_indices"], self._bucket)
        model_inputs["kernel"] = self._kernel
        # The mask is never read, but without one GPT-2 waits for the device to look for padding.
        model_inputs["attention_mask"] = inputs["input_ids"]
        config = self.model.config
        original = config._attn_implementation
        config._attn_implementation = attention.NAME
        try:
            with self.autocast():
                yield model_inputs
        finally:
            config._attn_implementation = original
