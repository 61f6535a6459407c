"""Calibration beside a task's own scores: as the model is, and after temperature scaling."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import pyarrow as pa

from shiftsweep.analysis.calibration.forecasts import Outcomes
from shiftsweep.analysis.calibration.measures import MEASURES, WHERE_UNDEFINED, measure
from shiftsweep.analysis.calibration.temperature import LEAST_ERRORS, Scaling, fit_scaling
from shiftsweep.trainables.examples import Examples, Splits
from shiftsweep.trainables.tasks.base import Evaluation, Task

_SCALED = ("ece", "overconfidence", "underconfidence", "brier", "log_loss")


def scored(evaluation: Evaluation) -> Evaluation:
    if evaluation.forecasts is None:
        return evaluation
    return replace(
        evaluation, metrics=evaluation.metrics | _metrics(evaluation.forecasts.outcomes(), MEASURES)
    )


def objective(by_domain: Sequence[Mapping[str, float]], metric: str, task: Task, is_worst: bool) -> float:
    """The domains' mean, or the worst one's."""
    values = [{**WHERE_UNDEFINED, **metrics}[metric] for metrics in by_domain]
    worst = min if task.directions[metric] == "maximize" else max
    return worst(values) if is_worst else fmean(values)


def final_evaluations(
    evaluate: Callable[[str, str], Evaluation], splits: Splits, calibrated_on: Sequence[str]
) -> Iterator[tuple[str, str, Evaluation]]:
    """Of every split but `train`. The temperature is fitted on these domains' validation rows."""
    validated = {domain: evaluate("validation", domain) for domain in splits.get("validation", {})}
    fitted = {
        domain: (found.forecasts, splits["validation"][domain].row_keys())
        for domain, found in validated.items()
        if domain in calibrated_on and found.forecasts
    }
    scaling = fit_scaling(list(fitted.values()))
    if scaling and scaling.errors < LEAST_ERRORS:
        validated[next(iter(fitted))].notices.append(
            f"and any other source's validation split have under {LEAST_ERRORS} wrong predictions in all, "
            "too few to fit a temperature, so it is 1."
        )
    for split in ("validation", "test", "unlabelled"):
        for domain, examples in splits.get(split, {}).items():
            evaluation = scored(validated[domain] if split == "validation" else evaluate(split, domain))
            yield split, domain, _scaled(evaluation, scaling, examples) if scaling else evaluation


def _scaled(evaluation: Evaluation, scaling: Scaling, examples: Examples) -> Evaluation:
    temperatures_N = scaling.temperatures(examples.row_keys())
    metrics = dict(evaluation.metrics)
    if evaluation.forecasts:
        scaled = _metrics(evaluation.forecasts.outcomes(temperatures_N), _SCALED)
        metrics |= {"temperature": scaling.temperature, **{f"scaled_{name}": v for name, v in scaled.items()}}
    predictions = evaluation.predictions.append_column("temperature", pa.array(temperatures_N))
    return replace(evaluation, metrics=metrics, predictions=predictions)


def _metrics(outcomes: Outcomes, names: Sequence[str]) -> dict[str, float]:
    values = measure(outcomes)
    return {
        name: values[name] for name in names if name not in WHERE_UNDEFINED or math.isfinite(values[name])
    }
