"""The report's charts of the search: budget, settings, learning curves and trade-offs."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from shiftsweep.analysis.budget import expected_best
from shiftsweep.analysis.report import charts
from shiftsweep.analysis.report.page import Chart, Section
from shiftsweep.sweeps.reporting.standings import trials_by_method
from shiftsweep.sweeps.reporting.sweep import Sweep
from shiftsweep.sweeps.search.distributions import Range
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.sweeps.search.space import stored_distribution
from shiftsweep.sweeps.wording import value_text

Locate = Callable[[TrialRecord], tuple[float | None, float | None]]

_LEAST_FOR_IMPORTANCE = 8  # completed trials
_MOST_SLICES = 12
_MOST_CURVES = 200
_LEADERS = 3
_OUTLIER = 10  # times the best objective, where lower is better


def budget(sweep: Sweep) -> Section:
    if len(sweep.scored) < 2:
        return Section("Budget")
    curves = {
        name: expected_best([record.metrics["objective"] for record in own], sweep.higher_is_better)
        for name, own in trials_by_method(sweep.scored).items()
    }
    cautions = [
        "The best objective to expect from fewer of these trials, drawn at random, ± one standard deviation."
    ]
    if any(record.outcome == "pruned" for record in sweep.scored):
        cautions.append("A pruned trial counts with its last score.")
    if sweep.manifest.sweep["search"]["sampler"] in ("tpe", "gp"):
        cautions.append("Later trials learnt from earlier ones, so small budgets look too good.")
    figure = charts.budget_curves(curves, f"expected best {sweep.metric}")
    return Section("Budget", charts=[Chart.of(figure, " ".join(cautions))])


def settings(sweep: Sweep) -> Section:
    searched = [n for n in sweep.results.searched if any(n in record.params for record in sweep.scored)]
    if len(sweep.scored) < 2 or not searched:
        return Section("Settings")
    drawn, remarks = [], []
    completed = sum(bool(record.objectives) for record in sweep.completed)
    if len(searched) > 1 and completed < _LEAST_FOR_IMPORTANCE:
        remarks.append(
            f"Importance needs {_LEAST_FOR_IMPORTANCE} completed trials, and the sweep has {completed}."
        )
    elif len(searched) > 1:
        importances = _importances(sweep, completed)
        searched.sort(key=lambda name: -importances.get(name, 0))
        caption = f"What matters for being among the best of {completed} trials (Optuna's PED-ANOVA)."
        figure = charts.bars(
            {name: importances.get(name, 0) for name in searched[:_MOST_SLICES]}, "importance"
        )
        drawn.append(Chart.of(figure, caption))
    drawn += [_slice(sweep, name) for name in searched[:_MOST_SLICES]]
    return Section("Settings", remarks, charts=drawn)


def learning_curves(sweep: Sweep) -> Section:
    order = [*sweep.completed, *(record for record in sweep.trials if record.outcome != "complete")]
    drawn = []
    for name, label in (("objective", f"validation {sweep.metric}"), ("train/loss", "training loss")):
        curves = {f"trial {record.number}": _curve(record, name) for record in order[:_MOST_CURVES]}
        # One trial that explodes would flatten all the others.
        ceiling = _OUTLIER * max((y for _, y in next(iter(curves.values()), ())), default=0)
        lines = [
            (key, own)
            for key, own in curves.items()
            if own and (not ceiling or max(y for _, y in own) <= ceiling)
        ]
        if any(len(own) > 1 for _, own in lines):
            figure = charts.learning_curves(
                dict(lines[:_LEADERS]), [own for _, own in lines[_LEADERS:]], label
            )
            drawn.append(
                Chart.of(
                    figure, f"The {label} of {len(lines):,} of {len(order):,} trials, the best in colour."
                )
            )
    return Section("Learning curves", charts=drawn)


def trade_offs(sweep: Sweep) -> Section:
    def source_and_target(record: TrialRecord) -> tuple[float | None, float | None]:
        own = [record.metrics.get(f"validation/{domain}/{sweep.metric}") for domain in record.trained_on]
        known = [score for score in own if score is not None]
        return fmean(known) if known else None, sweep.mean_test_score(record, sweep.unseen_by(record))

    drawn = []
    if len(_points(sweep.completed, source_and_target)) > 1:
        labels = f"validation {sweep.metric} of the sources", f"unseen test {sweep.metric}"
        caption = (
            "Source against target. Where the points do not rise together, the sources are a poor guide."
        )
        drawn.append(
            Chart.of(_scatter(sweep, trials_by_method(sweep.completed), source_and_target, labels), caption)
        )
    first, *others = sweep.results.objectives
    front = {trial["number"] for trial in sweep.results.to_dict()["trials"] if trial["pareto"]}
    series = {
        "Pareto front": [record for record in sweep.completed if record.number in front],
        "beaten": [record for record in sweep.completed if record.number not in front],
    }
    for other in others if sweep.best and sweep.best.objectives else ():
        figure = _scatter(sweep, series, _objectives(first, other), (first, other))
        drawn.append(Chart.of(figure, "The Pareto front: the trials that no other beats on every objective."))
    return Section("Trade-offs", charts=drawn)


def _importances(sweep: Sweep, completed: int) -> dict[str, float]:
    sign = -1 if sweep.higher_is_better else 1
    evaluator = PedAnovaImportanceEvaluator(target_quantile=min(0.4, max(0.1, 5 / completed)))
    with warnings.catch_warnings(action="ignore"):
        found = get_param_importances(
            sweep.ledger.study, evaluator=evaluator, target=lambda trial: sign * trial.values[0]
        )
    return {
        name: sum(value for key, value in found.items() if name in (key, key.rpartition("@")[0]))
        for name in sweep.results.searched
    }


def _slice(sweep: Sweep, name: str) -> Chart:
    distribution = stored_distribution(sweep.manifest.sweep, name)
    choices = [] if isinstance(distribution, Range) else list(distribution.values)

    def locate(record: TrialRecord) -> tuple[float | None, float | None]:
        if name not in record.params:
            return None, None
        value = record.params[name]
        return choices.index(value) if choices else value, record.metrics.get("objective")

    figure = _scatter(
        sweep,
        {"complete": sweep.completed},
        locate,
        (name, f"validation {sweep.metric}"),
        faint=_points([record for record in sweep.scored if record.outcome == "pruned"], locate),
        # Of a hub name, the part that differs.
        ticks=[value_text(choice).rpartition("/")[2] for choice in choices],
        log=isinstance(distribution, Range) and distribution.kind == "log_uniform",
    )
    return Chart.of(figure, f"The objective against {name}.")


def _scatter(
    sweep: Sweep,
    series: Mapping[str, Sequence[TrialRecord]],
    locate: Locate,
    labels: tuple[str, str],
    **more: Any,
) -> Any:
    points = {name: _points(records, locate) for name, records in series.items()}
    return charts.scatter(points, labels, _points([sweep.best] if sweep.best else [], locate), **more)


def _points(records: Sequence[TrialRecord], locate: Locate) -> list[tuple[float, float]]:
    return [(x, y) for x, y in map(locate, records) if x is not None and y is not None]


def _objectives(first: str, other: str) -> Locate:
    return lambda record: (record.metrics.get(f"objective/{first}"), record.metrics.get(f"objective/{other}"))


def _curve(record: TrialRecord, name: str) -> list[tuple[float, float]]:
    return [
        (point["progress"], point["metrics"][name]) for point in record.history if name in point["metrics"]
    ]
