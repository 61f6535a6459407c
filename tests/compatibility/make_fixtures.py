"""Make the files that a release stores, with that release installed.

Usage, from the repository's root: python -m tests.compatibility.make_fixtures DOCS_ROOT WORK_FOLDER OUT

DOCS_ROOT is a checkout of the release. WORK_FOLDER must not exist. Its path is stored in the sweeps, and it
is deleted at the end, so that the tests always open sweeps that have been moved. The texts are generated.
"""

import json
import re
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from tests.support.commands import as_json, start, wait_until
from tests.support.models import Shelf
from tests.support.reviews import reviews, write_csv

DOMAINS = {
    "films": {"train": "films-train.csv", "validation": "films-validation.csv", "test": "films-test.csv"},
    "food": {"train": "food-train.csv"},
    "shop": {"data": "shop.csv", "domain_column": "product"},
    "hotels": {"test": "hotels-test.csv", "unlabelled": "hotels-unlabelled.csv"},
}
PARAMS = {"learning_rate": 0.01, "batch_size": 8, "epochs": 2, "precision": "fp32"}
SWEEPS = {
    "finished": {
        "method": {"choice": ["erm", "group_dro"]},
        "learning_rate": {"choice": [0.003, 0.01, 0.02]},
    },
    "interrupted": {"method": "group_dro", "learning_rate": {"choice": [0.003, 0.01, 0.02]}, "epochs": 3},
    "lora": {"lora": {"rank": {"choice": [2, 4, 6]}}},
    "transfer": {"sources": {"choice": [["films"], ["food"]]}, "seed": {"choice": [0, 1, 2]}},
}
TRIALS = {"finished": 5, "interrupted": 2, "lora": 2, "transfer": 5}  # each leaves a point to extend it by


def write_project(root):
    with tempfile.TemporaryDirectory() as shelf:
        shutil.copytree(Shelf(Path(shelf))("bert"), root / "model")
    training = reviews("films", 48, "train")
    write_csv(root / "films-train.csv", training)
    write_csv(root / "films-validation.csv", reviews("films", 20, "validation"))
    # Shared rows, held-out rows and small domains are where a later release may prepare the data otherwise.
    write_csv(root / "films-test.csv", reviews("films", 20, "test") + training[:4])
    write_csv(root / "food-train.csv", reviews("food", 50, "train"))
    shop = [(*row, product) for product in ("toys", "tools") for row in reviews("food", 15, product)]
    write_csv(root / "shop.csv", shop, header=("text", "label", "product"))
    write_csv(root / "hotels-test.csv", reviews("hotels", 20, "test"))
    unlabelled = [(text,) for text, _ in reviews("hotels", 20, "unlabelled")]
    write_csv(root / "hotels-unlabelled.csv", unlabelled, header=("text",))

    for name, params in SWEEPS.items():
        sweep = {
            "model": "model",
            "labels": ["negative", "positive"],
            "domains": DOMAINS,
            "params": PARAMS | params,
            "search": {"sampler": "grid", "trials": TRIALS[name], "objective": "accuracy"},
            "resources": {"parallel": 1, "checkpoint_seconds": 0 if name == "interrupted" else None},
        }
        YAML().dump(sweep, root / f"{name}.yaml")


def kill_in_second_trial(root):
    driver = start("run", root / "interrupted.yaml")
    checkpoints = root / "runs/interrupted/trials/1/checkpoints"
    wait_until(lambda: any(checkpoints.glob("fit-0000-step-00000003*")), driver)
    for process in (*psutil.Process(driver.pid).children(recursive=True), driver):
        process.kill()
    driver.wait()


def run_sweeps(root):
    """Return what the release itself says about the stored files."""
    for name in ("finished", "lora", "transfer"):
        as_json("run", root / f"{name}.yaml")
    finished = root / "runs/finished"
    expected = {"undisturbed": as_json("run", root / "interrupted.yaml", "--dir", root / "undisturbed")}
    shutil.rmtree(root / "undisturbed")
    kill_in_second_trial(root)

    as_json("confirm", finished, "--seeds", 2)
    as_json("estimate", finished, "--embedding", "none")
    expected["soup"] = as_json("soup", finished)
    expected["export"] = as_json("export", finished, root / "exported", "--register", "reviews")
    as_json("predict", root / "exported", root / "hotels-test.csv", root / "predicted.csv")
    for name in SWEEPS:
        expected[name] = as_json("status", root / "runs" / name)
    return expected


def doc_examples(checkout):
    """Return the fenced code blocks of the manual, by page and position."""
    examples = {}
    for page in (checkout / "README.md", *sorted(checkout.glob("docs/*.md"))):
        for index, code in enumerate(re.findall(r"^```\w+\n(.*?)^```", page.read_text(), re.S | re.M)):
            examples[f"{page.stem}/{index}"] = code.splitlines()
    return examples


def main(checkout, root, out):
    root.mkdir(parents=True)
    write_project(root)
    with chdir(root):  # MLflow stores the working folder in its unused default experiment
        (root / "expected.json").write_text(json.dumps(run_sweeps(root), indent=2))
    for log in root.glob("runs/*/driver.log"):
        log.write_text("")
    for picture in root.glob("runs/*/artifacts/**/*.png"):  # most of the size, and nothing reads them
        picture.unlink()
    with tarfile.open(out / "project.tar.xz", "w:xz") as archive:
        archive.add(root, arcname="project")
    shutil.rmtree(root)
    (out / "examples.json").write_text(
        json.dumps(doc_examples(checkout), indent=2, ensure_ascii=False) + "\n"
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
