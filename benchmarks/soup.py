"""The soup of plain trials against the best of them, by the rule of `confirm`. Usage: soup.py DIR

DIR is a confirmed sweep of methods.yaml. For each of its fresh seeds, the six plain points run again and are
souped, so the soup has the budget of one method.
"""

import sys
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from shiftsweep import sweeps
from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.analysis.metrics.rows import Resamples
from shiftsweep.analysis.predictions import load_predictions
from shiftsweep.analysis.verdicts import Contest, compare

FILE = Path(__file__).with_name("methods.yaml")


def main(folder):
    confirmation = sweeps.status(folder).confirmation
    plain = YAML(typ="safe").load(FILE)["params"]["choice"][0]
    rows = {part["domain"]: part["rows"] for part in sweeps.check(FILE).to_dict()["data"]}
    resamples = {domain: Resamples(np.arange(rows[domain]), 0) for domain in confirmation["domains"]}

    def scores(predictions):
        return [
            METRICS["accuracy"].compute(load_predictions(Path(predictions, f"test/{name}.parquet")), own)
            for name, own in resamples.items()
        ]

    soups, baselines = [], []
    for seed, run in zip(confirmation["seeds"], confirmation["baseline"]["runs"], strict=True):
        overrides = {"params.choice": [plain], "params.seed": seed, "keep": 6}
        soup = sweeps.soup(
            sweeps.run(FILE, dir=f"{folder}-soup-{seed}", overrides=overrides, quiet=True).folder
        )
        print(f"seed {seed}: {len(soup['trials'])} ingredients", flush=True)
        soups.append(scores(soup["predictions"]))
        baselines.append(scores(Path(folder, f"confirm/trials/{run}/predictions")))
    contest = Contest(np.stack(soups, axis=1), np.stack(baselines, axis=1), range(len(resamples)))
    for found in compare([contest], [own.units for own in resamples.values()], higher_is_better=True):
        scope = list(resamples)[found.scope] if isinstance(found.scope, int) else found.scope
        value, margin = 100 * found.difference.value, 100 * found.difference.margin()
        print(f"{scope}: {value:+.1f} ({value - margin:+.1f} to {value + margin:+.1f}), {found.verdict}")


if __name__ == "__main__":
    main(sys.argv[1])
