"""Choosing the metric of a comparison, and scoring every run on the shared rows and their resamples.

Array names end in their shape: N rows, C classes, S seeds, R test sets (the real one, then its resamples).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.analysis.metrics.classes import ClassMetric
from shiftsweep.analysis.metrics.forecasts import (
    AnswerForecasts,
    ClassForecasts,
    Floats,
    Forecasts,
    logarithm,
)
from shiftsweep.analysis.metrics.rows import MOST_UNDEFINED, Resamples
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.sweeps.commands.compare.matching import Entrant, SharedRows
from shiftsweep.sweeps.commands.recipe_runs import class_metric, class_metrics, recorded_metrics
from shiftsweep.sweeps.tasks.registry import TASKS, find_metrics

_PER_TOKEN = ("perplexity", "loss")


@dataclass(frozen=True)
class Scored:
    """One domain's scores, for each sweep. There are none if the metric is undefined there."""

    rows: SharedRows
    units: int
    scores_SR: Sequence[Floats]
    is_filled: Sequence[bool]  # These sweeps' runs all have the metric's `when_undefined` for a score.


def choose_metric(
    entrants: Sequence[Entrant], shared: Sequence[SharedRows], written: str | None, notices: list[str]
) -> Metric:
    first = entrants[0]
    objectives = dict.fromkeys(entrant.sweep.config.search.objective[0] for entrant in entrants)
    metric = _metric_named(entrants, written or next(iter(objectives)))
    is_language_model = "bits_per_byte" in recorded_metrics([first.recipe])
    if is_language_model and metric.name in _PER_TOKEN and _tokens_differ(entrants, shared):
        if written:
            raise InputError(
                f"--metric is {written}, but the sweeps' tokenisers differ, so a token is no common unit. "
                "Use bits_per_byte."
            )
        notices.append("The sweeps' tokenisers differ, so they are compared by bits_per_byte.")
        return METRICS["bits_per_byte"]
    if not metric.is_resamplable:
        default = first.sweep.task_spec.task_class.metrics[0]
        if written:
            raise InputError(f"--metric is {written}, which a single row does not have. Use {default.name}.")
        notices.append(f"The sweeps are compared by {default.name}, as a single row has no {metric.name}.")
        return default
    if not written and len(objectives) > 1:
        notices.append(
            f"The objectives differ ({listed(objectives)}). --metric names another than the first."
        )
    return metric


def score_domain(
    entrants: Sequence[Entrant], rows: SharedRows, metric: Metric, notices: list[str]
) -> Scored | None:
    """Return None if the sweeps cannot be compared on these rows by any metric."""
    resamples = Resamples(rows.clusters(entrants[0]), derived_seed("resamples", rows.domain))
    if resamples.units < 2:
        notices.append(f"{rows.domain} is left out, as the sweeps share only one example or passage of it.")
        return None
    # A recipe's runs all have the same columns and labels.
    firsts = [
        entrant.predictions(entrant.recipe.runs[0], places)
        for entrant, places in zip(entrants, rows.places, strict=True)
    ]
    columns = list(
        dict.fromkeys(name for table in firsts for name in table.column_names if name.startswith("prob_"))
    )
    has_classes = bool(class_metrics(entrants[0].sweep))
    if (
        entrants[0].sweep.config.labels
        and "label" in firsts[0].column_names
        and any(not table["label"].equals(firsts[0]["label"]) for table in firsts)
    ):
        notices.append(
            f"{rows.domain} is left out, as `merge` has the models scored on different classes there."
        )
        return None
    undefined = Scored(rows, resamples.units, [], [])
    if has_classes and isinstance(metric, ClassMetric):
        classes = [name.removeprefix("prob_") for name in columns]
        if lack := metric.lacks(classes, firsts[0]["label"].unique().to_pylist()):
            notices.append(f"{metric.name} is undefined on {rows.domain}, whose shared rows have {lack}.")
            return undefined

    by_sweep, is_filled = [], []
    for entrant, places, table in zip(entrants, rows.places, firsts, strict=True):
        tables = (
            entrant.predictions(run, places) if index else table
            for index, run in enumerate(entrant.recipe.runs)
        )
        scores_SR = np.array([metric.scores(_predictions(table, columns), resamples) for table in tables])
        is_missing_S = np.isnan(scores_SR[:, 0])
        if is_missing_S.any() and np.isfinite(metric.when_undefined):
            notices.append(
                f"On {rows.domain}, {is_missing_S.sum()} of the {len(scores_SR)} runs of {entrant.name} "
                f"have no {metric.name}. As in a search, that counts as {metric.when_undefined:g}."
            )
        by_sweep.append(np.where(np.isnan(scores_SR), metric.when_undefined, scores_SR))
        is_filled.append(bool(is_missing_S.all()))
    # A resample may lack a rare class that the real rows have.
    is_defined_R = np.isfinite(np.vstack(by_sweep)).all(axis=0)
    if not is_defined_R[0] or 1 - is_defined_R.mean() > MOST_UNDEFINED:
        notices.append(
            f"{rows.domain} is not compared, as {metric.name} is undefined for some runs or resamples of it, "
            "as when a class has under 3 rows."
        )
        return undefined
    return Scored(rows, resamples.units, [scores_SR[:, is_defined_R] for scores_SR in by_sweep], is_filled)


def _metric_named(entrants: Sequence[Entrant], written: str) -> Metric:
    first, name = entrants[0].sweep, written.lower()
    if metric := class_metric(first, written):
        return metric
    for entrant in entrants:
        config = entrant.sweep.config
        # A plug-in is imported only if it is wanted.
        if name in entrant.sweep.manifest.metrics and config.metrics:
            for metric in find_metrics(config.metrics, entrant.sweep.plugin_folder):
                if metric.name == name:
                    return metric
    for metric in first.task_spec.sample_metrics:
        if metric.name == name:
            return metric
    # The task's class knows best, but importing it takes seconds. Only `loss` differs between tasks.
    if (
        first.config.task in TASKS
        and name != "loss"
        and name in METRICS
        and name in recorded_metrics([entrants[0].recipe])
    ):
        return METRICS[name]
    of_task = {metric.name: metric for metric in first.task_spec.task_class.metrics}
    if name not in of_task:
        raise InputError(
            f"--metric is {written}, which is no metric of this task. {suggest(written, of_task)}"
        )
    return of_task[name]


def _tokens_differ(entrants: Sequence[Entrant], shared: Sequence[SharedRows]) -> bool:
    """Return whether any text has another number of tokens in one sweep than in another."""
    for rows in shared:
        first, *others = (
            entrant.predictions(entrant.recipe.runs[0], places)["tokens"]
            for entrant, places in zip(entrants, rows.places, strict=True)
        )
        if not all(map(first.equals, others)):
            return True
    return False


def _predictions(table: pa.Table, probabilities: Sequence[str]) -> Predictions:
    """Put the classes in one order for all the sweeps. A class that a model lacks has the probability 0."""
    columns = {name: table[name] for name in table.column_names if name not in probabilities}
    for name in probabilities:
        columns[name] = table[name].fill_null(0) if name in table.column_names else np.zeros(len(table))
    table = pa.table(columns)
    return Predictions(table, partial(_forecasts, table, probabilities))


def _forecasts(table: pa.Table, probabilities: Sequence[str]) -> Forecasts | None:
    if probabilities:
        p_NC = np.column_stack([table[name].to_numpy() for name in probabilities])
        return ClassForecasts(logarithm(p_NC), Predictions(table).classes.labels_N)
    if {"candidates", "correct"} <= set(table.column_names):
        return AnswerForecasts.of(table["candidates"].to_pylist(), table["correct"].to_pylist())
    return None
