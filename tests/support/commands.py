"""The installed command, as a process."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("shiftsweep"))
PATIENCE_SECONDS = 400


def shiftsweep(*arguments, expect=0, prefix=(), **options):
    done = subprocess.run(
        [*prefix, COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        **options,
    )
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def as_json(*arguments, **options):
    return json.loads(shiftsweep(*arguments, "--json", **options).stdout)


def start(*arguments, **variables):
    return subprocess.Popen(
        [COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | variables,
        start_new_session=True,
    )


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def mlflow_runs(results):
    """The client, the parent run, and the children in the order of their trials."""
    from mlflow import MlflowClient

    client = MlflowClient(results["tracking_uri"])
    runs = client.search_runs([results["experiment_id"]])
    runs = [run for run in runs if not run.data.tags["shiftsweep.run"].startswith("confirm")]
    (parent,) = (run for run in runs if "trial" not in run.data.tags)
    children = sorted((run for run in runs if run is not parent), key=lambda run: int(run.data.tags["trial"]))
    return client, parent, children
