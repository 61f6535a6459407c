"""The recipe `adaptation` on pairs of Amazon review domains, scaled down to BERT-tiny.

Usage: adaptation.py DIR VARIANT [SOURCE-TARGET ...]

It runs a sweep for each pair, by default the 12 standard ones, and goes on where it stopped.
`adaptation_tables.py DIR` then prints the figures. The variants are:

    recipe      the recipe, with its confirmation
    negative    the recipe's search, on a target of which 80% is negative
    parts       one trial of each other way to adapt, and of the teacher alone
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
# These replace the recipe's models and learning rates. They were chosen on the four other domains.
MODEL, RATES = "google/bert_uncased_L-2_H-128_A-2", [4e-4, 8e-4]
TEACHER, TEACHER_RATE = "sentence-transformers/paraphrase-MiniLM-L3-v2", 2e-4
PRETRAIN = {"epochs": 8, "learning_rate": 1e-3}
PARTS = {
    "plain training": {},
    "the teacher alone": {"model": TEACHER, "learning_rate": TEACHER_RATE, "epochs": 2},
    "distillation": {
        "method": "self_training",
        "epochs": 3,
        "self_training": {
            "teacher_model": TEACHER,
            "teacher_learning_rate": TEACHER_RATE,
            "teacher_epochs": 2,
            "teachers": 1,
        },
    },
    "an ensemble as teacher": {
        "method": "self_training",
        "epochs": 3,
        "self_training": {"teacher_epochs": 4},
    },
    "masked LM": {"pretrain": PRETRAIN},
    "estimated class shares": {"class_shares": "estimate"},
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
    sweep["params"]["choice"][1]["self_training"] |= {
        "teacher_model": TEACHER,
        "teacher_learning_rate": TEACHER_RATE,
    }
    if variant == "parts":
        sweep["params"] |= {"learning_rate": 6e-4, "epochs": 4, "choice": list(PARTS.values())}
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
        for command in commands if variant == "recipe" else commands[:1]:
            subprocess.run(shiftsweep(*command, "--executor=in-process"), stdout=log, stderr=log, check=True)
    (folder / "done").touch()
    print(f"{variant} {pair} is done", flush=True)


def main(root, variant, *pairs):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(run_pair, Path(root).resolve(), variant), pairs or PAIRS))


if __name__ == "__main__":
    main(*sys.argv[1:])
