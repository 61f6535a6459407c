"""What packing needs to know about each architecture that supports it.

Others, such as MPNet and DeBERTa, have their own attention, in which packed sequences would see each other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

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


@dataclass(frozen=True)
class Architecture:
    """Functions that describe an architecture.

    Attributes:
        head: Returns a model's pooled logits, given the vectors that its head reads.
        tail: Returns the module of the base model from which on no token affects another.
        positions: Returns a sequence's position ids, given its tokens and the padding id.
        pooled_index: Returns the index of the token that the head reads, given the same.
    """

    head: Callable[[Any, torch.Tensor], torch.Tensor]
    tail: Callable[[Any], torch.nn.Module] | None
    positions: Callable[[Ids, int], Ids] = lambda tokens, _pad_id: np.arange(len(tokens))
    pooled_index: Callable[[Ids, int], int] = lambda _tokens, _pad_id: 0


_BERT = Architecture(_bert_head, lambda body: body.encoder.layer[-1].attention.output)
_DISTILBERT = Architecture(_distilbert_head, lambda body: body.transformer.layer[-1].sa_layer_norm)
_ROBERTA = Architecture(_roberta_head, _BERT.tail, _roberta_positions)
_GPT2 = Architecture(lambda model, hidden_BH: model.score(hidden_BH), tail=None, pooled_index=_last_token)
_ENCODERS = {"bert": _BERT, "distilbert": _DISTILBERT}
_ENCODERS |= dict.fromkeys(("roberta", "xlm-roberta", "camembert"), _ROBERTA)


def architecture_of(model: PreTrainedModel) -> Architecture | None:
    """Return the model's architecture, or None if its batches cannot be packed."""
    # Gradient checkpointing would run the layers again in the backward pass, without packed attention.
    if any(getattr(module, "gradient_checkpointing", False) for module in model.modules()):
        return None
    if model.config.model_type == "gpt2":
        return _GPT2
    return None if getattr(model.config, "is_decoder", False) else _ENCODERS.get(model.config.model_type)
