"""A trial's objective, and its final scores before and after temperature scaling."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import pyarrow as pa

from shiftsweep.analysis.calibration.temperature import LEAST_ERRORS, fit_scaling
from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.analysis.metrics.calibration import measure
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.tasks.base import Evaluation

_SCALED = ("ece", "overconfidence", "underconfidence", "brier", "log_loss")


def objective(by_domain: Sequence[Mapping[str, float]], metric: Metric, is_worst: bool) -> float:
    """Return the mean of a metric over the domains, or its value on the worst one."""
    values = [metrics.get(metric.name, metric.when_undefined) for metrics in by_domain]
    if any(map(math.isnan, values)):
        raise InputError(f"The objective {metric.name} is undefined on a validation split. Choose another.")
    worst = min if metric.direction == "maximize" else max
    return worst(values) if is_worst else fmean(values)


def final_evaluations(
    evaluate: Callable[[str, str], Evaluation], splits: Splits, calibrated_on: Sequence[str]
) -> Iterator[tuple[str, str, Evaluation]]:
    """Evaluate every split but `train`, with a temperature fitted on the validation rows of some domains."""
    validated = {domain: evaluate("validation", domain) for domain in splits.get("validation", {})}
    fitted = {
        domain: (result.forecasts, splits["validation"][domain].row_keys())
        for domain, result in validated.items()
        if domain in calibrated_on and result.forecasts
    }
    scaling = fit_scaling(list(fitted.values()))
    if scaling and scaling.errors < LEAST_ERRORS:
        validated[next(iter(fitted))].notices.append(
            f"and any other source's validation split have under {LEAST_ERRORS} wrong predictions in all, "
            "too few to fit a temperature, so it is 1."
        )
    for split in ("validation", "test", "unlabelled"):
        for domain, examples in splits.get(split, {}).items():
            evaluation = validated[domain] if split == "validation" else evaluate(split, domain)
            if scaling:
                temperatures_N = scaling.temperatures(examples.row_keys())
                evaluation = with_temperature(evaluation, scaling.temperature, temperatures_N)
            yield split, domain, evaluation


def with_temperature(evaluation: Evaluation, temperature: float, temperatures_N: Floats) -> Evaluation:
    """Add the scaled metrics. A row that `temperature` was fitted on has another in `temperatures_N`."""
    metrics = dict(evaluation.metrics)
    if evaluation.forecasts:
        scaled = measure(evaluation.forecasts.outcomes(temperatures_N))
        metrics["temperature"] = temperature
        metrics |= {f"scaled_{name}": scaled[name] for name in _SCALED if not math.isnan(scaled[name])}
    predictions = evaluation.predictions.append_column("temperature", pa.array(temperatures_N))
    return replace(evaluation, metrics=metrics, predictions=predictions)
