"""A worker's peak memory in its 5th trial and in its 50th, on a short form of the reference workload."""

import json
import tempfile
from pathlib import Path

from measuring import measured, shiftsweep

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

with tempfile.TemporaryDirectory() as folder:
    flags = [word for each in SETTINGS for word in ("--set", each)]
    run = measured(
        *shiftsweep("run", Path(__file__).with_name("speed.yaml"), "--dir", folder, "--json", *flags)
    )
    peaks = [trial["usage"]["peak_memory_gb"] for trial in json.loads(run.output)["trials"]]
    print(f"trial 5: {peaks[4]:.2f} GB; trial 50: {peaks[49]:.2f} GB; {peaks[49] / peaks[4]:.2f} times")
    print("all trials:", *(f"{peak:.2f}" for peak in peaks))
