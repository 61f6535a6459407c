"""What packing needs to know of an architecture. Others, such as MPNet and DeBERTa, keep their own attention,
and would let the sequences of a packed row see each other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

Ids = NDArray[np.integer]


def _from_zero(tokens: Ids, _pad_id: int) -> Ids:
    return np.arange(len(tokens))


def _after_padding(tokens: Ids, pad_id: int) -> Ids:
    return np.where(tokens != pad_id, pad_id + np.cumsum(tokens != pad_id), pad_id)


def _first(_tokens: Ids, _pad_id: int) -> int:
    return 0


def _last(tokens: Ids, pad_id: int) -> int:
    return int(np.flatnonzero(tokens != pad_id).max(initial=0))


def _pooling_head(model: Any, hidden_BH: torch.Tensor) -> Any:
    return model.classifier(model.dropout(model.base_model.pooler(hidden_BH[:, None])))


def _roberta_head(model: Any, hidden_BH: torch.Tensor) -> Any:
    is_pooled = model.base_model.pooler is not None  # for multiple choice
    return _pooling_head(model, hidden_BH) if is_pooled else model.classifier(hidden_BH[:, None])


def _distilbert_head(model: Any, hidden_BH: torch.Tensor) -> Any:
    return model.classifier(model.dropout(model.pre_classifier(hidden_BH).relu()))


@dataclass(frozen=True)
class Architecture:
    head: Callable[[Any, torch.Tensor], torch.Tensor]  # a model's logits for the vectors that it reads
    # The module of a base model from whose inputs on no token affects another.
    tail: Callable[[Any], torch.nn.Module] | None
    positions: Callable[[Ids, int], Ids] = _from_zero
    read: Callable[[Ids, int], int] = _first  # the token that the head reads


_BERT = Architecture(_pooling_head, lambda base: base.encoder.layer[-1].attention.output)
_ROBERTA = Architecture(_roberta_head, _BERT.tail, _after_padding)
_ENCODERS = {
    "bert": _BERT,
    "distilbert": Architecture(_distilbert_head, lambda base: base.transformer.layer[-1].sa_layer_norm),
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert"), _ROBERTA),
}
_GPT2 = Architecture(lambda model, hidden_BH: model.score(hidden_BH), tail=None, read=_last)


def architecture_of(model: PreTrainedModel) -> Architecture | None:
    # Its backward pass would run the layers again, as a stock model.
    if any(getattr(module, "gradient_checkpointing", False) for module in model.modules()):
        return None
    if model.config.model_type == "gpt2":
        return _GPT2
    return None if getattr(model.config, "is_decoder", False) else _ENCODERS.get(model.config.model_type)
