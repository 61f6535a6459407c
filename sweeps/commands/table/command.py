"""Choosing a table's recipes, split and metric, and summarising each cell over the seeds."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.sweeps.commands.recipe_runs import (
    RecipeRuns,
    class_metric,
    class_metrics,
    recipes_of,
    recorded_metrics,
)
from shiftsweep.sweeps.commands.table.layout import FORMATS
from shiftsweep.sweeps.config.arms import arm_of
from shiftsweep.sweeps.config.space import CHOICE, hashable
from shiftsweep.sweeps.result_types import Json, TableResult
from shiftsweep.sweeps.store.confirmations import confirmations
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import has_more, score_parts, target_domains
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.config import SCORED_SPLITS, predictions_file

USUAL_TOP = 20


def tabulate_sweep(
    folder: Path, by: Sequence[str], format: str, metric: str | None, split: str | None, top: int | None
) -> TableResult:
    for flag, value, options in (("--format", format, FORMATS), ("--split", split, SCORED_SPLITS)):
        if value is not None and value not in options:
            raise InputError(f"{flag} is {value}, which is not known. {suggest(value, options)}")
    if top is not None and top < 1:
        raise InputError(f"--top is {top}, but must be at least 1.")
    sweep = Sweep.open(folder)
    everything, notices = recipes_of(sweep), list[str]()
    keys = _settings_named(by, everything)
    scores = _Scores(sweep, everything, metric)
    split = split or _usual_split(sweep, everything, notices)
    recipes = _best_of_each(everything, keys)[:top] if keys else _best(everything, top, notices)
    recipes, domains = _with_split(sweep, recipes, split, notices)

    sources = {domain for recipe in everything for domain in recipe.trained_on}
    targets = target_domains(domains, sources, ()) if split == "test" else domains
    if split == "held_out":  # As in the verdict, the mean covers the sources that every recipe has.
        targets = [
            name for name in domains if all(name in _held_out(recipe) for recipe in recipes)
        ] or domains
    keys = keys or [name for name in sweep.manifest.searched if name not in ("seed", CHOICE)]
    if "class_weights" in keys and not by:  # A group of `params.choice` may have a weight for each class.
        keys = list(dict.fromkeys([*keys, *_settings_named(["class_weights"], everything)]))
    for recipe in recipes:
        notices += recipe.failure_notices(recipe.name)
    if has_more(sweep.ledger, sweep.manifest):
        notices.append("The search is unfinished, so the best recipes may still change.")
    result: TableResult = {
        "metric": scores.metric,
        "points": scores.points,
        "split": split,
        "domains": domains,
        "targets": targets,
        "settings": keys,
        "rows": [_row(recipe, keys, scores, split, domains, targets) for recipe in recipes],
        "text": "",
        "notices": notices,
    }
    result["text"] = FORMATS[format](result)
    return result


class _Scores:
    """One metric of any run. If the run has not logged it, it comes from the stored predictions."""

    def __init__(self, sweep: Sweep, recipes: Sequence[RecipeRuns], written: str | None) -> None:
        written = written or sweep.config.search.objective[0]
        self._computable = class_metric(sweep, written)
        self.metric = self._computable.name if self._computable else written.lower()
        known = [*recorded_metrics(recipes), *class_metrics(sweep), *sweep.manifest.metrics]
        if not self._computable and self.metric not in known:
            raise InputError(
                f"--metric is {written}, which this sweep does not have. {suggest(written, known)}"
            )
        described = self._computable or sweep.manifest.metrics.get(self.metric) or METRICS.get(self.metric)
        self.points = described.points if described else None

    def of(self, recipe: RecipeRuns, run: TrialRecord, split: str, domain: str) -> float:
        """Return a score, which is NaN if it is missing."""
        value = run.metrics.get(f"{split}/{domain}/{self.metric}", math.nan)
        if math.isnan(value) and self._computable and self._is_stored(recipe, run, split, domain):
            return self._computable.value(Predictions(recipe.predictions(run, split, domain)))
        return value

    @staticmethod
    def _is_stored(recipe: RecipeRuns, run: TrialRecord, split: str, domain: str) -> bool:
        return recipe.storage.has(predictions_file(run.number, split, domain))


def _row(
    recipe: RecipeRuns,
    keys: Sequence[str],
    scores: _Scores,
    split: str,
    domains: Sequence[str],
    targets: Sequence[str],
) -> Json:
    by_domain = {domain: [scores.of(recipe, run, split, domain) for run in recipe.runs] for domain in domains}
    # A run's mean is missing if any of its targets' scores is.
    means = [fmean(values) for values in zip(*(by_domain[domain] for domain in targets), strict=True)]
    return {
        "name": recipe.name,
        "trial": recipe.trial,
        "settings": {key: _value(recipe, key) for key in keys if key in recipe.params},
        "params": dict(recipe.params),
        "origin": recipe.origin,
        "seeds": [run.params["seed"] for run in recipe.runs],
        "trained_on": [] if split == "held_out" else list(recipe.trained_on),
        "scores": {domain: _summary(values) for domain, values in by_domain.items()},
        "mean": _summary(means),
    }


def _summary(values: Sequence[float]) -> Json:
    known = [value for value in values if math.isfinite(value)]
    return {
        "mean": fmean(known) if known else None,
        "std": stdev(known) if len(known) > 1 else None,
        "seeds": len(known),
    }


def _settings_named(by: Sequence[str], recipes: Sequence[RecipeRuns]) -> list[str]:
    """Return the settings that `--by` names. A block, such as `lora`, stands for all its keys."""
    known = dict.fromkeys(name for recipe in recipes for name in recipe.params)
    keys = []
    for written in by:
        given = written.strip().removeprefix("params.")
        key = given if given in known else given.lower().replace("-", "_")
        if key == "seed":
            raise InputError("--by is seed, but each row is a mean over the seeds. Name another setting.")
        named = [name for name in known if name == key or name.startswith(f"{key}.")]
        if not named:
            raise InputError(f"--by is {written}, which is no setting of this sweep. {suggest(given, known)}")
        keys += named
    return list(dict.fromkeys(keys))


def _value(recipe: RecipeRuns, key: str) -> Any:
    return arm_of(recipe.params) if key == "method" else recipe.params.get(key)


def _best_of_each(recipes: Sequence[RecipeRuns], keys: Sequence[str]) -> list[RecipeRuns]:
    firsts: dict[object, RecipeRuns] = {}
    for recipe in recipes:
        firsts.setdefault(hashable([_value(recipe, key) for key in keys]), recipe)
    return list(firsts.values())


def _best(recipes: Sequence[RecipeRuns], top: int | None, notices: list[str]) -> list[RecipeRuns]:
    if top:
        return list(recipes[:top])
    shown = [*recipes[:USUAL_TOP], *(recipe for recipe in recipes[USUAL_TOP:] if recipe.origin != "search")]
    if len(shown) < len(recipes):
        notices.append(f"These are {len(shown)} of {len(recipes):,} recipes. --top shows more.")
    return shown


def _confirms_left_out(sweep: Sweep) -> bool:
    """Return whether `confirm` has scored each source on its training rows, for lack of a test split."""
    return any(stored.design.split == "held_out" for stored in confirmations(sweep.confirmation_ledger))


def _usual_split(sweep: Sweep, recipes: Sequence[RecipeRuns], notices: list[str]) -> str:
    if _confirms_left_out(sweep) and any(recipe.origin == "confirmation" for recipe in recipes):
        notices.append("The sweep has no test split, so each source is scored when left out of training.")
        return "held_out"
    if any(part.split == "test" for part in sweep.manifest.data.parts):
        return "test"
    notices.append(
        "The sweep has no test split, so these are validation scores, which also chose the recipes."
    )
    return "validation"


def _with_split(
    sweep: Sweep, recipes: Sequence[RecipeRuns], split: str, notices: list[str]
) -> tuple[list[RecipeRuns], list[str]]:
    """Return the recipes that were scored on this split, and its domains."""
    domains = [part.domain for part in sweep.manifest.data.parts if part.split == split]
    if split == "held_out":
        # A search that leaves out each source scores other rows than a confirmation does.
        origins = ["confirmation"] if _confirms_left_out(sweep) else ["confirmation", "search"]
        scored = [recipe for recipe in recipes if recipe.origin in origins and _held_out(recipe)]
        if lacking := [recipe.name for recipe in recipes if recipe not in scored]:
            notices.append(f"Left out, as only a confirmed recipe has such scores: {listed(lacking)}.")
        recipes = scored
        domains = list(dict.fromkeys(domain for recipe in recipes for domain in _held_out(recipe)))
    if not domains:
        raise InputError(f"These recipes of {sweep.folder} have no {split} scores. Name another --split.")
    return list(recipes), domains


def _held_out(recipe: RecipeRuns) -> list[str]:
    places = (score_parts(name) for name in recipe.runs[0].metrics)
    return [place[1] for place in places if place and place[0] == "held_out"]
