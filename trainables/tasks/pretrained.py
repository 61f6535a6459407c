"""Helpers that tasks share for loading a Hugging Face model and scoring its outputs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel

from shiftsweep.infra.errors import InputError, first_line, listed
from shiftsweep.infra.models import has_weights, is_trusted, random_weights, require_body_weights
from shiftsweep.trainables.tokenizers import load_tokenizer


def config_of(folder: Path) -> PreTrainedConfig:
    config: PreTrainedConfig = AutoConfig.from_pretrained(folder, trust_remote_code=is_trusted(folder))
    return config


def has_head(folder: Path, suffix: str) -> bool:
    config = config_of(folder)
    names = config.architectures or []
    # A class of the model's own code may have any name.
    auto_map = getattr(config, "auto_map", {})
    autos = [auto for auto, path in auto_map.items() if str(path).split(".")[-1] in names]
    return any(suffix in name for name in (*names, *autos))


def no_head(kind: str) -> InputError:
    return InputError(
        f"it has no {kind} head, so `epochs: 0` would score random weights. "
        "Train it, or name a model that is already fine-tuned."
    )


def load_pretrained(auto_class: Any, folder: Path, **options: Any) -> PreTrainedModel:
    """Load a model in float32. A head for another task, or of another size, is replaced by a new one.

    Args:
        auto_class: The Transformers class with the head, such as `AutoModelForTokenClassification`.
        folder: The model's folder. If it has no weights, the model is initialised at random.
        options: Keywords for `from_pretrained`, such as `num_labels`.

    Returns:
        The model. Its `random_weights` names the weights that the folder lacked.
    """
    common = {"dtype": options.pop("dtype", torch.float32), "trust_remote_code": is_trusted(folder)}
    if has_weights(folder):
        model, loading_info = auto_class.from_pretrained(
            folder, ignore_mismatched_sizes=True, output_loading_info=True, **common, **options
        )
        require_body_weights(model, loading_info)
        model.random_weights = random_weights(loading_info)
    else:
        model = auto_class.from_config(config_of(folder), **common)
    text_config = model.config.get_text_config()
    text_config.use_cache = False
    if getattr(text_config, "pad_token_id", None) is None:
        text_config.pad_token_id = load_tokenizer(folder).pad_token_id
    return cast(PreTrainedModel, model)


def check_weights(auto_class: Any, folder: Path, untrained: bool, **options: Any) -> None:
    """Raise an `InputError` if the folder lacks weights that training would not replace."""
    if not has_weights(folder):
        return
    try:
        # Weights that keep their dtype stay in their memory-mapped files.
        model: Any = load_pretrained(auto_class, folder, dtype="auto", **options)
    except InputError:
        raise
    except Exception as error:  # Transformers and safetensors raise every kind of error.
        raise InputError(f"its weights do not load ({first_line(error)}). Copy or save it again.") from error
    if untrained and model.random_weights:
        raise InputError(
            f"it lacks the weights {listed(sorted(model.random_weights), most=3)}, so `epochs: 0` would "
            "score random ones. Train it, or save the fine-tuned model again with its head."
        )


def output_layer(model: PreTrainedModel) -> tuple[str, torch.nn.Linear]:
    """Return the name of the layer that gives a classifier's logits, and that layer."""
    inside_base = set(model.base_model.modules())
    layers = [(name, module) for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    return [(name, layer) for name, layer in layers if layer not in inside_base][-1]


def replace_output_layer(model: PreTrainedModel, names: Sequence[str], rows: list[int] | None) -> None:
    """Give the model an output for each name. They are these rows of its old layer, or else new."""
    name, old = output_layer(model)
    has_bias, width = old.bias is not None, len(names)
    new = torch.nn.Linear(old.in_features, width, bias=has_bias)
    with torch.no_grad():
        if rows is None:
            new.weight.normal_(std=0.02)
            bias = torch.zeros(width)
        else:
            new.weight.copy_(old.weight[rows])
            # Classes that share a row share its probability.
            bias = -torch.tensor([math.log(rows.count(row)) for row in rows])
            bias += old.bias[rows] if has_bias else 0
        if has_bias:
            new.bias.copy_(bias)
    model.set_submodule(name, new)
    model.num_labels = width  # type: ignore[assignment]
    model.config.id2label = dict(enumerate(names))
    model.config.label2id = {name: index for index, name in enumerate(names)}


def masked_loss(
    logits_BC: torch.Tensor, labels_B: torch.Tensor, smoothing: float, soft_BC: torch.Tensor | None = None
) -> torch.Tensor:
    """Return the cross-entropy over a row's options. Logits of -inf are no options, and get no smoothing.

    Where a row of `soft_BC` is not all zeros, it takes the place of the label.
    """
    log_p_BC = logits_BC.log_softmax(dim=-1)
    is_option_BC = ~logits_BC.isneginf()
    mean_log_p_B = log_p_BC.where(is_option_BC, 0).sum(dim=-1) / is_option_BC.sum(dim=-1)
    log_p_right_B = log_p_BC.gather(-1, labels_B[:, None])[:, 0]
    if soft_BC is not None:
        expected_B = (soft_BC * log_p_BC.where(is_option_BC, 0)).sum(dim=-1)
        log_p_right_B = expected_B.where(soft_BC.any(dim=-1), log_p_right_B)
    return -(1 - smoothing) * log_p_right_B - smoothing * mean_log_p_B


def entropy(logits: torch.Tensor) -> torch.Tensor:
    """Return the entropy along the last axis. IRM's slope of a cross-entropy is that loss minus this."""
    log_p = logits.log_softmax(dim=-1)
    return -(log_p.exp() * log_p.where(~logits.isneginf(), 0)).sum(dim=-1)
