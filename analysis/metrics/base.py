"""The interface of a metric, and the predictions that it scores."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.forecasts import Floats, Forecasts
from shiftsweep.analysis.metrics.rows import WeightedRows
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.tracebacks import locate

if TYPE_CHECKING:  # Training needs only torch and transformers.
    import pyarrow as pa


class Predictions:
    """A model's predictions on one labelled split. `predictions["label"]` is a column, as a NumPy array."""

    def __init__(
        self, table: pa.Table, load_forecasts: Callable[[], Forecasts | None] = lambda: None
    ) -> None:
        self.table, self._load_forecasts = table, load_forecasts
        self.cache: dict[object, Any] = {}  # Metrics that share work keep its result here.

    def __getitem__(self, column: str) -> NDArray[Any]:
        if column not in self.table.column_names:
            names = listed(self.table.column_names)
            raise InputError(f"A metric reads the column {column}, but this task's predictions have {names}.")
        return np.asarray(self.table[column].to_numpy())

    @cached_property
    def forecasts(self) -> Forecasts:
        """The log-probabilities, which keep the precision that the `prob_` columns lose."""
        if (forecasts := self._load_forecasts()) is None:
            raise InputError("A metric reads probabilities, but this task's predictions have none.")
        return forecasts

    @cached_property
    def class_indices(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The predicted and true classes. Those that occur are numbered in their columns' order."""
        occurring, indices_2N = np.unique([self["prediction"], self["label"]], return_inverse=True)
        columns = self.table.column_names
        if all(f"prob_{name}" in columns for name in occurring):
            ranks = np.argsort(np.argsort([columns.index(f"prob_{name}") for name in occurring]))
            indices_2N = ranks[indices_2N]
        return indices_2N[0], indices_2N[1]


class Metric(ABC):
    """A score of a model's predictions.

    Attributes:
        name: The name in `search.objective` and in the results, in lower case.
        direction: Whether higher or lower is better.
        bounds: The lowest and highest possible values, which limit a verdict's interval.
        points: 100 for a share from 0 to 1 and 1 for a percentage, to quote it in points. Otherwise None.
        when_undefined: The value that a search and a verdict use where the metric is NaN.
        is_resamplable: False if only the task can compute the metric, which then gets no verdict.
        shows_divergence: Whether a value that is not finite fails the trial. Otherwise it is missing.
    """

    name: str
    direction: Literal["maximize", "minimize"] = "maximize"
    bounds: tuple[float, float] = (-math.inf, math.inf)
    points: float | None = None
    when_undefined: float = math.nan
    is_resamplable = True
    shows_divergence = False

    @abstractmethod
    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        """Return the metric under each weighting of the rows, with NaN where it is undefined.

        Args:
            predictions: One row for each example.
            rows: The weightings. Write the metric as a function of `rows.sum`, `rows.mean` and
                `rows.sum_by`, or pass a function of the row weights to `rows.apply`.
        """

    def scores(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        """Call `compute`, and check the shape of its result."""
        scores_R = np.asarray(self.compute(predictions, rows), np.float64)
        if scores_R.shape != (len(rows.weights_RG),):
            raise InputError(
                f"`compute` of the metric {self.name}{locate(type(self))} returned the shape "
                f"{scores_R.shape}. It must return one value for each weighting, as `rows.mean` does."
            )
        return scores_R

    def value(self, predictions: Predictions) -> float:
        """Return the metric of the rows as they are."""
        if "rows" not in predictions.cache:
            predictions.cache["rows"] = WeightedRows.unweighted(len(predictions.table))
        return float(self.scores(predictions, predictions.cache["rows"])[0])
