"""The recipe `adaptation` on pairs of Amazon review domains, with BERT-tiny.

Usage: adaptation.py DIR VARIANT [SOURCE-TARGET ...]

It runs and confirms a sweep for each pair, by default the 12 standard ones, and goes on where it stopped.
`adaptation_tables.py DIR` then prints the figures.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations
from pathlib import Path

import pandas as pd
from measuring import shiftsweep
from ruamel.yaml import YAML

from shiftsweep.sweeps.recipes import FOLDER

DATA = Path(__file__).with_name("data") / "amazon"
PAIRS = ["-".join(pair) for pair in permutations(["books", "dvd", "electronics", "kitchen"], 2)]
SEEDS = 2
SKEW = 0.8
# The model and its learning rates replace the recipe's. The rates are the best on the development domains.
MODEL, RATES = "google/bert_uncased_L-2_H-128_A-2", [3e-4, 6e-4]
# Each variant has what it adds to the recipe's group for self-training.
VARIANTS = {
    "recipe": {},
    "negative": {},
    "pretrain": {"pretrain": {"epochs": 8, "learning_rate": 1e-3}},
    "distil": {
        "self_training.teacher_model": "sentence-transformers/paraphrase-MiniLM-L3-v2",
        "self_training.teacher_learning_rate": 1.5e-4,
        "self_training.teacher_epochs": 2,
        "self_training.teachers": 1,
    },
}


def mostly_negative(rows):
    negative = rows[rows.label == 0]
    positive = rows[rows.label == 1].head(round(len(negative) * (1 - SKEW) / SKEW))
    return pd.concat([negative, positive]).sort_index()


def write_target(folder, target, variant):
    """Write the target's files. Nothing trains on its `train` file, so those rows can be tested on too."""
    train, test, unlabelled = (
        pd.read_csv(DATA / target / f"{split}.csv.gz") for split in ("train", "test", "unlabelled")
    )
    if variant == "negative":  # Only labelled rows can be skewed to a known share.
        unlabelled, test = mostly_negative(train)[["text"]], mostly_negative(test)
    else:
        test = pd.concat([test, train])
    unlabelled.to_csv(folder / "unlabelled.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)


def write_sweep(folder, source, target, variant):
    yaml = YAML(typ="safe")
    sweep = yaml.load(FOLDER / "adaptation.yaml")
    sweep |= {"model": MODEL, "resources": {"cpus": 1}, "keep": 0}
    sweep["domains"] = {
        source: {"train": str(DATA.resolve() / source / "train.csv.gz")},
        target: {"unlabelled": "unlabelled.csv", "test": "test.csv"},
    }
    sweep["params"]["learning_rate"] = {"choice": RATES}
    sweep["params"]["choice"][1] |= VARIANTS[variant]
    yaml.dump(sweep, folder / "adaptation.yaml")


def run_pair(root, variant, pair):
    source, target = pair.split("-")
    folder = root / variant / pair
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / "done").exists():
        return
    write_target(folder, target, variant)
    write_sweep(folder, source, target, variant)
    commands = [
        ("run", folder / "adaptation.yaml"),
        ("confirm", folder / "runs/adaptation", f"--seeds={SEEDS}"),
    ]
    with (folder / "log.txt").open("a") as log:
        for command in commands:
            subprocess.run(shiftsweep(*command, "--executor=in-process"), stdout=log, stderr=log, check=True)
    (folder / "done").touch()
    print(f"{variant} {pair} is done", flush=True)


def main(root, variant, *pairs):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(run_pair, Path(root).resolve(), variant), pairs or PAIRS))


if __name__ == "__main__":
    main(*sys.argv[1:])
