"""What the tasks share in loading a Hugging Face model and scoring its outputs."""

from pathlib import Path
from typing import Any, cast

import torch
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.models import has_weights, is_trusted
from shiftsweep.trainables.tokenizers import load_tokenizer


def config_of(folder: Path) -> PreTrainedConfig:
    config: PreTrainedConfig = AutoConfig.from_pretrained(folder, trust_remote_code=is_trusted(folder))
    return config


def has_head(folder: Path, suffix: str) -> bool:
    config = config_of(folder)
    names = config.architectures or []
    # A class of the model's own code may have any name.
    autos = [
        auto for auto, own in getattr(config, "auto_map", {}).items() if str(own).split(".")[-1] in names
    ]
    return any(suffix in name for name in (*names, *autos))


def no_head(kind: str) -> InputError:
    return InputError(
        f"it has no {kind} head, so `epochs: 0` would score random weights. "
        "Train it, or name a model that is already fine-tuned."
    )


def load(auto_class: Any, folder: Path, **options: Any) -> PreTrainedModel:
    """In float32. A head for another task, or of another size, gives way to a new one.

    `drawn_weights` names those that the folder lacks. Only that of a model from scratch has none at all.
    """
    common = {"dtype": torch.float32, "trust_remote_code": is_trusted(folder)}
    if has_weights(folder):
        model, found = auto_class.from_pretrained(
            folder, ignore_mismatched_sizes=True, output_loading_info=True, **common, **options
        )
        model.drawn_weights = {*found["missing_keys"], *(name for name, *_ in found["mismatched_keys"])}
    else:
        model = auto_class.from_config(config_of(folder), **common)
    text_config = model.config.get_text_config()
    text_config.use_cache = False
    if getattr(text_config, "pad_token_id", None) is None:
        text_config.pad_token_id = load_tokenizer(folder).pad_token_id
    return cast(PreTrainedModel, model)


def masked_loss(logits_BC: torch.Tensor, labels_B: torch.Tensor, smoothing: float) -> torch.Tensor:
    """Cross-entropy among a row's own options. The others have the logit -inf, and get no smoothing."""
    log_p_BC = logits_BC.log_softmax(dim=-1)
    is_option_BC = ~logits_BC.isneginf()
    mean_log_p_B = log_p_BC.where(is_option_BC, 0).sum(dim=-1) / is_option_BC.sum(dim=-1)
    return -(1 - smoothing) * log_p_BC.gather(-1, labels_B[:, None])[:, 0] - smoothing * mean_log_p_B


def entropy(logits: torch.Tensor) -> torch.Tensor:
    """Along the last axis. As the logits are scaled, a cross-entropy's slope is itself minus this."""
    log_p = logits.log_softmax(dim=-1)
    return -(log_p.exp() * log_p.where(~logits.isneginf(), 0)).sum(dim=-1)
