"""Passing a trial's augmented training examples from the driver to its worker.

They go through storage because they differ from trial to trial, and Ray Tune keeps whatever a trial's config
refers to in memory until the sweep ends.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import trial_folder
from shiftsweep.trainables.examples import Examples

AUGMENTED = "augmented.safetensors"

_ARRAYS = ("row_ids", "targets", "lengths", "ends", "tokens", "segments", "weights")
_FIELDS = ("fields", "token_fields")


def store_augmented(storage: Storage, number: int, by_source: Mapping[str, Examples]) -> None:
    arrays: dict[str, Any] = {}
    for index, examples in enumerate(by_source.values()):
        arrays |= {f"{index}/{name}": getattr(examples, name) for name in _ARRAYS}
        for kind in _FIELDS:
            arrays |= {f"{index}/{kind}/{name}": array for name, array in getattr(examples, kind).items()}
    arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items() if array is not None}
    copies = {source: examples.copies for source, examples in by_source.items()}
    with storage.committing(trial_folder(number, AUGMENTED)) as path:
        save_file(arrays, path, metadata={"copies": json.dumps(copies)})


def stored_augmented(storage: Storage, number: int) -> dict[str, Examples]:
    with storage.fetched(trial_folder(number, AUGMENTED)) as path, safe_open(path, "np") as file:
        copies = json.loads(file.metadata()["copies"])
        arguments: list[dict[str, Any]] = [{"copies": count} for count in copies.values()]
        for key in file.offset_keys():
            index, name, *field = key.split("/", 2)
            if field:
                arguments[int(index)].setdefault(name, {})[field[0]] = file.get_tensor(key)
            else:
                arguments[int(index)][name] = file.get_tensor(key)
    return {source: Examples(**keywords) for source, keywords in zip(copies, arguments, strict=True)}
