"""A sweep's recipes, each with the runs that stand for it in `table` and `compare`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.analysis.metrics.builtin import CLASS_METRICS, IMBALANCE_METRICS
from shiftsweep.analysis.metrics.classes import PerClass, is_per_class
from shiftsweep.analysis.predictions import stored_table
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.space import without_seed
from shiftsweep.sweeps.store.confirmations import CONFIRM, confirmations, recipe_names
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord, rank_recipes
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.config import predictions_file
from shiftsweep.trainables.tasks.classes import Classes


@dataclass(frozen=True)
class RecipeRuns:
    """The runs are all of the confirmation or all of the search, whose luck helped to choose the recipe."""

    name: str
    trial: int | None  # This is None for a baseline or control that the search has not completed.
    runs: Sequence[TrialRecord]
    origin: Literal["confirmation", "search"]
    failures: int  # This many more of its runs there have failed.
    storage: Storage

    @property
    def params(self) -> Mapping[str, Any]:
        return without_seed(self.runs[0].params)

    @property
    def trained_on(self) -> Sequence[str]:
        return self.runs[0].trained_on

    def predictions(self, run: TrialRecord, split: str, domain: str) -> pa.Table:
        with self.storage.fetch(predictions_file(run.number, split, domain)) as path:
            return stored_table(path)

    def failure_notices(self, name: str) -> list[str]:
        total = self.failures + len(self.runs)
        notice = f"{self.failures} of {total} runs of {name} failed, and leaving them out may flatter it."
        return [notice] if self.failures else []


def recipes_of(sweep: Sweep) -> list[RecipeRuns]:
    """Return the recipes as validation ranks them, and then those that only a confirmation has run."""
    sweep.require_completed()
    confirming = sweep.confirmation_ledger
    fresh, searched = _by_recipe(confirming), _by_recipe(sweep.ledger)
    ranked = rank_recipes(sweep.ledger.records.values(), sweep.ledger.directions)
    trials = {group[0].recipe: group[0].number for group in ranked}
    names = {key: f"trial {number}" for key, number in trials.items()}
    for key, name in recipe_names([stored.design for stored in confirmations(confirming)]).items():
        names.setdefault(key, name)

    recipes = []
    for key, name in names.items():
        is_confirmed = any(run.outcome == "complete" for run in fresh[key])
        runs = fresh[key] if is_confirmed else searched[key]
        completed = [run for run in runs if run.outcome == "complete"]
        if completed:
            recipes.append(
                RecipeRuns(
                    name=name,
                    trial=trials.get(key),
                    runs=sorted(completed, key=lambda run: run.params["seed"]),
                    origin="confirmation" if is_confirmed else "search",
                    failures=sum(run.outcome == "failed" for run in runs),
                    storage=sweep.storage.within(CONFIRM) if is_confirmed else sweep.storage,
                )
            )
    return recipes


def _by_recipe(ledger: Ledger | None) -> dict[object, list[TrialRecord]]:
    by_recipe = defaultdict(list)
    for record in ledger.records.values() if ledger else ():
        by_recipe[record.recipe].append(record)
    return by_recipe


def classes_of(sweep: Sweep) -> Classes:
    return Classes(sweep.config.labels or [], sweep.manifest.data.merges)


def class_metrics(sweep: Sweep) -> dict[str, Metric]:
    """Return the metrics that any classifier's stored predictions give, even if its trials logged none."""
    return {metric.name: metric for metric in (*CLASS_METRICS, *IMBALANCE_METRICS) if sweep.predicts_classes}


def class_metric(sweep: Sweep, written: str) -> Metric | None:
    """Return the one of `class_metrics`, or the metric of one class, that a user has named."""
    if sweep.config.labels and is_per_class(written):
        return PerClass.among(written, classes_of(sweep).with_merged_names())
    return class_metrics(sweep).get(written.lower())


def recorded_metrics(recipes: Sequence[RecipeRuns]) -> list[str]:
    """Return the metrics that these recipes' runs have scores of, except those of single classes."""
    names = dict.fromkeys(name for recipe in recipes for name in recipe.runs[0].metrics)
    metrics = [parts[2] for name in names if (parts := score_parts(name))]
    return [metric for metric in dict.fromkeys(metrics) if not is_per_class(metric)]
