"""One trial of a plan, run here."""

from itertools import count

import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.trainables.examples import with_training
from shiftsweep.trainables.methods import METHODS
from shiftsweep.trainables.trial import run_trial
from shiftsweep.trainables.worker import Worker

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]

# These work for every task, on the sources alone. The methods with stages have tests of their own.
ONE_STAGE_METHODS = {
    name: method for name, method in METHODS.items() if len(method.stages(method.settings_class())) == 1
}

_numbers = count()


class Trial:
    def __init__(self, project, params=None, **keys):
        torch.set_num_threads(1)
        plan = project.plan(params, **keys)
        point = next(plan.space.grid())
        self.job = self.job_of(project, plan, point)
        storage = self.job.storage
        self.splits = with_training(plan.splits(point), plan.augmented(point))
        self.folder = project.root / storage.root / "trials" / "0"

    @staticmethod
    def job_of(project, plan, point):
        return plan.trial_config(0, point, Storage(str(project.root / f"storage-{next(_numbers)}")).claim())

    def reports(self, worker=None):
        return run_trial(self.job, self.splits, worker or Worker(torch.device("cpu")))

    def run(self, worker=None):
        *_, last = self.reports(worker)
        return last

    def metrics(self):
        return self.run().history[-1]["metrics"]

    def weights(self):
        return load_file(self.folder / "model" / "model.safetensors")

    def predictions(self, name):
        return pq.read_table(self.folder / "predictions" / f"{name}.parquet").to_pandas()


LONG = (pytest.mark.slow, pytest.mark.long)


def tasks_with_quick(*quick):
    """Every task, of which `make test` and CI run only these."""
    return [pytest.param(task, marks=() if task in quick else LONG) for task in TASKS]


# This is for the tests in which every method meets every task.
TASKS_MOSTLY_SLOW = tasks_with_quick("classification")
CALIBRATED = ("classification", "multiple_choice", "extractive_qa")
