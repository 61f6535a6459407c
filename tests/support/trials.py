"""One trial of a plan, run here."""

from itertools import count

import pyarrow.parquet as pq
import torch
from safetensors.torch import load_file

from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.augmentation.stored import store_augmented, stored_augmented
from shiftsweep.trainables.examples import with_training
from shiftsweep.trainables.trial import run_trial

_numbers = count()


class Trial:
    def __init__(self, project, params=None, **keys):
        torch.set_num_threads(1)
        plan = project.plan(params, **keys)
        point = next(plan.space.grid())
        storage = Storage(str(project.root / f"storage-{next(_numbers)}")).claim()
        self.job = plan.job(0, point, storage)
        store_augmented(storage, 0, plan.augmented(point))
        self.splits = with_training(plan.splits(point), stored_augmented(storage, 0))
        self.folder = project.root / storage.root / "trials" / "0"

    def reports(self):
        return run_trial(self.job, self.splits, torch.device("cpu"))

    def run(self):
        *_, last = self.reports()
        return last

    def metrics(self):
        return self.run().history[-1]["metrics"]

    def weights(self):
        return load_file(self.folder / "model" / "model.safetensors")

    def predictions(self, name):
        return pq.read_table(self.folder / "predictions" / f"{name}.parquet").to_pandas()
