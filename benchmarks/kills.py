"""A driver killed at seeded random moments, against an undisturbed one. Usage: kills.py [KILLS]

Half the launches are killed while they start, and half a random time after their first checkpoint.
A sweep that ends is compared, and another begins.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import psutil
from measuring import measured, shiftsweep
from mlflow import MlflowClient

SWEEP = """
task: language_model
model: {layers: 1, width: 32, vocabulary: 400}
domains: {yelp: {train: {path: %s, limit: 400}}}
params: {seed: {int: [0, 11]}, method: topic_cvar, epochs: 1, max_length: 32}
search: {sampler: grid}
resources: {checkpoint_seconds: 0, parallel: 1}
"""


def outcome(results):
    client = MlflowClient(results["tracking_uri"])
    runs = sorted(client.search_runs([results["experiment_id"]]), key=lambda run: run.info.run_name)
    curves = [client.get_metric_history(run.info.run_id, "train/loss") for run in runs]
    return (
        [(trial["state"], trial["params"], trial["metrics"]) for trial in results["trials"]],
        [run.info.status for run in runs],
        [sorted((point.step, point.value) for point in curve) for curve in curves],
    )


def has_written(folder, since):
    with suppress(FileNotFoundError):
        return any(file.stat().st_mtime > since for file in folder.glob("trials/*/checkpoints/*"))


def was_killed(command, seconds, is_under_way, orphans):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as driver:
        while driver.poll() is None and not is_under_way():
            time.sleep(0.1)
        with suppress(subprocess.TimeoutExpired):
            assert driver.wait(seconds) == 0
            return False
        # The last launch's workers have had their chance to disturb this one.
        for process in orphans:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        orphans[:] = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
        return True


def main(kills=100):
    chance, orphans, left = random.Random(0), [], int(kills)
    with tempfile.TemporaryDirectory() as scratch:
        text = Path(__file__).with_name("data").resolve() / "lm/yelp/train.txt"
        (file := Path(scratch, "sweep.yaml")).write_text(SWEEP % json.dumps(str(text)))
        calm = json.loads(measured(*shiftsweep("run", file, "--json")).output)
        expected, began = outcome(calm), time.monotonic()
        starting, working = calm["time"]["start"], sum(calm["time"].values()) - calm["time"]["start"]
        for sweeps in count(1):
            folder = Path(scratch, str(sweeps))
            command = shiftsweep("run", file, "--dir", folder, "--json")
            while left:
                span, is_under_way = chance.choice(
                    [(starting, lambda: True), (working / 6, partial(has_written, folder, time.time()))]
                )
                if not was_killed(command, chance.uniform(0, span), is_under_way, orphans):
                    break
                left -= 1
            assert outcome(json.loads(measured(*command).output)) == expected
            print(
                f"sweep {sweeps} is equal, with {left} kills left, at {time.monotonic() - began:.0f} s",
                flush=True,
            )
            if not left:
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
