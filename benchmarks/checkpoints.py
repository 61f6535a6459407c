"""What checkpoints cost a trial of DistilBERT, at their default spacing."""

import tempfile
import time
from pathlib import Path

import torch

from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_file
from shiftsweep.trainables import checkpoints
from shiftsweep.trainables.trial import run_trial
from shiftsweep.trainables.worker import Worker

SETTINGS = {"model": "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "params.epochs": "0.6"}

costs, plan_next = [], checkpoints.Checkpoints._plan_next
checkpoints.Checkpoints._plan_next = lambda self, cost: (costs.append(cost), plan_next(self, cost))
torch.set_num_threads(1)
plan = plan_sweep(from_file(Path(__file__).with_name("speed.yaml"), None, SETTINGS, None), None)
point = next(plan.space.grid())
with tempfile.TemporaryDirectory() as folder:
    job, began = plan.trial_config(0, point, Storage(folder).claim()), time.monotonic()
    *_, report = run_trial(job, plan.splits(point), Worker(torch.device("cpu")))
    seconds = time.monotonic() - began
print(f"{len(costs) - 1} checkpoints in a trial of {seconds:.0f} s took {sum(costs) / seconds:.1%} of that")
print(f"training waited for {report.usage['saving_seconds'] / seconds:.1%}, with the final weights")
