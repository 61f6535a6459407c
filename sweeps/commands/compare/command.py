"""Comparing each sweep's best recipe with that of the first."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from shiftsweep.analysis.comparisons import Scores, corrected_p_values, difference_on
from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.analysis.verdicts import ERROR_RATE, Difference
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.commands.compare.differences import differing_data, differing_settings
from shiftsweep.sweeps.commands.compare.matching import Entrant, shared_rows
from shiftsweep.sweeps.commands.compare.scoring import Scored, choose_metric, score_domain
from shiftsweep.sweeps.commands.recipe_runs import recipes_of
from shiftsweep.sweeps.result_types import CompareResult, Json
from shiftsweep.sweeps.store.records import best_trial
from shiftsweep.sweeps.store.results import has_more
from shiftsweep.sweeps.store.sweep import Sweep

MOST_SWEEPS = 20


class _Test(NamedTuple):
    sweep: int  # This indexes the sweep that is compared with the first.
    domain: str | None  # None stands for the mean of the targets.
    scored: Sequence[Scored]
    difference: Difference


def compare_sweeps(folders: Sequence[Path], written_metric: str | None) -> CompareResult:
    entrants, notices = _entrants(folders), list[str]()
    shared = shared_rows(entrants, notices)
    if not shared:
        raise _nothing_shared(entrants, notices)
    metric = choose_metric(entrants, shared, written_metric, notices)
    domains = [scored for rows in shared if (scored := score_domain(entrants, rows, metric, notices))]
    if not domains:
        raise _nothing_shared(entrants, notices)
    defined = [scored for scored in domains if scored.scores_SR]
    if not defined:
        raise InputError(f"{' '.join(notices)} That leaves nothing to compare, so name another --metric.")
    targets = [scored for scored in defined if not _trained_on(entrants, scored)] or defined

    tests = []
    for index in range(1, len(entrants)):
        tests.append(_test(entrants, index, None, targets))
        # A lone target is its own mean, and is not tested twice.
        others = [scored for scored in defined if len(targets) > 1 or scored is not targets[0]]
        tests += [_test(entrants, index, scored.rows.domain, [scored]) for scored in others]
    p_values = corrected_p_values(
        [test.difference for test in tests], [test.domain is None for test in tests]
    )
    error_rate = ERROR_RATE / (len(entrants) - 1)
    return {
        "metric": metric.name,
        "direction": metric.direction,
        "points": metric.points,
        "level": 1 - error_rate,
        "sweeps": [_described(entrant) for entrant in entrants],
        "domains": [_domain(entrants, scored) for scored in domains],
        "targets": [scored.rows.domain for scored in targets],
        "comparisons": [
            _comparison(entrants, test, p_value, metric, error_rate)
            for test, p_value in zip(tests, p_values, strict=True)
        ],
        "settings": differing_settings(entrants),
        "data": differing_data(entrants),
        "notices": [*notices, *(notice for entrant in entrants for notice in _cautions(entrant))],
    }


def _entrants(folders: Sequence[Path]) -> list[Entrant]:
    if not 2 <= len(folders) <= MOST_SWEEPS:
        raise InputError(f"`compare` takes from 2 to {MOST_SWEEPS} sweeps' folders, but got {len(folders)}.")
    for folder in folders:
        if folders.count(folder) > 1:
            raise InputError(f"{folder} is named twice. To compare recipes of one sweep, use `confirm`.")
    sweeps = [Sweep.open(folder) for folder in folders]
    namings = (
        [sweep.config.name for sweep in sweeps],
        [folder.name for folder in folders],
        list(map(str, folders)),
    )
    names = next(names for names in namings if len(set(names)) == len(names))
    entrants = []
    for name, sweep in zip(names, sweeps, strict=True):
        if sweep.config.task != sweeps[0].config.task:
            raise InputError(
                f"{names[0]} has the task {sweeps[0].config.task}, but {name} has {sweep.config.task}. "
                "Name sweeps of one task."
            )
        if not any(part.split == "test" for part in sweep.manifest.data.parts):
            raise InputError(f"{name} has no test split, so it shares no test rows. `evaluate` adds one.")
        recipes = recipes_of(sweep)
        if not best_trial(sweep.completed, sweep.ledger.directions):
            raise InputError(f"{name} has no validation split, so none of its recipes is the best. Add one.")
        entrants.append(Entrant(name, sweep, recipes[0]))
    return entrants


def _nothing_shared(entrants: Sequence[Entrant], notices: Sequence[str]) -> InputError:
    tests = "; ".join(f"{entrant.name} has {listed(entrant.tests, most=5)}" for entrant in entrants)
    problem = f"The sweeps share no test rows that can be compared ({tests})."
    return InputError(" ".join([problem, *notices, "Give them the same test file, with the same labels."]))


def _test(entrants: Sequence[Entrant], index: int, domain: str | None, scored: Sequence[Scored]) -> _Test:
    scores = [Scores(each.scores_SR[index], each.scores_SR[0], each.units) for each in scored]
    has_same_seeds = _seeds(entrants[index]) == _seeds(entrants[0])
    return _Test(index, domain, scored, difference_on(scores, has_same_seeds))


def _comparison(
    entrants: Sequence[Entrant], test: _Test, p_value: float, metric: Metric, error_rate: float
) -> Json:
    entrant, first = entrants[test.sweep], entrants[0]
    value, margin = test.difference.value, test.difference.margin(error_rate)
    span = metric.bounds[1] - metric.bounds[0]
    covers_seeds = len(entrant.recipe.runs) > 1 and len(first.recipe.runs) > 1
    is_ahead = (value > 0) == (metric.direction == "maximize")
    # One run cannot speak for its recipe, and leaving out a recipe's failures flatters it.
    is_shown = p_value < ERROR_RATE and covers_seeds and not (entrant if is_ahead else first).recipe.failures
    return {
        "sweep": entrant.name,
        "against": first.name,
        "domain": test.domain,
        "score": _score(test.scored, test.sweep),
        "baseline_score": _score(test.scored, 0),
        "difference": value,
        "low": max(value - margin, -span),
        "high": min(value + margin, span),
        "p_value": p_value,
        "covers_seeds": covers_seeds,
        "verdict": ("better" if is_ahead else "worse") if is_shown else "inconclusive",
    }


def _score(scored: Sequence[Scored], sweep: int) -> float | None:
    if not all(each.scores_SR and not each.is_filled[sweep] for each in scored):
        return None
    return fmean(float(each.scores_SR[sweep][:, 0].mean()) for each in scored)


def _domain(entrants: Sequence[Entrant], scored: Scored) -> Json:
    return {
        "domain": scored.rows.domain,
        "rows": len(scored.rows.places[0]),
        "names": [scored.rows.domains_in(index) for index in range(len(entrants))],
        "trained_on": _trained_on(entrants, scored),
        "scores": [_score([scored], index) for index in range(len(entrants))],
    }


def _trained_on(entrants: Sequence[Entrant], scored: Scored) -> list[str]:
    """Return the sweeps whose recipe was trained on other rows of this domain."""
    return [
        entrant.name
        for index, entrant in enumerate(entrants)
        if set(scored.rows.domains_in(index)) & set(entrant.recipe.trained_on)
    ]


def _described(entrant: Entrant) -> Json:
    recipe = entrant.recipe
    return {
        "name": entrant.name,
        "folder": str(entrant.sweep.folder),
        "recipes": len({record.recipe for record in entrant.sweep.completed}),
        "trial": recipe.trial,
        "params": dict(recipe.params),
        "origin": recipe.origin,
        "seeds": _seeds(entrant),
    }


def _seeds(entrant: Entrant) -> list[int]:
    return [run.params["seed"] for run in entrant.recipe.runs]


def _cautions(entrant: Entrant) -> list[str]:
    sweep, cautions = entrant.sweep, entrant.recipe.failure_notices(entrant.name)
    if has_more(sweep.ledger, sweep.manifest):
        cautions.append(f"The search of {entrant.name} is unfinished, so its best recipe may still change.")
    if adapted := entrant.recipe.runs[0].adapted_to:
        cautions.append(f"{entrant.name} has seen the unlabelled text of {listed(adapted)}.")
    if isinstance(select_on := sweep.config.search.select_on, list):
        cautions.append(
            f"The recipe of {entrant.name} was chosen on the validation data of {listed(select_on)}."
        )
    elif select_on == "unlabelled":
        cautions.append(f"The recipe of {entrant.name} was chosen on its targets' unlabelled text.")
    return cautions
