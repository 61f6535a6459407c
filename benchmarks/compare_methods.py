"""Each method's best QA trial on the test domains, and their difference. Usage: compare_methods.py DIR

The interval resamples passages within each domain. It leaves out the luck of the seed, which the spread
over each method's trials shows.
"""

import sys
from pathlib import Path

import numpy as np

from shiftsweep import sweeps
from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.analysis.metrics.rows import Resamples
from shiftsweep.analysis.predictions import load_predictions


def main(folder):
    trials = sweeps.status(folder).trials.query("state == 'complete'").sort_values("rank")
    trials["test"] = trials.filter(regex=r"^test/.*/f1$").mean(axis=1)
    print(trials.groupby("method")[["objective", "test"]].agg(["count", "mean", "std"]).round(1))
    plain, rival = (trials[trials.method == method].iloc[0] for method in ("erm", "adversarial"))
    differences = {}
    for file in sorted(Path(plain.predictions, "test").iterdir()):
        ours, theirs = (
            load_predictions(Path(trial.predictions, "test", file.name)) for trial in (plain, rival)
        )
        rows = Resamples(np.unique(ours["passage"], return_inverse=True)[1], seed=len(differences))
        differences[file.stem] = METRICS["f1"].compute(theirs, rows) - METRICS["f1"].compute(ours, rows)
    differences["mean"] = np.mean(list(differences.values()), axis=0)
    print(f"erm: trial {plain.name}, adversarial: trial {rival.name}")
    for domain, resampled in differences.items():
        before, after = (
            trial["test" if domain == "mean" else f"test/{domain}/f1"] for trial in (plain, rival)
        )
        low, high = np.percentile(resampled, [2.5, 97.5])
        print(f"{domain}: {before:.1f}, {after:.1f}, {after - before:+.1f} ({low:+.1f} to {high:+.1f})")


if __name__ == "__main__":
    main(sys.argv[1])
