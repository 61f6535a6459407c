"""A model's predictions on the source or the target. Array names end in their shape: N rows, C classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shiftsweep.analysis import predictions
from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.builtin import CLASS_METRICS, METRICS
from shiftsweep.analysis.metrics.forecasts import ClassForecasts, Floats, logarithm
from shiftsweep.analysis.metrics.rows import WeightedRows
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.tables import Table

BUILT_IN_METRICS = (*(metric.name for metric in CLASS_METRICS), "log_loss", "brier")


@dataclass(frozen=True)
class Side:
    """A model's predictions on one domain. Without a label, `labels_N` is -1 and `correct_N` is NaN."""

    table: Table
    classes: Sequence[str]  # This is empty if the file has no probabilities.
    p_NC: Floats
    labels_N: NDArray[np.int64]
    confidence_N: Floats | None
    correct_N: Floats

    def __len__(self) -> int:
        return len(self.correct_N)

    def only(self, kept_N: NDArray[np.bool_]) -> "Side":
        """Return the kept rows. The table keeps all of them."""
        confidence_N = None if self.confidence_N is None else self.confidence_N[kept_N]
        p_NC, labels_N = self.p_NC[kept_N], self.labels_N[kept_N]
        return Side(self.table, self.classes, p_NC, labels_N, confidence_N, self.correct_N[kept_N])


@dataclass(frozen=True)
class WeightedScore:
    known_N: NDArray[np.bool_]
    # This takes weights for the known rows, which sum to 1.
    of: Callable[[Floats], float]
    lowest: float
    highest: float
    deviation: float = 0.0  # If the metric is a mean over the rows, this is their standard deviation.


def side_of(table: Table) -> Side:
    classes, p_NC = predictions.class_probabilities(table)
    labels_N = np.full(len(table), predictions.UNLABELLED)
    correct_N, confidence_N = np.full(len(table), np.nan), None
    if classes:
        p_NC /= p_NC.sum(axis=1, keepdims=True)
        confidence_N = p_NC.max(axis=1)
        if predictions.label_column(table):
            labels_N = predictions.labels_of(table, classes)
            outcomes = ClassForecasts(logarithm(p_NC), labels_N).outcomes()
            correct_N = np.where(labels_N < 0, np.nan, outcomes.correct_N)
    elif table.find("confidence"):
        confidence_N = predictions.confidences_of(table)
    if table.find("correct") and np.isnan(correct_N).all():
        flags_N = predictions.correctness_of(table)
        correct_N = np.where(flags_N < 0, np.nan, flags_N)
    return Side(table, classes, p_NC, labels_N, confidence_N, correct_N)


def metric_of(side: Side, name: str) -> WeightedScore | None:
    """Return a built-in metric or a column's mean, or None if no row of this side has what it needs."""
    if name == "accuracy":  # A file may have only the column `correct`.
        values_N = side.correct_N
    elif METRICS.get(name) in CLASS_METRICS:
        return _of_classes(side, METRICS[name]) if (side.labels_N >= 0).any() else None
    elif name in BUILT_IN_METRICS and (side.labels_N >= 0).any():
        outcomes = ClassForecasts(logarithm(side.p_NC), side.labels_N).outcomes()
        values_N = np.where(side.labels_N < 0, np.nan, getattr(outcomes, f"{name}_N"))
    else:
        values_N = side.table.numbers(name) if side.table.find(name) else np.full(len(side), np.nan)
    known_N = np.isfinite(values_N)
    if not len(values := values_N[known_N]):
        return None
    ends = (0.0, 1.0) if name == "accuracy" else (float(values.min()), float(values.max()))
    return WeightedScore(known_N, lambda weights: float(weights @ values), *ends, float(values.std()))


def required_metric(side: Side, name: str) -> WeightedScore:
    if metric := metric_of(side, name):
        return metric
    if name not in BUILT_IN_METRICS:
        raise InputError(
            f"--metric is {name}, but {side.table.source} has no such column of numbers. "
            f"Name one of its columns, or one of: {listed(BUILT_IN_METRICS)}."
        )
    alternative = ", or a column `correct`" if name == "accuracy" else ""
    raise InputError(
        f"{side.table.source} is the source, so for {name} it needs `label` and a `prob_<class>` for each "
        f"class{alternative}. It has {listed(side.table.names)}."
    )


def _of_classes(side: Side, metric: Metric) -> WeightedScore:
    known_N = side.labels_N >= 0
    columns = {"prediction": side.p_NC[known_N].argmax(axis=1), "label": side.labels_N[known_N]}
    known = Predictions(pa.table(columns))
    return WeightedScore(
        known_N, lambda weights: metric.compute(known, WeightedRows.weighted(weights))[0], *metric.bounds
    )
