"""From a confirmation's finished runs to what `confirm --json` prints.

Names end in their shape: D domains, S seeds, R test sets (the real one, then its resamples), N rows.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shiftsweep.analysis.calibration.forecasts import Floats
from shiftsweep.analysis.predictions import stored_table
from shiftsweep.analysis.verdicts.family import Comparison, compare
from shiftsweep.analysis.verdicts.resampling import Resamples
from shiftsweep.infra.errors import listed
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.confirming.design import Confirmation, Design, Recipe, frozen, runs_by_settings
from shiftsweep.sweeps.results import mixed_versions
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.trainables.job import predictions_file

if TYPE_CHECKING:
    from shiftsweep.sweeps.plan import Plan

Runs = Sequence[TrialRecord]  # of one recipe, by seed


def clusters_of(rows: pa.Table) -> NDArray[np.int64]:
    """The same number for the questions on one passage, and one of its own for any other row."""
    column = "text" if "question" in rows.column_names else "context"
    passages = rows[column].to_pylist() if column in rows.column_names else [""] * len(rows)
    first_with: dict[str, int] = {}
    return np.array(
        [first_with.setdefault(own, at) if own.strip() else at for at, own in enumerate(passages)]
    )


def judge(
    confirmation: Confirmation, plan: "Plan", search: Ledger, ledger: Ledger, storage: Storage
) -> dict[str, Any]:
    design, known = confirmation.design, runs_by_settings(ledger)
    runs = [[known[frozen(recipe.with_seed(seed))] for seed in design.seeds] for recipe in design.recipes]
    *finalists, baseline = runs
    completed = {run.number: run for own in runs for run in own if run.outcome == "complete"}
    scores, units_D, notices = _resampled(design, plan, list(completed), storage)

    def paired(own: Runs) -> tuple[Floats, Floats] | None:
        sound = [
            (a.number, b.number)
            for a, b in zip(own, baseline, strict=True)
            if {a.number, b.number} <= scores.keys()
        ]
        ours, theirs = ([scores[pair[side]] for pair in sound] for side in (0, 1))
        return (np.stack(ours, axis=1), np.stack(theirs, axis=1)) if len(sound) > 1 else None

    def is_spoilt(own: Runs) -> bool:
        return any(run.number not in scores for run in own)

    direction = plan.task.directions[design.metric]
    comparisons = []
    for found in compare(list(map(paired, finalists)), units_D, direction == "maximize"):
        # Leaving out a recipe's failures flatters it.
        winner = finalists[found.finalist] if found.verdict == "better" else baseline
        comparisons.append(_comparison(found, design, found.verdict != "inconclusive" and is_spoilt(winner)))
    recipes = [_recipe(recipe, own, search.records) for recipe, own in zip(design.recipes, runs, strict=True)]
    for recipe, own in zip(design.recipes, runs, strict=True):
        if lost := [run for run in own if run.number not in scores]:
            notices.append(
                f"{len(lost)} of {len(own)} runs of {recipe.name} failed, so it cannot win, and those seeds "
                f"are left out. {lost[0].reason or 'A test score is not finite.'}"
            )
    return {
        "state": "complete" if comparisons else "failed",
        "metric": design.metric,
        "direction": direction,
        "objective": plan.spec.search.objective[0],
        "objective_direction": plan.directions[0],
        "seeds": design.seeds,
        "domains": design.domains,
        "finalists": recipes[:-1],
        "baseline": recipes[-1],
        "comparisons": comparisons,
        "notices": [*confirmation.notices, *notices, *_cautions(plan, design, list(completed.values()))],
    }


def _resampled(
    design: Design, plan: "Plan", numbers: Sequence[int], storage: Storage
) -> tuple[dict[int, Floats], list[int], list[str]]:
    """The scores_DR of each run whose scores are finite, the units of each domain, and notices."""
    scores: dict[int, list[Floats]] = {number: [] for number in numbers}
    units_D, notices = [], []
    for domain in design.domains:
        (part,) = plan.corpus.parts_of("test", [domain])
        resamples = Resamples(clusters_of(part.rows), derived_seed("resamples", domain))
        units_D.append(resamples.units)
        columns = set()
        for number in numbers:
            with storage.fetched(predictions_file(number, "test", domain)) as path:
                scores[number].append(resamples.scores(path, design.metric))
                columns.add(
                    frozenset(name for name in stored_table(path).column_names if name.startswith("prob_"))
                )
        if len(columns) > 1:
            notices.append(
                f"On {domain}, the recipes are scored on different classes, so they do not compare."
            )
    return (
        {number: np.array(own) for number, own in scores.items() if np.isfinite(own).all()},
        units_D,
        notices,
    )


def _comparison(found: Comparison, design: Design, is_withheld: bool) -> dict[str, Any]:
    domain = design.domains[found.scope] if isinstance(found.scope, int) else None
    difference, margin = found.difference, found.difference.margin()
    margins = {
        "seeds": difference.with_twice_the_seeds().margin(),
        "test_data": difference.with_twice_the_examples().margin(),
    }
    is_open = found.verdict == "inconclusive" and margin > 0
    return {
        "trial": design.finalists[found.finalist].trial,
        "metric": f"{found.scope if domain is None else f'test/{domain}'}/{design.metric}",
        "scope": found.scope if domain is None else "domain",
        "domain": domain,
        "primary": (found.finalist, found.scope) == (0, "mean"),
        "score": found.baseline_score + difference.value,
        "baseline_score": found.baseline_score,
        "difference": difference.value,
        "low": difference.value - margin,
        "high": difference.value + margin,
        "p_value": found.p_value,
        "verdict": "inconclusive" if is_withheld else found.verdict,
        "seeds": difference.seeds.units,
        "margin_with_twice": margins,
        "needs": min(margins, key=margins.__getitem__) if is_open else None,
    }


def _recipe(recipe: Recipe, runs: Runs, searched: Mapping[int, TrialRecord]) -> dict[str, Any]:
    fresh = [run.objectives[0] for run in runs if run.objectives]
    own = searched[recipe.trial].objectives if recipe.trial is not None else []
    return {
        **recipe.model_dump(),
        "runs": [run.number for run in runs],
        "search_objective": own[0] if own else None,
        "fresh_objective": fmean(fresh) if fresh else None,
        "fresh_error": stdev(fresh) / math.sqrt(len(fresh)) if len(fresh) > 1 else None,
        "luck": own[0] - fmean(fresh) if own and fresh else None,
    }


def _cautions(plan: "Plan", design: Design, runs: Runs) -> list[str]:
    cautions = []
    if isinstance(select_on := plan.spec.search.select_on, list):
        cautions.append(f"The finalists were chosen on the validation data of {listed(select_on)}.")
    if adapted := [domain for domain in design.domains if any(domain in run.adapted_to for run in runs)]:
        cautions.append(f"Some recipes have seen the unlabelled text of {listed(adapted)}.")
    if trained := [domain for domain in design.domains if any(domain in run.trained_on for run in runs)]:
        cautions.append(f"The mean and the worst include domains that were trained on: {listed(trained)}.")
    return [*cautions, *mixed_versions(runs)]
