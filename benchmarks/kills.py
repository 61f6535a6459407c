"""A driver killed at seeded random moments, against an undisturbed one. Usage: kills.py [KILLS]

Half the launches are killed while they start, and half a random time after their first checkpoint. A third
run on Ray, and the others in the driver's process. A sweep that ends is compared, and the next kind begins.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import psutil
from measuring import measured, shiftsweep
from mlflow import MlflowClient

from shiftsweep.trainables.testing.data import reviews
from shiftsweep.trainables.testing.tiny import save_tiny_model

PARAMS = {"seed": {"int": [0, 7]}, "learning_rate": 0.01, "batch_size": 8, "epochs": 2, "precision": "fp32"}
STOPPING = {"epochs": 12, "early_stopping": {"patience": 2, "every": 0.5}}
KINDS = {
    "topic_cvar": {"method": "topic_cvar", "epochs": 4},
    "early_stopping": STOPPING,
    "self_training": {"method": "self_training", "self_training": {"teachers": 2}, "pretrain": {"epochs": 1}},
    "jtt_and_dfr": {"method": {"choice": ["jtt", "dfr"]}, "seed": {"int": [0, 3]}, **STOPPING},
}


def write_sweeps(folder):
    save_tiny_model(folder / "model", "bert", masked_lm=True)
    for domain in ("films", "food", "hotels"):
        rows = [json.dumps({"text": text, "label": label}) for text, label in reviews(domain, 120, 0)]
        (folder / f"{domain}.jsonl").write_text("\n".join(rows))
    domains = {"films": {"data": "films.jsonl"}, "food": {"data": "food.jsonl"}}
    for kind, params in KINDS.items():
        keys = {
            "model": "model",
            "domains": domains | {"hotels": {"unlabelled": "hotels.jsonl"}},
            "params": PARAMS | params,
            "search": {"sampler": "grid"},
            "resources": {"checkpoint_seconds": 0, "parallel": 1, "cpus": 1},
        }
        (folder / f"{kind}.yaml").write_text(json.dumps(keys))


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


def main(kills=300):
    chance, orphans, done = random.Random(0), [], Counter()
    with tempfile.TemporaryDirectory() as scratch:
        write_sweeps(Path(scratch))
        undisturbed, began = {}, time.monotonic()
        for number, kind in enumerate(cycle(KINDS)):
            file, folder = Path(scratch, f"{kind}.yaml"), Path(scratch, str(number))
            if kind not in undisturbed:
                undisturbed[kind] = json.loads(measured(*shiftsweep("run", file, "--json")).output)
            seconds = undisturbed[kind]["time"]
            command = shiftsweep("run", file, "--dir", folder, "--json", "--executor")
            while done.total() < int(kills):
                executor = chance.choice(["ray", "in-process", "in-process"])
                moment = chance.choice(["starting", "training"])
                span, is_under_way = seconds["start"], lambda: True
                if moment == "training":
                    span = (sum(seconds.values()) - seconds["start"]) / 8
                    is_under_way = partial(has_written, folder, time.time())
                if not was_killed([*command, executor], chance.uniform(0, span), is_under_way, orphans):
                    break
                done[f"{executor}, {moment}"] += 1
            assert outcome(json.loads(measured(*command, "in-process").output)) == outcome(undisturbed[kind])
            print(f"{time.monotonic() - began:.0f} s: sweep {number + 1} ({kind}) is equal", done, flush=True)
            if done.total() == int(kills):
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
