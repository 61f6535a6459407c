"""Runs a grid, and writes its trials to search.csv for search.py. Usage: search_table.py SWEEP_FILE DIR"""

import json
import sys
from pathlib import Path

import pandas as pd
from measuring import measured, shiftsweep

from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_file
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.config import RUNGS

TABLE = Path(__file__).with_name("search.csv")
SETTINGS = ["learning_rate", "batch_size", "warmup", "schedule"]


def main(file, folder):
    plan = plan_sweep(from_file(Path(file), None, {}, None), None)
    # With a pruner, trials are validated at every rung. Those that `first` lists are never stopped.
    points = [{name: point[name] for name in plan.space.searched} for point in plan.space.grid()]
    flags = ["--set", "search.pruner=asha", "--set", f"search.first={json.dumps(points)}"]
    measured(*shiftsweep("run", file, "--dir", folder, *flags))
    rows = []
    for record in Sweep.open(Path(folder)).ledger.records.values():
        params, scores = record.params, [point["metrics"].get("objective") for point in record.history]
        sizes = {
            split: sum(plan.corpus.sizes(split)[source] for source in params["sources"])
            for split in ("train", "validation")
        }
        rows.append(
            {
                "sources": "+".join(params["sources"]),
                "model": params["model"],
                "lora_rank": params["lora.rank"],
                # This is a share of a trial's training, since a forward pass is a third of a step.
                "validation_cost": round(sizes["validation"] / 3 / (sizes["train"] * params["epochs"]), 4),
                **{name: params[name] for name in SETTINGS},
                # A trial that diverged has no later scores.
                **dict(zip(map(str, (*RUNGS, 100)), (round(own, 4) for own in scores if own), strict=False)),
            }
        )
    new, old = pd.DataFrame(rows), pd.read_csv(TABLE)
    pd.concat([old[~old.sources.isin(new.sources)], new]).to_csv(TABLE, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
