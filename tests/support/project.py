"""A user's folder: data for three domains, a tiny model and a sweep file."""

import shutil
from pathlib import Path

from ruamel.yaml import YAML

from shiftsweep.sweeps.planning.request import from_file
from tests.support.reviews import RECORDS, reviews, write_csv, write_jsonl

DOMAINS = {
    "films": {"train": "films/train.csv", "validation": "films/validation.csv"},
    "food": {"train": "food/train.csv", "validation": "food/validation.csv"},
    "hotels": {"test": "hotels/test.csv"},
}
PARAMS = {"learning_rate": 0.01, "batch_size": 8, "epochs": 2, "precision": "fp32"}


class Project:
    def __init__(self, root, model):
        self.root = root
        self.file = root / "sweep.yaml"
        self.folder = root / "runs" / "reviews"
        shutil.copytree(model, root / "model")
        shutil.copy(Path(__file__).with_name("plugins.py"), root)
        for domain, splits in DOMAINS.items():
            for split, path in splits.items():
                write_csv(root / path, reviews(domain, 48 if split == "train" else 20, split))
        self.write()

    def write(self, params=None, **keys):
        """Write the sweep file: `params` add to the usual ones, other keys replace them, None removes."""
        usual = {"name": "reviews", "model": "model", "labels": ["negative", "positive"], "domains": DOMAINS}
        content = usual | {"params": PARAMS | (params or {})} | keys
        yaml = YAML()
        yaml.representer.ignore_aliases = lambda _: True
        yaml.dump({key: value for key, value in content.items() if value is not None}, self.file)
        return self.file

    def keys_for(self, task):
        """Write the three domains' data for a task, and return the sweep file's keys for it."""
        if task == "classification":
            write_csv(self.root / "hotels/unlabelled.csv", reviews("hotels", 20, "unlabelled"))
            return {
                "domains": DOMAINS | {"hotels": DOMAINS["hotels"] | {"unlabelled": "hotels/unlabelled.csv"}}
            }
        domains = {
            name: {split: f"{name}/{split}.jsonl" for split in splits} for name, splits in DOMAINS.items()
        }
        domains["hotels"]["unlabelled"] = "hotels/unlabelled.jsonl"
        for name, splits in domains.items():
            for split, path in splits.items():
                write_jsonl(self.root / path, RECORDS[task](name, 48 if split == "train" else 20, split))
        model = {"layers": 1, "width": 16, "vocabulary": 300} if task == "language_model" else "model"
        return {"task": task, "model": model, "labels": None, "domains": domains}

    def plan(self, params=None, **keys):
        from shiftsweep.sweeps.planning.planner import plan_sweep

        return plan_sweep(from_file(self.write(params, **keys), None, {}, None), None)
