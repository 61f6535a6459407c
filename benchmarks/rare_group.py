"""JTT and DFR on a planted rare group, beside class balancing alone. Usage: rare_group.py DIR

The sources are two domains of reviews. Of the first, 95% are positive, and of the second half. So the class
goes with the topic, and the first domain's negative reviews are a rare group. The test files are balanced.
"""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from measuring import shiftsweep
from scipy import stats

from shiftsweep import status

DATA = Path(__file__).with_name("data") / "amazon"
# Each domain has its numbers of negative and positive training rows. Validation has 50 more of each class.
ROWS = {"toys": (17, 330), "apparel": (330, 330)}
VALIDATION_ROWS = 50
SEEDS = 5
SWEEP = {
    "model": "google/bert_uncased_L-2_H-128_A-2",
    "labels": ["negative", "positive"],
    "params": {
        "method": {"choice": ["erm", "jtt", "dfr"]},
        "class_weights": "balanced",
        "learning_rate": {"choice": [3e-4, 6e-4]},
        "epochs": 4,
        "max_length": 96,
        "dfr": {"epochs": 4},
        "seed": {"int": [0, SEEDS - 1]},
    },
    "search": {"sampler": "grid", "objective": "worst_class_recall", "select_on": "worst_source"},
    "keep": 0,
}


def write_domain(folder, domain):
    rows = pd.read_csv(DATA / domain / "train.csv.gz")
    by_class = [rows[rows.label == label] for label in (0, 1)]
    train = [of_class.head(count) for of_class, count in zip(by_class, ROWS[domain], strict=True)]
    validation = [of_class.tail(VALIDATION_ROWS) for of_class in by_class]
    splits = {"test": str(DATA.resolve() / domain / "test.csv.gz")}
    for split, parts in {"train": train, "validation": validation}.items():
        splits[split] = f"{domain}-{split}.csv"
        pd.concat(parts).to_csv(folder / splits[split], index=False)
    return splits


def main(folder, *flags):
    folder.mkdir(parents=True, exist_ok=True)
    domains = {domain: write_domain(folder, domain) for domain in ROWS}
    (folder / "rare-group.yaml").write_text(json.dumps(SWEEP | {"domains": domains}, indent=2))
    subprocess.run(shiftsweep("run", folder / "rare-group.yaml", *flags), check=True)

    trials = status(folder / "runs/rare-group").trials.sort_values("rank")
    trials["worst group"] = 100 * trials.filter(regex="test/.*/worst_class_recall").min(axis=1)
    trials["mean"] = 100 * trials.filter(regex="test/.*/accuracy").mean(axis=1)
    # Validation chooses each method's learning rate.
    best = {method: runs.head(SEEDS).sort_values("seed") for method, runs in trials.groupby("method")}
    for method, runs in best.items():
        line = f"{method}: worst group {runs['worst group'].mean():.1f}, mean {runs['mean'].mean():.1f}"
        if method != "erm":
            gain = stats.ttest_rel(runs["worst group"], best["erm"]["worst group"]).confidence_interval()
            line += f"; its gain on the worst group is {gain.low:+.1f} to {gain.high:+.1f}"
        print(line)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
