"""Computing the verdicts from a confirmation's finished runs.

Names end in their shape: D domains, S seeds, R test sets (the real one, then its resamples).
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

import numpy as np

from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.metrics.rows import MOST_UNDEFINED, Resamples
from shiftsweep.analysis.predictions import load_predictions
from shiftsweep.analysis.verdicts import Comparison, Contest, compare
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.commands.confirm.scored_rows import scored_parts
from shiftsweep.sweeps.config.arms import method_name
from shiftsweep.sweeps.config.space import hashable
from shiftsweep.sweeps.store.confirmations import Confirmation, Design, Matchup, Recipe, runs_by_settings
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import mixed_versions
from shiftsweep.trainables.config import predictions_file

if TYPE_CHECKING:
    from shiftsweep.sweeps.planning.plan import Plan


def judge(
    confirmation: Confirmation, plan: "Plan", search: Ledger, ledger: Ledger, storage: Storage
) -> dict[str, Any]:
    design = confirmation.design
    runs = _Runs(design, ledger)
    scores, units_D = _resampled(design, plan, [run.number for run in runs.completed], storage)
    metric = plan.task.metric(design.metric)
    contests = [_contest(matchup, design, runs, scores) for matchup in design.matchups]

    comparisons, effects = [], []
    for outcome in compare(contests, units_D, metric.direction == "maximize"):
        matchup = design.matchups[outcome.finalist]
        opponent: Recipe = getattr(matchup, outcome.against)
        winner = matchup.finalist if outcome.verdict == "better" else opponent
        # Leaving out a recipe's failures flatters it.
        is_withheld = any(run.number not in scores for run in runs.of(winner))
        figures = {"trial": matchup.finalist.trial, **_figures(outcome, metric, is_withheld)}
        if outcome.against == "baseline":
            trained_on = runs.trained_on(matchup.finalist) | runs.trained_on(matchup.baseline)
            if design.split != "test":
                trained_on = set()
            comparisons += [figures | scope for scope in _scopes(outcome, matchup, design, trained_on)]
        else:
            effects.append(
                figures | {"method": method_name(matchup.finalist.params), "against": outcome.against}
            )
    comparisons.sort(key=lambda comparison: _row_order(comparison, design))

    def described(recipe: Recipe | None) -> dict[str, Any] | None:
        return _recipe(recipe, runs.of(recipe), search) if recipe else None

    finalists = [
        _recipe(matchup.finalist, runs.of(matchup.finalist), search)
        | {role: described(getattr(matchup, role)) for role in ("baseline", "control", "plain")}
        | {"targets": matchup.targets}
        for matchup in design.matchups
    ]
    plugins = {
        other.name: other.points
        for other in plan.task.metrics
        if other.name not in METRICS or other.points != METRICS[other.name].points
    }
    return ({"points": plugins} if plugins else {}) | {
        "state": "complete" if comparisons else "failed",
        "metric": design.metric,
        "direction": metric.direction,
        "objective": plan.spec.search.objective[0],
        "objective_direction": plan.directions[0],
        "seeds": design.seeds,
        "domains": design.domains,
        "finalists": finalists,
        "baseline": finalists[0]["baseline"],
        "comparisons": comparisons,
        "method_effects": effects,
        "notices": [
            *confirmation.notices,
            *_failures(design, runs, scores),
            *_cautions(plan, design, runs.completed),
        ],
    }


class _Runs:
    """The finished runs of a design."""

    def __init__(self, design: Design, ledger: Ledger) -> None:
        self._seeds, self._by_settings = design.seeds, runs_by_settings(ledger)
        runs = (self._by_settings[hashable(params)] for params in design.runs())
        self.completed = [run for run in runs if run.outcome == "complete"]

    def of(self, recipe: Recipe) -> list[TrialRecord]:
        return [self._by_settings[hashable(recipe.with_seed(seed))] for seed in self._seeds]

    def trained_on(self, recipe: Recipe) -> set[str]:
        return {domain for run in self.of(recipe) for domain in run.trained_on}


def _contest(matchup: Matchup, design: Design, runs: _Runs, scores: Mapping[int, Floats]) -> Contest | None:
    """Return the scores on the seeds that succeeded for all recipes, or None if under two did.

    If too few remain for the method's effect, the finalist still meets its baseline.
    """
    targets = [design.domains.index(domain) for domain in matchup.targets]
    with_method = [matchup.finalist, matchup.baseline, *filter(None, [matchup.control, matchup.plain])]
    for recipes in (with_method, with_method[:2]):
        by_seed = zip(*map(runs.of, recipes), strict=True)
        sound = [group for group in by_seed if all(run.number in scores for run in group)]
        if len(sound) > 1:
            stacked = [
                np.stack([scores[run.number] for run in group], axis=1) for group in zip(*sound, strict=True)
            ]
            return Contest(stacked[0], stacked[1], targets, *stacked[2:])
    return None


def _resampled(
    design: Design, plan: "Plan", numbers: Sequence[int], storage: Storage
) -> tuple[dict[int, Floats], list[int]]:
    """Return the scores_DR of each run whose scores are finite, and the units of each domain."""
    scores: dict[int, list[Floats]] = {number: [] for number in numbers}
    metric, units_D = plan.task.metric(design.metric), []
    for domain in design.domains:
        (part,) = (part for part in scored_parts(plan) if part.domain == domain)
        resamples = Resamples(plan.task_spec.clusters(part.rows), derived_seed("resamples", domain))
        units_D.append(resamples.units)
        classes = set()
        for number in numbers:
            with storage.fetch(predictions_file(number, design.split, domain)) as path:
                predictions = load_predictions(path)
                scores_R = metric.scores(predictions, resamples)
            scores_R = np.where(np.isnan(scores_R), metric.when_undefined, scores_R)
            if MOST_UNDEFINED < (undefined := np.isnan(scores_R).mean()) < 1:
                raise InputError(
                    f"{metric.name} is undefined on {undefined:.1%} of the resamples of "
                    f"{design.split}/{domain}, as when a class has under 3 rows, so it has no interval. "
                    "For a metric of your own, set `when_undefined` and confirm again: the runs are kept."
                )
            scores[number].append(scores_R)
            classes.add(
                frozenset(name for name in predictions.table.column_names if name.startswith("prob_"))
            )
        if len(classes) > 1:  # Only a model that is evaluated as it is can still differ here.
            raise InputError(
                f"On {domain}, these recipes are scored on different classes, as one model's own head joins "
                "some. Name other trials, with --trial and --against."
            )
    return _defined({number: np.array(scores_DR) for number, scores_DR in scores.items()}), units_D


def _defined(scores: Mapping[int, Floats]) -> dict[int, Floats]:
    """Keep the runs whose real scores are finite, and the resamples on which all of those have a score."""
    sound = {number: scores_DR for number, scores_DR in scores.items() if np.isfinite(scores_DR[:, 0]).all()}
    is_defined_R = np.all([np.isfinite(scores_DR).all(axis=0) for scores_DR in sound.values()], axis=0)
    return {number: scores_DR.compress(is_defined_R, axis=1) for number, scores_DR in sound.items()}


def _figures(comparison: Comparison, metric: Metric, is_withheld: bool) -> dict[str, Any]:
    difference, margin = comparison.difference, comparison.difference.margin()
    span = metric.bounds[1] - metric.bounds[0]
    margins = {
        "seeds": difference.with_twice_the_seeds().margin(),
        "test_data": difference.with_twice_the_examples().margin(),
    }
    is_open = comparison.verdict == "inconclusive" and margin > 0
    return {
        "score": comparison.baseline_score + difference.value,
        "baseline_score": comparison.baseline_score,
        "difference": difference.value,
        "low": max(difference.value - margin, -span),
        "high": min(difference.value + margin, span),
        "p_value": comparison.p_value,
        "verdict": "inconclusive" if is_withheld else comparison.verdict,
        "seeds": difference.seeds.units,
        "margin_with_twice": {key: min(value, span) for key, value in margins.items()},
        "needs": min(margins, key=margins.__getitem__) if is_open else None,
    }


def _scopes(
    comparison: Comparison, matchup: Matchup, design: Design, trained_on: set[str]
) -> list[dict[str, Any]]:
    """Return what a comparison covers. That on a lone target stands for the mean and the worst too."""
    scopes = [comparison.scope]
    if comparison.scope == "mean" and len(matchup.targets) == 1:
        scopes += ["worst", design.domains.index(matchup.targets[0])]
    described = []
    for scope in scopes:
        domain = design.domains[scope] if isinstance(scope, int) else None
        described.append(
            {
                "metric": f"{scope if domain is None else f'{design.split}/{domain}'}/{design.metric}",
                "scope": scope if domain is None else "domain",
                "domain": domain,
                "trained_on": not trained_on.isdisjoint(matchup.targets if domain is None else [domain]),
                "primary": (comparison.finalist, scope) == (0, "mean"),
            }
        )
    return described


def _row_order(comparison: Mapping[str, Any], design: Design) -> tuple[int, int]:
    finalists = [matchup.finalist.trial for matchup in design.matchups]
    place = design.domains.index(comparison["domain"]) if comparison["scope"] == "domain" else -1
    return finalists.index(comparison["trial"]), place


def _recipe(recipe: Recipe, runs: Sequence[TrialRecord], search: Ledger) -> dict[str, Any]:
    fresh = [run.objectives[0] for run in runs if run.objectives]
    key = hashable(recipe.params) if recipe.trial is not None else None
    searched = [
        trial.objectives[0] for trial in search.records.values() if trial.objectives and trial.recipe == key
    ]
    return {
        **recipe.model_dump(),
        "runs": [run.number for run in runs],
        "search_objective": fmean(searched) if searched else None,
        "fresh_objective": fmean(fresh) if fresh else None,
        "fresh_error": stdev(fresh) / math.sqrt(len(fresh)) if len(fresh) > 1 else None,
        "luck": fmean(searched) - fmean(fresh) if searched and fresh else None,
    }


def _failures(design: Design, runs: _Runs, scores: Mapping[int, Floats]) -> list[str]:
    notices = {}
    for recipe in design.recipes:
        if lost := [run for run in runs.of(recipe) if run.number not in scores]:
            notices[lost[0].number] = (
                f"{len(lost)} of {len(design.seeds)} runs of {recipe.name} failed, so it cannot win, and "
                f"those seeds are left out. {lost[0].reason or 'A test score is not finite.'}"
            )
    return list(notices.values())


def _cautions(plan: "Plan", design: Design, runs: Sequence[TrialRecord]) -> list[str]:
    cautions = []
    select_on = plan.spec.search.select_on
    if chosen_on := (select_on if isinstance(select_on, list) else plan.common_validation):
        cautions.append(f"The finalists were chosen on the validation data of {listed(chosen_on)}.")
    if select_on == "unlabelled":
        read = listed(part.domain for part in plan.selection_text)
        cautions.append(f"The finalists were chosen on the unlabelled text of {read}.")
    if adapted := [domain for domain in design.domains if any(domain in run.adapted_to for run in runs)]:
        cautions.append(f"Some recipes have seen the unlabelled text of {listed(adapted)}.")
    return [*cautions, *mixed_versions(runs)]
