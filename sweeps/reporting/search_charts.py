"""The report's charts of the search: budget, settings, learning curves and trade-offs."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from optuna import create_study, create_trial
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.samplers import RandomSampler

from shiftsweep.analysis.budget import expected_best
from shiftsweep.analysis.report import charts
from shiftsweep.analysis.report.page import Chart, Section
from shiftsweep.sweeps.config.arms import method_name
from shiftsweep.sweeps.config.distributions import Range
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.wording import value_text

Locate = Callable[[TrialRecord], tuple[float | None, float | None]]

_LEAST_FOR_IMPORTANCE, _ENOUGH_FOR_IMPORTANCE = 5, 30  # These are numbers of trials.
_MOST_SLICES = 12
_MOST_CURVES = 200
_LEADERS = 3
_OUTLIER = 10  # A curve that rises this many times above the best trial's is left out.


def budget(sweep: ReportData) -> Section:
    if len(sweep.scored) < 2:
        return Section("Budget")
    curves = {}
    for name, records in _by_method(sweep, sweep.scored).items():
        by_recipe = defaultdict(list)
        for record in records:
            by_recipe[record.recipe].append(record.metrics["objective"])
        curves[name] = expected_best([fmean(seeds) for seeds in by_recipe.values()], sweep.higher_is_better)
    cautions = [
        "The best objective to expect from fewer of these recipes, drawn at random. The band is one standard "
        "deviation to either side."
    ]
    if any(record.outcome == "pruned" for record in sweep.scored):
        cautions.append("A pruned trial counts with its last score.")
    if sweep.config.search.sampler in ("tpe", "gp"):
        cautions.append("Later trials learnt from earlier ones, so small budgets look too good.")
    figure = charts.budget_curves(curves, f"expected best {sweep.metric}")
    return Section("Budget", charts=[Chart.of(figure, " ".join(cautions))])


def settings(sweep: ReportData) -> Section:
    searched = [
        name for name in sweep.results.searched if any(name in trial.params for trial in sweep.scored)
    ]
    if len(sweep.scored) < 2 or not searched:
        return Section("Settings")
    drawn, remarks = [], []
    count = len(sweep.scored)
    if len(searched) > 1 and count < _LEAST_FOR_IMPORTANCE:
        remarks.append(f"Importance needs {_LEAST_FOR_IMPORTANCE} scored trials, and the sweep has {count}.")
    elif len(searched) > 1:
        importances = _importances(sweep)
        searched.sort(key=lambda name: -importances.get(name, 0))
        caption = f"What matters for being among the best of {count} trials (Optuna's PED-ANOVA)."
        if count > len(sweep.completed):
            caption += " A pruned trial ranks by how far it got, and then by its score there."
        if count < _ENOUGH_FOR_IMPORTANCE:
            caption += " With so few trials, this order is only a hint."
        bars = {name: importances.get(name, 0) for name in searched[:_MOST_SLICES]}
        drawn.append(Chart.of(charts.bars(bars, "importance"), caption))
    drawn += [_slice(sweep, name) for name in searched[:_MOST_SLICES]]
    return Section("Settings", remarks, charts=drawn)


def learning_curves(sweep: ReportData) -> Section:
    order = [*sweep.completed, *(record for record in sweep.trials if record.outcome != "complete")]
    drawn = []
    for name, label in (("objective", f"validation {sweep.metric}"), ("train/loss", "training loss")):
        # One trial that explodes would flatten all the others.
        ceiling = _OUTLIER * max((y for _, y in _curve(order[0], name)), default=0) if order else 0
        lines = []
        for record in order[:_MOST_CURVES]:
            curve = _curve(record, name)
            if curve and (not ceiling or max(y for _, y in curve) <= ceiling):
                lines.append((record, curve))
        if any(len(curve) > 1 for _, curve in lines):
            leaders = {
                f"trial {record.number}": (sweep.methods.index(method_name(record.params)), curve)
                for record, curve in lines[:_LEADERS]
            }
            figure = charts.learning_curves(leaders, [curve for _, curve in lines[_LEADERS:]], label)
            caption = (
                f"The {label} of {len(lines):,} of {len(order):,} trials. The best have their method's "
                "colour, and a grey dot is where another ended."
            )
            drawn.append(Chart.of(figure, caption))
    return Section("Learning curves", charts=drawn)


def trade_offs(sweep: ReportData) -> Section:
    trials = {trial["number"]: trial for trial in sweep.results.to_dict()["trials"]}

    def source_and_target(record: TrialRecord) -> tuple[float | None, float | None]:
        scores = [record.metrics.get(f"validation/{domain}/{sweep.metric}") for domain in record.trained_on]
        known = [score for score in scores if score is not None]
        trial = trials[record.number]
        is_unseen = set(trial["targets"]).isdisjoint(record.trained_on)
        return fmean(known) if known else None, trial["test"] if is_unseen else None

    drawn = []
    if len(_points(sweep.completed, source_and_target)) > 1:
        labels = f"validation {sweep.metric} of the sources", f"unseen test {sweep.metric}"
        caption = (
            "Source against target. Where the points do not rise together, the sources are a poor guide."
        )
        figure = _scatter(sweep, _by_method(sweep, sweep.completed), source_and_target, labels)
        drawn.append(Chart.of(figure, caption))
    first, *others = sweep.results.objectives
    front = {number for number, trial in trials.items() if trial["pareto"]}
    series = {
        "Pareto front": [record for record in sweep.completed if record.number in front],
        "beaten": [record for record in sweep.completed if record.number not in front],
    }
    for other in others if sweep.best and sweep.best.objectives else ():
        figure = _scatter(sweep, series, _objectives(first, other), (first, other))
        drawn.append(Chart.of(figure, "The Pareto front: the trials that no other beats on every objective."))
    return Section("Trade-offs", charts=drawn)


def _by_method(sweep: ReportData, records: Sequence[TrialRecord]) -> dict[str, list[TrialRecord]]:
    """Group the records by method. Every method has an entry, in the order that gives it its colour."""
    return {name: [trial for trial in records if method_name(trial.params) == name] for name in sweep.methods}


def _importances(sweep: ReportData) -> dict[str, float]:
    """PED-ANOVA reads only the order of the trials, so their scores at different rungs need not compare."""
    sign = -1 if sweep.higher_is_better else 1
    keys = {record.number: (-record.progress, sign * record.metrics["objective"]) for record in sweep.scored}
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values())))}
    study = create_study(direction="minimize", sampler=RandomSampler())
    for number, key in keys.items():
        trial = sweep.ledger.frozen(number)
        study.add_trial(
            create_trial(params=trial.params, distributions=trial.distributions, value=ranks[key])
        )
    evaluator = PedAnovaImportanceEvaluator(target_quantile=min(0.4, max(0.1, 5 / len(keys))))
    with warnings.catch_warnings(action="ignore"):
        importances = get_param_importances(study, evaluator=evaluator)
    return {
        name: sum(value for key, value in importances.items() if name in (key, key.rpartition("@")[0]))
        for name in sweep.results.searched
    }


def _slice(sweep: ReportData, name: str) -> Chart:
    distribution = sweep.config.distribution(name)
    choices = [] if isinstance(distribution, Range) else list(distribution.values)

    def locate(record: TrialRecord) -> tuple[float | None, float | None]:
        if name not in record.params or (choices and record.params[name] not in choices):
            return None, None
        value = record.params[name]
        return choices.index(value) if choices else value, record.metrics.get("objective")

    figure = _scatter(
        sweep,
        _by_method(sweep, sweep.completed),
        locate,
        (name, f"validation {sweep.metric}"),
        faint=_points([record for record in sweep.scored if record.outcome == "pruned"], locate),
        # Only the last part of a hub name is shown, which is the part that differs.
        ticks=[value_text(choice).rpartition("/")[2] for choice in choices],
        log=isinstance(distribution, Range) and distribution.kind == "log_uniform",
    )
    return Chart.of(figure, f"The objective against {name}.")


def _scatter(
    sweep: ReportData,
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
    points = [point for point in record.history if name in point["metrics"]]
    return [(point["progress"], point["metrics"][name]) for point in points]
