"""Class weights on reviews of which 5% are positive, in every split. Usage: imbalanced.py DIR

It writes the cut files and the sweep file to DIR, then runs and confirms the sweep.
"""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from measuring import shiftsweep

DATA = Path(__file__).with_name("data") / "sentiment"
POSITIVE_SHARE = 0.05
# Each split has its file, and the most negative rows to take from it.
DOMAINS = {
    "films": {"train": ("sst2/train.tsv", 950), "validation": ("sst2/dev.tsv", 380)},
    "electronics": {"train": ("amazon_cr/train.csv", 950), "validation": ("amazon_cr/test.csv", 380)},
    "restaurants": {"test": ("yelp/train.csv", 1900)},
}
SWEEP = {
    "model": "sentence-transformers/all-MiniLM-L6-v2",
    "labels": ["negative", "positive"],
    "params": {
        "class_weights": {"choice": ["none", "balanced"]},
        "learning_rate": {"choice": [3e-5, 1e-4, 3e-4]},
        "batch_size": 32,
        "epochs": 3,
        "max_length": 48,
        "early_stopping": {"patience": None},
    },
    "search": {"sampler": "grid", "objective": "balanced_accuracy"},
}


def cut(file, most_negative):
    rows = pd.read_csv(DATA / file, sep="\t" if file.endswith(".tsv") else ",").sample(frac=1, random_state=0)
    negative = rows[rows.label == 0].head(most_negative)
    positive = rows[rows.label == 1].head(round(len(negative) * POSITIVE_SHARE / (1 - POSITIVE_SHARE)))
    return pd.concat([negative, positive]).sort_index()


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    domains = {domain: {split: f"{domain}-{split}.csv" for split in DOMAINS[domain]} for domain in DOMAINS}
    for domain, splits in DOMAINS.items():
        for split, (file, most_negative) in splits.items():
            cut(file, most_negative).to_csv(folder / domains[domain][split], index=False)
    (folder / "imbalanced.yaml").write_text(json.dumps(SWEEP | {"domains": domains}, indent=2))
    subprocess.run(shiftsweep("run", folder / "imbalanced.yaml"), check=True)
    subprocess.run(shiftsweep("confirm", folder / "runs/imbalanced"), check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
