"""The interface of a metric, and the predictions that it scores."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.forecasts import Floats, Forecasts
from shiftsweep.analysis.metrics.rows import WeightedRows
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.tracebacks import locate

if TYPE_CHECKING:  # Training needs only torch and transformers.
    import pyarrow as pa


class ClassColumns(NamedTuple):
    names: list[str]
    predicted_N: NDArray[np.int64]  # This and the labels are indices of `names`.
    labels_N: NDArray[np.int64]


class Items(NamedTuple):
    """The I labels or entities that are predicted for a row, or true of it, or both."""

    names: list[str]
    rows_I: NDArray[np.int64]
    classes_I: NDArray[np.int64]  # These are indices of `names`.
    is_predicted_I: NDArray[np.bool_]
    is_labelled_I: NDArray[np.bool_]


class Predictions:
    """A model's predictions on one labelled split. `predictions["label"]` is a column, as a NumPy array."""

    def __init__(
        self, table: pa.Table, load_forecasts: Callable[[], Forecasts | None] = lambda: None
    ) -> None:
        self.table, self._load_forecasts = table, load_forecasts
        self.cache: dict[object, Any] = {}  # Metrics that share work keep its result here.

    def __getitem__(self, column: str) -> NDArray[Any]:
        return np.asarray(self._column(column).to_numpy())

    def _column(self, name: str) -> pa.ChunkedArray:
        if self.table.schema.get_field_index(name) < 0:
            names = listed(self.table.column_names)
            raise InputError(f"A metric reads the column {name}, but this task's predictions have {names}.")
        return self.table[name]

    @cached_property
    def unweighted(self) -> WeightedRows:
        return WeightedRows.unweighted(len(self.table))

    @cached_property
    def forecasts(self) -> Forecasts:
        """The log-probabilities, which keep the precision that the `prob_` columns lose."""
        if (forecasts := self._load_forecasts()) is None:
            raise InputError("A metric reads probabilities, but this task's predictions have none.")
        return forecasts

    @cached_property
    def classes(self) -> ClassColumns:
        """The classes of the `prob_` columns, in their order. Without those, the classes that occur."""
        columns = [
            self._column(name).combine_chunks().dictionary_encode() for name in ("prediction", "label")
        ]
        values = [column.dictionary.to_pylist() for column in columns]
        occurring = sorted({*values[0], *values[1]})
        names = [name.removeprefix("prob_") for name in self.table.column_names if name.startswith("prob_")]
        if set(map(str, occurring)) <= set(names):
            by_name = {name: index for index, name in enumerate(names)}
            index_of = {value: by_name[str(value)] for value in occurring}
        else:
            names = list(map(str, occurring))
            index_of = {value: index for index, value in enumerate(occurring)}
        predicted_N, labels_N = (
            np.array([index_of[value] for value in distinct])[column.indices.to_numpy()]
            for column, distinct in zip(columns, values, strict=True)
        )
        return ClassColumns(names, predicted_N, labels_N)

    @property
    def has_lists(self) -> bool:
        """Whether a row's prediction is a list of labels or of entities, and not one class."""
        import pyarrow as pa

        return bool(pa.types.is_list(self._column("prediction").type))

    @cached_property
    def items(self) -> Items:
        """The items of such lists, without any that the column `masked` names."""
        columns = [self._column(name).to_pylist() for name in ("prediction", "label")]
        masks = self.table["masked"].to_pylist() if "masked" in self.table.column_names else None
        found = []
        for row, lists in enumerate(zip(*columns, strict=True)):
            predicted, labelled = ({_item_key(item) for item in items} for items in lists)
            for key in sorted(predicted | labelled):
                if not (masks and key[0] in masks[row]):
                    found.append((row, key[0], key in predicted, key in labelled))
        rows, names, is_predicted, is_labelled = zip(*found or [(0, "", False, False)], strict=True)
        distinct, classes_I = np.unique(names, return_inverse=True)
        return Items(
            distinct.tolist(), np.array(rows), classes_I, np.array(is_predicted), np.array(is_labelled)
        )

    @property
    def class_names(self) -> list[str]:
        return self.items.names if self.has_lists else self.classes.names

    @cached_property
    def class_indices(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The predicted and true classes. Those that occur are numbered in their columns' order."""
        indices_2N = np.unique(self.classes[1:], return_inverse=True)[1]
        return indices_2N[0], indices_2N[1]


def _item_key(item: Any) -> tuple[str, int, int]:
    """An entity is right only if its type and both its ends are."""
    return (item, 0, 0) if isinstance(item, str) else (item["type"], item["start"], item["end"])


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
        return float(self.scores(predictions, predictions.unweighted)[0])
