"""The workers of a private Ray."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, sys, ray
from pathlib import Path
from ray import tune
from shiftsweep.infra.private_ray import PrivateRay
from shiftsweep.infra.ray_cluster import connected, scratch_folder
from shiftsweep.sweeps.execution.tuning import using_idle_workers

def trial(_config):
    tune.report({"niceness": os.nice(0), "is_preloaded": "this" in sys.modules, "pid": os.getpid()})

private = PrivateRay(preload="this")
with scratch_folder(Path.cwd()) as scratch, connected(None, scratch, private), using_idle_workers():
    import psutil
    idle = [child.pid for child in psutil.Process().children(recursive=True) if "IDLE" in child.name()]
    (result,) = tune.Tuner(trial, run_config=tune.RunConfig(storage_path=str(scratch), verbose=0)).fit()
    found = result.metrics
    print("found", found["niceness"] - os.nice(0), found["is_preloaded"], idle == [found["pid"]])
"""


@pytest.mark.slow
def test_a_trial_gets_the_worker_that_has_preloaded_and_the_drivers_priority(tmp_path, monkeypatch):
    folder = tmp_path / "a new folder whose path is too long for a socket"
    monkeypatch.setenv("RAY_TMPDIR", str(folder))
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert "found 0 True True" in done.stdout, done.stdout + done.stderr
    assert not list(folder.iterdir())
