"""Loading a classifier whose outputs are the sweep's classes, in the sweep's order."""

import math
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, PreTrainedModel

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import fold
from shiftsweep.trainables.tasks import pretrained
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.pretrained import load_pretrained


def class_names(folder: Path) -> list[str] | None:
    """Return the class names of the model's head, or None if it has no classification head."""
    if not pretrained.has_head(folder, "ForSequenceClassification"):
        return None
    config: Any = pretrained.config_of(folder)
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def matching_rows(names: list[str] | None, classes: Classes) -> list[int] | None:
    """Return the row of the model's head that scores each class, or None if some class has no row."""
    if names is None:
        return None
    if is_unnamed(names):
        return list(range(len(names))) if len(names) == len(classes.names) else None
    row_of = {fold(name): row for row, name in enumerate(names)}
    for merge in classes.merges.values():
        for name, parts in merge.items():
            if fold(name) in row_of:
                row_of = {fold(part): row_of[fold(name)] for part in parts} | row_of
    if all(fold(name) in row_of for name in classes.names):
        return [row_of[fold(name)] for name in classes.names]
    return None


def is_unnamed(names: list[str]) -> bool:
    return names == [f"LABEL_{index}" for index in range(len(names))]


def head_notices(folder: Path, classes: Classes, untrained: bool) -> list[str]:
    names = class_names(folder)
    rows = matching_rows(names, classes)
    if names is None:
        if untrained:
            raise pretrained.no_head("classification")
        return []
    if rows is None:
        mismatch = f"its head's classes ({listed(names)}) are not those of `labels` ({listed(classes.names)})"
        if untrained:
            raise InputError(
                f"{mismatch}, and `epochs: 0` needs that head. "
                "Use its names in `labels`, and `label_map` or `merge` for files that differ."
            )
        return [f"{mismatch}, so a new head is trained."]
    if is_unnamed(names):
        return [f"its head does not name its classes, so they are taken to be {listed(classes.names)}."]
    unused = [name for row, name in enumerate(names) if row not in rows]
    return [f"its head's outputs for {listed(unused)} are not used."] if unused else []


def load_classifier(folder: Path, classes: Classes, rows: list[int] | None) -> PreTrainedModel:
    """Load the model with a new output layer, which keeps the `matching_rows` of its old one."""
    model = load_pretrained(AutoModelForSequenceClassification, folder)
    _replace_output_layer(model, rows, len(classes.names))
    model.num_labels = len(classes.names)  # type: ignore[assignment]
    model.config.id2label = dict(enumerate(classes.names))
    model.config.label2id = {name: index for index, name in enumerate(classes.names)}
    model.config.problem_type = "single_label_classification"
    return model


def _replace_output_layer(model: PreTrainedModel, rows: list[int] | None, width: int) -> None:
    inside_base = set(model.base_model.modules())
    layers = [(name, module) for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    name, old = [(name, layer) for name, layer in layers if layer not in inside_base][-1]
    has_bias = old.bias is not None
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
