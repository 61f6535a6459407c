"""The metrics of tasks that predict a set for each row: of labels, or of entities.

Names end in their shape: N rows, C classes, R weightings of the rows.
"""

import numpy as np

from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.classes import Counts, MacroF1, ratio
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.metrics.ranking import average_precision
from shiftsweep.analysis.metrics.rows import WeightedRows


class MicroRate(Metric):
    """Precision, recall or F1 over the items of all classes together."""

    bounds, points, when_undefined = (0, 1), 100, 0.0

    def __init__(self, name: str, rate: str) -> None:
        self.name, self._rate = name, rate

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        totals = Counts._make(sums_RC.sum(axis=1, keepdims=True) for sums_RC in Counts.of(predictions, rows))
        return totals.rates(self._rate)[:, 0]


class ExactSet(Metric):
    name, bounds, points = "exact_match", (0, 1), 100

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        items = predictions.items
        mistakes_N = np.bincount(
            items.rows_I, items.is_predicted_I != items.is_labelled_I, len(rows.groups_N)
        )
        return rows.mean(mistakes_N == 0)


class LabelRanking(Metric):
    """The mean average precision of the labels that some row has."""

    name, bounds, points = "average_precision", (0, 1), 100

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        items = predictions.items
        positive_RC = Counts.of(predictions, rows).labelled_RC
        total_R = np.zeros(len(positive_RC))
        for index in np.flatnonzero(positive_RC.any(axis=0)):
            is_positive_N = np.zeros(len(rows.groups_N), bool)
            is_positive_N[items.rows_I[items.is_labelled_I & (items.classes_I == index)]] = True
            scores_N = predictions[f"prob_{items.names[index]}"]
            if np.isnan(scores_N).any():  # The model has diverged.
                return np.full(len(total_R), np.nan)
            total_R += np.nan_to_num(average_precision(scores_N, is_positive_N, rows))
        return ratio(total_R, np.count_nonzero(positive_RC, axis=1))


class MeanLoss(Metric):
    name, direction, shows_divergence = "loss", "minimize", True

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return rows.mean(predictions["loss"])


ENTITY_METRICS = tuple(MicroRate(rate, rate) for rate in ("f1", "precision", "recall"))
MULTI_LABEL_METRICS = (MicroRate("micro_f1", "f1"), MacroF1(), LabelRanking(), ExactSet())
