"""The metrics of predicted numbers. Names end in their shape: N rows, R weightings of the rows."""

import math

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.metrics.rows import WeightedRows


class Pearson(Metric):
    name, bounds = "pearson", (-1, 1)
    when_undefined = 0.0  # A model that always predicts one number correlates with nothing.

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        predicted_N, labels_N = predictions["prediction"], predictions["label"]
        return rows.apply(lambda weights_N: _correlation(predicted_N, labels_N, weights_N))


class Spearman(Pearson):
    name = "spearman"

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        places = [np.unique(predictions[name], return_inverse=True)[1] for name in ("prediction", "label")]
        return rows.apply(
            lambda weights_N: _correlation(
                _ranks(places[0], weights_N), _ranks(places[1], weights_N), weights_N
            )
        )


class Rmse(Metric):
    name, direction, bounds, shows_divergence = "rmse", "minimize", (0, math.inf), True

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return np.sqrt(rows.mean((predictions["prediction"] - predictions["label"]) ** 2))


class Mae(Metric):
    name, direction, bounds = "mae", "minimize", (0, math.inf)

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        return rows.mean(np.abs(predictions["prediction"] - predictions["label"]))


def _ranks(places_N: NDArray[np.int64], weights_N: Floats) -> Floats:
    """Return mid-ranks, where a weight counts as that many copies of a row."""
    tied = np.bincount(places_N, weights_N)
    return np.asarray(tied.cumsum() - tied / 2)[places_N]


def _correlation(x_N: Floats, y_N: Floats, weights_N: Floats) -> float:
    if not (np.ptp(x_N[weights_N > 0]) > 0 and np.ptp(y_N[weights_N > 0]) > 0):
        return math.nan
    x_N, y_N = x_N - np.average(x_N, weights=weights_N), y_N - np.average(y_N, weights=weights_N)
    spread = math.sqrt((weights_N @ x_N**2) * (weights_N @ y_N**2))
    return float(np.clip(weights_N @ (x_N * y_N) / spread, -1, 1))


REGRESSION_METRICS = (Pearson(), Spearman(), Rmse(), Mae())
