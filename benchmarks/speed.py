"""Whole sweeps on a CPU, process against process, beside a peer. Each round has another seed.

The language model's losses do not compare: for GPT-2, the Trainer divides by one more token a text.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from measuring import ROUNDS, cpu_name, measured, shiftsweep

from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_file

HERE = Path(__file__).parent
TARGETS = {
    "classification": lambda example: {"labels": int(example.target)},
    "extractive_qa": lambda example: dict(
        zip(("start_positions", "end_positions"), example.target.tolist(), strict=True)
    ),
    "language_model": lambda example: {"labels": example.tokens.tolist()},
}


def workload_of(file):
    """The sweep's own examples and grid, for the peers."""
    plan = plan_sweep(from_file(file, None, {}, None), None)
    point = next(plan.space.grid())

    def row(example):
        segments = {} if example.segments is None else {"token_type_ids": example.segments.tolist()}
        return {"input_ids": example.tokens.tolist(), **segments, **TARGETS[plan.spec.task](example)}

    return {
        "task": plan.spec.task,
        "model": str(plan.models[point["model"]].folder),
        "grid": {name: plan.space.candidates(name) for name in ("learning_rate", "batch_size")},
        **{
            split: [row(each[at]) for each in by_domain.values() for at in range(len(each))]
            for split, by_domain in plan.splits(point).items()
        },
    }


def run_ours(file, task, seed, folder):
    """Return the seconds, the best trial's score, and the parts of the time."""
    os.environ["SHIFTSWEEP_CACHE"] = str(folder / "cache")  # empty, as in a first sweep
    flags = ["--json", "--set", f"params.seed={seed}"]
    run = measured(*shiftsweep("run", file, "--dir", folder / "sweep", *flags))
    results = json.loads(run.output)
    metric, pick = ("accuracy", max) if task == "classification" else ("loss", min)
    scores = []
    for trial in results["trials"]:
        names = [name for name in trial["metrics"] if re.fullmatch(f"validation/.*/{metric}", name)]
        scores.append(fmean(trial["metrics"][name] for name in names))
    return run.seconds, pick(scores), results["time"]


def run_peer(kind, workload, folder):
    (folder / "workload.json").write_text(json.dumps(workload))
    seconds = measured(sys.executable, HERE / "peer.py", kind, folder).seconds
    return seconds, float((folder / f"{kind}.txt").read_text())


def compare(file, peers):
    workload, runs = workload_of(file), defaultdict(list)
    for seed in range(ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            *ours, parts = run_ours(file, workload["task"], seed, Path(scratch))
            runs["shiftsweep"].append(ours)
            for kind in peers:
                runs[kind].append(run_peer(kind, workload | {"seed": seed}, Path(scratch)))
    print(f"{file.name}, on {cpu_name()}:", {part: round(seconds, 1) for part, seconds in parts.items()})
    ours = median(seconds for seconds, _ in runs["shiftsweep"])
    for name, own in runs.items():
        times, scores = zip(*own, strict=True)
        listed = ", ".join(f"{seconds:.0f} s for {score:.3f}" for seconds, score in own)
        ratio = median(times) / ours
        print(
            f"  {name}: {median(times):.0f} s, {ratio:.2f} times; {fmean(scores):.3f} ({listed})", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(HERE.glob("speed*.yaml"), reverse=True))
    parser.add_argument("--default-peer", action="store_true", help="Also time the peer that is not tuned.")
    arguments = parser.parse_args()
    for sweep_file in arguments.files:
        compare(sweep_file, ["tuned", "default"] if arguments.default_peer else ["tuned"])
