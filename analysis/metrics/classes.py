"""The metrics that count right and wrong predictions by class.

Names end in their shape: N rows, I items of their lists, C classes, R weightings of the rows.
"""

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.metrics.rows import WeightedRows
from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.infra.names import class_key

RATES = ("precision", "recall", "f1")
_PER_CLASS = re.compile(rf"({'|'.join(RATES)})\.(.+)", re.IGNORECASE | re.DOTALL)


class Counts(NamedTuple):
    """The weight of the rows that are right, predicted and labelled as each class."""

    hits_RC: Floats
    predicted_RC: Floats
    labelled_RC: Floats

    @staticmethod
    def of(predictions: Predictions, rows: WeightedRows) -> "Counts":
        if (Counts, rows) not in predictions.cache:
            count = Counts._of_items if predictions.has_lists else Counts._of_classes
            predictions.cache[Counts, rows] = count(predictions, rows)
        counts: Counts = predictions.cache[Counts, rows]
        return counts

    @staticmethod
    def _of_classes(predictions: Predictions, rows: WeightedRows) -> "Counts":
        names, predicted_N, labels_N = predictions.classes
        ones_N = np.ones(len(labels_N))
        return Counts(
            rows.sum_by(labels_N, predicted_N == labels_N, len(names)),
            rows.sum_by(predicted_N, ones_N, len(names)),
            rows.sum_by(labels_N, ones_N, len(names)),
        )

    @staticmethod
    def _of_items(predictions: Predictions, rows: WeightedRows) -> "Counts":
        names, rows_I, classes_I, is_predicted_I, is_labelled_I = predictions.items
        items = WeightedRows(rows.groups_N[rows_I], rows.weights_RG)
        kinds = (is_predicted_I & is_labelled_I, is_predicted_I, is_labelled_I)
        return Counts._make(items.sum_by(classes_I, is_counted_I, len(names)) for is_counted_I in kinds)

    def rates(self, rate: str) -> Floats:
        """Return each class's precision, recall or F1, with NaN where that is 0 / 0."""
        if rate == "f1":
            return ratio(2 * self.hits_RC, self.predicted_RC + self.labelled_RC)
        return ratio(self.hits_RC, self.predicted_RC if rate == "precision" else self.labelled_RC)

    def macro(self, rate: str) -> Floats:
        """Average over the classes among the labels or predictions. As in scikit-learn, 0 / 0 adds 0."""
        occurring_R = np.count_nonzero(self.predicted_RC + self.labelled_RC, axis=1)
        return ratio(np.nansum(self.rates(rate), axis=1), occurring_R)


class ClassMetric(Metric):
    """A metric of the task `classification` that needs certain classes among a split's labels."""

    bounds = (0, 1)
    points: float | None = 100
    has_positive_class = False  # If true, a split with two classes is scored on the second.

    @abstractmethod
    def lacks(self, classes: Sequence[str], labelled: Sequence[str]) -> str | None:
        """Say what a split lacks, if no model could be scored on it. `labelled` has the classes with rows."""


class MacroF1(Metric):
    name, bounds, points = "macro_f1", (0, 1), 100

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return Counts.of(predictions, rows).macro("f1")


class BalancedAccuracy(Metric):
    """The mean recall of the classes among the labels."""

    name, bounds, points = "balanced_accuracy", (0, 1), 100

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        counts = Counts.of(predictions, rows)
        return ratio(np.nansum(counts.rates("recall"), axis=1), np.count_nonzero(counts.labelled_RC, axis=1))


class WorstClassRecall(Metric):
    name, bounds, points = "worst_class_recall", (0, 1), 100

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return np.asarray(np.fmin.reduce(Counts.of(predictions, rows).rates("recall"), axis=1))


class Rate(ClassMetric):
    """The precision or recall of the second of two classes, or its macro average over more classes."""

    has_positive_class = True

    def __init__(self, rate: str) -> None:
        self.name, self.when_undefined = rate, _when_undefined(rate)

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        counts = Counts.of(predictions, rows)
        if len(predictions.classes.names) == 2:
            return counts.rates(self.name)[:, 1]
        return counts.macro(self.name)

    def lacks(self, classes: Sequence[str], labelled: Sequence[str]) -> str | None:
        if len(classes) == 2 and classes[1] not in labelled:
            return f"no row of the positive class, {classes[1]}"
        return None


class PerClass(ClassMetric):
    """The precision, recall or F1 of one class, under a name such as `recall.spam`."""

    def __init__(self, rate: str, class_name: str) -> None:
        self.name, self.when_undefined = per_class_name(rate, class_name), _when_undefined(rate)
        self.rate, self.class_name = rate, class_name

    @staticmethod
    def named(name: str) -> "PerClass | None":
        """Return the metric that has exactly this name in the results, if it is one of these."""
        match = _PER_CLASS.fullmatch(name)
        return PerClass(match[1].lower(), unquote(match[2])) if match else None

    @staticmethod
    def among(written: str, classes: Sequence[str]) -> "PerClass":
        """Return the metric that a user means. The class is matched as a label is, in any letter case."""
        rate, _, class_name = written.partition(".")
        by_key = {class_key(name): name for name in classes}
        for key in (class_key(unquote(class_name)), class_key(class_name)):
            if key in by_key:
                return PerClass(rate.lower(), by_key[key])
        raise InputError(f"{written} names {class_name}, which is no class. {suggest(class_name, classes)}")

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        names = predictions.class_names
        if self.class_name not in names:  # This split has merged it with another.
            return np.full(len(rows.weights_RG), np.nan)
        return Counts.of(predictions, rows).rates(self.rate)[:, names.index(self.class_name)]

    def lacks(self, classes: Sequence[str], labelled: Sequence[str]) -> str | None:
        if self.class_name not in classes:
            return f"no class {self.class_name}, because of `merge`"
        return None if self.class_name in labelled else f"no row of the class {self.class_name}"


class Mcc(ClassMetric):
    """Matthews' correlation coefficient, in Gorodkin's form for any number of classes."""

    name, bounds, points = "mcc", (-1, 1), None
    when_undefined = 0.0  # A model that always predicts one class correlates with nothing.

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        hits_RC, predicted_RC, labelled_RC = Counts.of(predictions, rows)
        total_R = labelled_RC.sum(axis=1)
        covariance_R = hits_RC.sum(axis=1) * total_R - (predicted_RC * labelled_RC).sum(axis=1)
        return ratio(covariance_R, np.sqrt(_spread(predicted_RC) * _spread(labelled_RC)))

    def lacks(self, classes: Sequence[str], labelled: Sequence[str]) -> str | None:
        return lone_class(labelled)


def per_class_name(rate: str, class_name: str) -> str:
    """Return a metric's name. A slash is escaped, as it divides `<split>/<domain>/<metric>`."""
    return f"{rate}.{class_name.replace('%', '%25').replace('/', '%2F')}"


def is_per_class(metric: str) -> bool:
    return bool(_PER_CLASS.fullmatch(metric))


def per_class_scores(predictions: Predictions) -> dict[str, float]:
    """Return every class's precision, recall and F1, without those that are undefined."""
    counts = Counts.of(predictions, predictions.unweighted)
    by_rate = {rate: counts.rates(rate)[0] for rate in RATES}
    scores = {}
    for index, class_name in enumerate(predictions.class_names):
        for rate, values_C in by_rate.items():
            if not np.isnan(values_C[index]):
                scores[per_class_name(rate, class_name)] = float(values_C[index])
    return scores


def lone_class(labelled: Sequence[str]) -> str | None:
    return f"only rows of the class {labelled[0]}" if len(labelled) == 1 else None


def ratio(numerators: Floats, denominators: Floats) -> Floats:
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))


def _when_undefined(rate: str) -> float:
    """A model that never predicts a class must lose a search on its precision, and not end it."""
    return 0.0 if rate == "precision" else np.nan


def _spread(counts_RC: Floats) -> Floats:
    # In this form it is exactly 0 for a single class, whatever the rounding of the weights.
    return np.asarray((counts_RC * (counts_RC.sum(axis=1, keepdims=True) - counts_RC)).sum(axis=1))
