"""The built-in metrics. Names end in their shape: N rows, C classes, R weightings of the rows."""

import math

import numpy as np

from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.calibration import MEASURES, Binning, Sums, measures_of, sums_of
from shiftsweep.analysis.metrics.classes import BalancedAccuracy, MacroF1, Mcc, Rate, WorstClassRecall
from shiftsweep.analysis.metrics.forecasts import ClassForecasts, Floats
from shiftsweep.analysis.metrics.ranking import Ranking
from shiftsweep.analysis.metrics.rows import WeightedRows

_LARGEST_EXPONENT = 700.0


class Accuracy(Metric):
    name, bounds, points = "accuracy", (0, 1), 100

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return rows.mean(predictions["prediction"] == predictions["label"])


class CrossEntropy(Metric):
    name, direction, shows_divergence = "loss", "minimize", True

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        forecasts = predictions.forecasts
        assert isinstance(forecasts, ClassForecasts)
        return -rows.mean(forecasts.log_p_NC[np.arange(len(forecasts.labels_N)), forecasts.labels_N])


class AnswerScore(Metric):
    """SQuAD's F1 or exact match, in percent. The task has scored each answer in a column."""

    bounds, points = (0, 100), 1

    def __init__(self, name: str, column: str) -> None:
        self.name, self._column = name, column

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return 100 * rows.mean(predictions[self._column], exact=True)


class TokenLoss(Metric):
    name, direction, shows_divergence = "loss", "minimize", True

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return rows.sum(predictions["nll"]) / rows.sum(predictions["tokens"])


class Perplexity(TokenLoss):
    name = "perplexity"

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        losses_R = super().compute(predictions, rows)
        return np.array([math.inf if loss > _LARGEST_EXPONENT else math.exp(loss) for loss in losses_R])


class BitsPerByte(Metric):
    name, direction = "bits_per_byte", "minimize"

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return rows.sum(predictions["nll"]) / rows.sum(predictions["bytes"]) / math.log(2)


class Calibration(Metric):
    """One of the measures in `metrics.calibration`, which are all computed together."""

    direction = "minimize"

    def __init__(self, name: str) -> None:
        self.name, self.bounds = name, (0, {"brier": 2, "log_loss": math.inf}.get(name, 1))
        # These two need a wrong prediction and a right one.
        self.when_undefined = {"overconfidence": 0.0, "underconfidence": 1.0}.get(name, math.nan)

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        if (Calibration, rows) not in predictions.cache:
            outcomes = predictions.forecasts.outcomes()
            if np.isnan(outcomes.confidence_N).any():  # The model has diverged.
                return np.full(len(rows.weights_RG), math.nan)
            by_group = sums_of(outcomes, Binning(), rows.groups_N)
            totals = Sums._make(rows.weights_RG @ sums for sums in by_group)
            predictions.cache[Calibration, rows] = measures_of(totals, Binning().p)
        return np.asarray(predictions.cache[Calibration, rows][self.name])


CLASS_METRICS = (Accuracy(), MacroF1())
IMBALANCE_METRICS = (
    BalancedAccuracy(),
    WorstClassRecall(),
    Rate("precision"),
    Rate("recall"),
    Mcc(),
    Ranking("auroc"),
    Ranking("average_precision"),
)
ANSWER_METRICS = (AnswerScore("f1", "f1"), AnswerScore("exact_match", "correct"))
LANGUAGE_MODEL_METRICS = (Perplexity(), BitsPerByte(), TokenLoss())
CALIBRATION_METRICS = tuple(Calibration(name) for name in MEASURES)

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        *CLASS_METRICS,
        *IMBALANCE_METRICS,
        *ANSWER_METRICS,
        *LANGUAGE_MODEL_METRICS,
        *CALIBRATION_METRICS,
    )
}
