"""The results of stages that several trials would train alike, so that a sweep trains each only once."""

import inspect
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from shiftsweep.infra import fingerprints
from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import SHARED_STAGES, Fit, TrialConfig
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.running.runner import add_prefix
from shiftsweep.trainables.stages import Pretraining, Stage, stage_data

log = logging.getLogger(__name__)


class StageResult(NamedTuple):
    tensors: dict[str, torch.Tensor]  # These are its outputs, and any weights that later stages start from.
    steps: int
    curve: list[tuple[int, dict[str, float]]]  # It has the training metrics at some of those steps.


def stage_key(
    config: TrialConfig, fit: Fit, stages: Sequence[Stage], index: int, splits: Splits
) -> str | None:
    """Return a digest of all that decides a stage's result, or None if the stage is not shared."""
    if index == len(stages) - 1 or not all(stage.shared for stage in stages[: index + 1]):
        return None
    pairs = pairwise(stages[: index + 2])
    return fingerprints.of_value([_describe(config, fit, *pair, splits) for pair in pairs])


def _describe(config: TrialConfig, fit: Fit, stage: Stage, next_stage: Stage, splits: Splits) -> object:
    own = stage.configure(config)
    data = stage_data(config.task, own.settings, stage.reading(fit), splits, {})
    description: dict[str, object] = {
        "stage": [stage.name, stage.masking],
        "model": [own.model.root, asdict(own.lora)],
        # `sources` and `mixture` count through the examples and shares. `class_shares` applies later.
        "settings": asdict(own.settings) | dict.fromkeys(("sources", "mixture", "class_shares")),
    }
    if isinstance(stage, Pretraining):
        read = stage.training_data(fit, data)[1]
    else:
        read = {**data.train, **add_prefix("unlabelled/", data.unlabelled)}
        description |= {
            "shares": fit.shares,
            "passes on its weights": next_stage.start_from == "previous" and next_stage.model == stage.model,
            "method's code": fingerprints.of_files([Path(inspect.getfile(config.method))]),
            "method's settings": None if stage.plain_loss else repr(config.method_settings),
        }
    digests = [
        (name, fingerprints.of_arrays(rows.tokens, rows.ends, rows.targets)) for name, rows in read.items()
    ]
    return description | {"examples": digests}


def load_result(storage: Storage, key: str) -> StageResult | None:
    name = _file_name(key)
    if not storage.has(name):
        return None
    try:
        with storage.fetch(name) as path, safe_open(path, "pt") as file:
            tensors = {entry: file.get_tensor(entry).clone() for entry in file.offset_keys()}
            return StageResult(tensors, *json.loads(file.metadata()["training"]))
    except SafetensorError as error:
        log.warning("Training a stage again, as %s is damaged: %s", name, error)
        return None


def store_result(storage: Storage, key: str, result: StageResult) -> None:
    with storage.commit(_file_name(key)) as path:
        save_file(result.tensors, path, metadata={"training": json.dumps([result.steps, result.curve])})


def _file_name(key: str) -> str:
    return f"{SHARED_STAGES}/{key}.safetensors"
