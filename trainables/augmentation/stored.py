"""A trial's augmented training examples, on their way from the driver to its worker.

They go through storage because Tune pins whatever a trial's config refers to until the sweep ends, and
these differ from trial to trial.
"""

import json
from collections.abc import Mapping

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.examples import Examples
from shiftsweep.trainables.job import trial_folder

AUGMENTED = "augmented.safetensors"


def store_augmented(storage: Storage, number: int, by_source: Mapping[str, Examples]) -> None:
    arrays = {
        f"{at}/{name}": np.ascontiguousarray(value)
        for at, examples in enumerate(by_source.values())
        for name, value in vars(examples).items()
        if isinstance(value, np.ndarray)
    }
    copies = {source: examples.copies for source, examples in by_source.items()}
    with storage.committing(trial_folder(number, AUGMENTED)) as path:
        save_file(arrays, path, metadata={"copies": json.dumps(copies)})


def stored_augmented(storage: Storage, number: int) -> dict[str, Examples]:
    with storage.fetched(trial_folder(number, AUGMENTED)) as path, safe_open(path, "np") as file:
        names = [key.split("/") for key in file.offset_keys()]
        return {
            source: Examples(
                **{name: file.get_tensor(f"{own}/{name}") for own, name in names if int(own) == at},
                copies=copies,
            )
            for at, (source, copies) in enumerate(json.loads(file.metadata()["copies"]).items())
        }
