"""A worker's peak memory in its 5th trial and in its 50th, on a short form of the reference workload."""

import json
import tempfile
from pathlib import Path
from statistics import median

from measuring import ROUNDS, cpu_name, measured, shiftsweep

SETTINGS = [
    "search={sampler: random, trials: 50, pruner: none}",
    "resources.parallel=1",
    "params.batch_size=16",
]
SETTINGS += [
    "params.epochs=0.1",
    "params.seed={int: [0, 1000]}",
    "params.method={choice: [erm, adversarial]}",
]
SETTINGS += [f"domains.{name}.validation.limit=10" for name in ("amazon_cr", "yelp", "imdb")]


def peaks():
    with tempfile.TemporaryDirectory() as folder:
        file, flags = Path(__file__).with_name("speed.yaml"), [f"--set={each}" for each in SETTINGS]
        run = measured(*shiftsweep("run", file, "--dir", folder, "--json", *flags))
    return [trial["usage"]["peak_memory_gb"] for trial in json.loads(run.output)["trials"]]


if __name__ == "__main__":
    rounds = [peaks() for _ in range(ROUNDS)]
    print(f"{cpu_name()}: trial 50 takes {median(own[49] / own[4] for own in rounds):.2f} times trial 5")
    for own in rounds:
        print(f"  {own[4]:.2f} GB, then {own[49]:.2f} GB; at most {max(own):.2f} GB")
