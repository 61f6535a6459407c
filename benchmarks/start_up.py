"""The time from a launch to its first training step, beside a bare script that loads the same model."""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from measuring import ROUNDS, cpu_name, measured, shiftsweep

from shiftsweep.sweeps.store.sweep import Sweep

BARE = """
import time, torch, transformers
transformers.AutoModelForSequenceClassification.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
print(time.time())
"""
# Trials this short report the loss of their very first step.
SHORT = ["--set", "params.epochs=0.05", "--set", "search.trials=2"]


def bare_seconds():
    began = time.time()
    return float(measured(sys.executable, "-c", BARE).output) - began


def launch_seconds(executor):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SHIFTSWEEP_CACHE"] = f"{scratch}/cache"
        file, folder, began = Path(__file__).with_name("speed.yaml"), Path(scratch, "sweep"), time.time()
        measured(*shiftsweep("run", file, "--dir", folder, "--executor", executor, *SHORT))
        trials = Sweep.open(folder).ledger.records.values()
        return min(trial.history[0]["time"] for trial in trials) / 1000 - began


if __name__ == "__main__":
    rounds = [(bare_seconds(), launch_seconds("ray"), launch_seconds("in-process")) for _ in range(ROUNDS)]
    bare, on_ray, in_process = map(median, zip(*rounds, strict=True))
    print(f"{cpu_name()}: the bare script takes {bare:.1f} s")
    print(f"  on Ray: {on_ray:.1f} s, {on_ray / bare:.1f} times")
    print(f"  in the process: {in_process:.1f} s, {in_process / bare:.1f} times")
