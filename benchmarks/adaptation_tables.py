"""The figures of the sweeps that `adaptation.py` has run. Usage: adaptation_tables.py DIR

Test labels are read here alone. Array names end in their shape: M trials, N rows, C classes.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from adaptation import PARTS
from scipy import stats

from shiftsweep.analysis.agreement import least_objective
from shiftsweep.sweeps.commands.recipe_runs import recipes_of
from shiftsweep.sweeps.config.arms import is_plain
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.store.verdicts import current_verdict
from shiftsweep.trainables.config import USAGE_PARTS, predictions_file

# Each weighting of the test rows has the share of the positive class, or None for the rows as they are.
WEIGHTINGS = {"as they are": None, "80% positive": 0.8, "80% negative": 0.2}


def predictions(storage, run, split, target):
    return pd.read_parquet(storage.location(predictions_file(run.number, split, target)))


def accuracy(rows, positive_share):
    is_right = rows.prediction == rows.label
    if positive_share is None:
        return 100 * is_right.mean()
    recalls = is_right.groupby(rows.label).mean()
    return 100 * (positive_share * recalls["positive"] + (1 - positive_share) * recalls["negative"])


def seconds(run):
    return sum(run.usage[f"{part}_seconds"] for part in USAGE_PARTS)


def fresh_scores(sweep, target, positive_share):
    """Return the accuracy and seconds, over fresh seeds, of the selected recipe and its opponents."""
    confirmed = [recipe for recipe in recipes_of(sweep) if recipe.origin == "confirmation"]
    control = sweep_verdict(sweep)["finalists"][0]["control"]["params"]
    roles = {
        "plain": next(recipe for recipe in confirmed if is_plain(recipe.params)),
        "control": next(recipe for recipe in confirmed if recipe.params == control),
        "adapted": next(recipe for recipe in confirmed if not is_plain(recipe.params)),
        "selected": confirmed[0],
    }
    scores = {}
    for role, recipe in roles.items():
        tested = [predictions(recipe.storage, run, "test", target) for run in recipe.runs]
        scores[role] = np.mean([accuracy(rows, positive_share) for rows in tested])
        scores[f"{role} seconds"] = np.mean([seconds(run) for run in recipe.runs])
    return scores


def search_scores(sweep, target):
    """Return the accuracy of the selected trial, and of the best plain one by source validation."""
    plain = [trial for trial in sweep.completed if is_plain(trial.params)]
    roles = {"plain": max(plain, key=lambda trial: (trial.objectives[0], -trial.number))}
    roles["selected"] = sweep.completed[0]
    return {role: 100 * trial.metrics[f"test/{target}/accuracy"] for role, trial in roles.items()}


def print_skewed(sweeps):
    scores = pd.DataFrame(
        {pair: search_scores(sweep, pair.split("-")[1]) for pair, sweep in sweeps.items()}
    ).T
    lost = pd.DataFrame({pair: regrets(sweep, pair.split("-")[1], None) for pair, sweep in sweeps.items()}).T
    print(f"\nWith targets that are 80% negative\n{scores.round(1).to_string()}")
    print(f"selected - plain: {with_interval(scores.selected - scores.plain)}")
    print(f"Points below the oracle:\n{lost.agg(['mean', 'max']).round(2).to_string()}")


def sweep_verdict(sweep):
    return current_verdict(sweep.ledger, sweep.confirmation_ledger)


def regrets(sweep, target, positive_share):
    """Return how far each way of choosing a trial ends below the oracle. All have the same guard."""
    trials = sweep.completed
    tested_M = np.array(
        [accuracy(predictions(sweep.storage, trial, "test", target), positive_share) for trial in trials]
    )
    unlabelled = [predictions(sweep.storage, trial, "unlabelled", target) for trial in trials]
    p_MNC = np.array([rows.filter(like="prob_") for rows in unlabelled])
    entropy_M = stats.entropy(p_MNC, axis=2).mean(axis=1)
    validation_M = np.array([trial.objectives[0] for trial in trials])
    scores = {
        "agreement": np.array([trial.agreement or 0 for trial in trials]),
        "information maximisation": stats.entropy(p_MNC.mean(axis=1), axis=1) - entropy_M,
        "entropy": -entropy_M,
        "source validation": validation_M - 1e-9 * np.array([trial.number for trial in trials]),
    }
    validation_rows = sum(part.rows for part in sweep.manifest.data.parts if part.split == "validation")
    passes_M = validation_M >= least_objective(validation_M.max(), validation_rows)
    chosen = {name: np.where(passes_M, score, -np.inf).argmax() for name, score in scores.items()}
    found = {name: tested_M.max() - tested_M[index] for name, index in chosen.items()}
    return found | {"at random": tested_M.max() - tested_M.mean()}


def with_interval(values):
    """Return the mean over the pairs, with Student's 95% interval."""
    low, high = stats.ttest_1samp(values, 0).confidence_interval() if len(values) > 1 else (np.nan, np.nan)
    return f"{values.mean():+.2f} ({low:+.2f} to {high:+.2f})"


def print_parts(sweeps):
    rows = []
    for pair, sweep in sweeps.items():
        for trial in sweep.completed:
            tested = predictions(sweep.storage, trial, "test", pair.split("-")[1])
            scores = {name: accuracy(tested, positive_share) for name, positive_share in WEIGHTINGS.items()}
            rows.append({"part": list(PARTS)[trial.params["choice"]], "seconds": seconds(trial), **scores})
    print(f"\nThe parts, as the mean of {', '.join(sweeps)}")
    print(pd.DataFrame(rows).groupby("part").mean().loc[list(PARTS)].round(1).to_string())


def print_variant(folder):
    finished = sorted(done.parent for done in folder.glob("*/done"))
    sweeps = {pair.name: Sweep.open(pair / "runs/adaptation") for pair in finished}
    if sweeps:
        {"recipe": print_recipe, "negative": print_skewed, "parts": print_parts}[folder.name](sweeps)


def print_recipe(sweeps):
    for name, positive_share in WEIGHTINGS.items():
        scores, lost = (
            pd.DataFrame(
                {pair: of(sweep, pair.split("-")[1], positive_share) for pair, sweep in sweeps.items()}
            ).T
            for of in (fresh_scores, regrets)
        )
        print(f"\nWith the test rows {name}")
        if positive_share is None:
            verdicts = [sweep_verdict(sweep)["comparisons"][0]["verdict"] for sweep in sweeps.values()]
            print(scores.round(1).assign(verdict=verdicts).to_string())
            ratios = scores["adapted seconds"] / scores["plain seconds"]
            print(f"The adapted recipe takes {ratios.median():.1f} times as long as the plain one.")
        print(scores.mean().round(1).to_dict())
        for better, worse in [("selected", "plain"), ("adapted", "plain"), ("adapted", "control")]:
            print(f"{better} - {worse}: {with_interval(scores[better] - scores[worse])}")
        print("Points below the oracle:")
        print(lost.agg(["mean", "max"]).round(2).to_string())


if __name__ == "__main__":
    for variant in sorted(Path(sys.argv[1]).iterdir()):
        print_variant(variant)
