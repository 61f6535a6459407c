"""Whole sweeps on a CPU, process against process, beside both peers. Usage: speed.py [SWEEP_FILE...]

The language model's losses do not compare: for GPT-2, the Trainer divides by one more token a text.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from measuring import measured, shiftsweep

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


def compare(file, folder):
    workload = workload_of(file)
    (folder / "workload.json").write_text(json.dumps(workload))
    os.environ["SHIFTSWEEP_CACHE"] = str(folder / "cache")  # empty, as in a first sweep
    ours = measured(*shiftsweep("run", file, "--dir", folder / "sweep", "--json"))
    results = json.loads(ours.output)
    metric, pick = ("accuracy", max) if workload["task"] == "classification" else ("loss", min)
    scores = [
        [
            value
            for name, value in trial["metrics"].items()
            if name.endswith(f"/{metric}") and "validation" in name
        ]
        for trial in results["trials"]
    ]
    outside = 1 - (results["time"]["training"] + results["time"]["evaluation"]) / ours.seconds
    print(
        f"{file.name}: {ours.seconds:.0f} s, best {metric} {pick(sum(own) / len(own) for own in scores):.3f}"
    )
    print(
        f"  {outside:.0%} outside the steps;", {part: round(own, 1) for part, own in results["time"].items()}
    )
    for kind in ("tuned", "default"):
        peer = measured(sys.executable, HERE / "peer.py", kind, folder)
        best = float((folder / f"{kind}.txt").read_text())
        print(
            f"  {kind} peer: {peer.seconds:.0f} s, {best:.3f}; {peer.seconds / ours.seconds:.1f} times ours",
            flush=True,
        )


if __name__ == "__main__":
    for sweep_file in map(Path, sys.argv[1:] or sorted(HERE.glob("speed*.yaml"), reverse=True)):
        with tempfile.TemporaryDirectory() as scratch:
            compare(sweep_file, Path(scratch))
