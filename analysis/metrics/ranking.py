"""AUROC and average precision, which judge how a class's probability orders the rows.

Both change only at the scores of the class's own rows, so those are the thresholds. Names end in their shape:
N rows, C classes, K thresholds from the highest down, R weightings of the rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.classes import ClassMetric, Counts, lone_class, ratio
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.metrics.rows import WeightedRows

_CELLS_AT_A_TIME = 2**22


class _Curve(NamedTuple):
    """The weight of the positive rows at each threshold, and of the negative ones beside them."""

    positive_RK: Floats
    above_RK: Floats
    at_least_RK: Floats

    def average_precision(self) -> Floats:
        found_RK = self.positive_RK.cumsum(axis=1)
        precision_RK = found_RK / np.maximum(found_RK + self.at_least_RK, np.finfo(float).tiny)
        return ratio(np.einsum("rk,rk->r", self.positive_RK, precision_RK), found_RK[:, -1])


class Ranking(ClassMetric):
    """The score of the second of two classes, or the mean over more classes of each against the rest."""

    def __init__(self, name: str) -> None:
        self.name, self.has_positive_class = name, name != "auroc"  # AUROC is the same for either class.

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        if (Ranking, rows) not in predictions.cache:
            predictions.cache[Ranking, rows] = _scores(predictions, rows)
        return np.asarray(predictions.cache[Ranking, rows][self.name])

    def lacks(self, classes: Sequence[str], labelled: Sequence[str]) -> str | None:
        return lone_class(labelled)


def average_precision(scores_N: Floats, is_positive_N: NDArray[np.bool_], rows: WeightedRows) -> Floats:
    return np.concatenate([curve.average_precision() for _, curve in _curves(scores_N, is_positive_N, rows)])


def _scores(predictions: Predictions, rows: WeightedRows) -> dict[str, Floats]:
    names, _, labels_N = predictions.classes
    positive_RC = Counts.of(predictions, rows).labelled_RC
    negative_RC = positive_RC.sum(axis=1, keepdims=True) - positive_RC
    is_scored_RC = (positive_RC > 0) & (negative_RC > 0)
    if len(names) == 2:
        is_scored_RC[:, 0] = False
    auroc_RC, precision_RC = np.zeros((2, *positive_RC.shape))
    for index in np.flatnonzero(is_scored_RC.any(axis=0)):
        scores_N = predictions[f"prob_{names[index]}"]
        if np.isnan(scores_N).any():  # The model has diverged.
            is_scored_RC[:] = False
            break
        for some, curve in _curves(scores_N, labels_N == index, rows):
            positive_R, negative_R = positive_RC[some, index], negative_RC[some, index]
            # A tie counts as half a pair in the wrong order.
            swapped_R = np.einsum("rk,rk->r", curve.positive_RK, curve.above_RK + curve.at_least_RK) / 2
            auroc_RC[some, index] = 1 - ratio(swapped_R, positive_R * negative_R)
            precision_RC[some, index] = curve.average_precision()
    return {
        name: ratio(values_RC.sum(axis=1, where=is_scored_RC), is_scored_RC.sum(axis=1))
        for name, values_RC in (("auroc", auroc_RC), ("average_precision", precision_RC))
    }


def _curves(
    scores_N: Floats, is_positive_N: NDArray[np.bool_], rows: WeightedRows
) -> Iterator[tuple[slice, _Curve]]:
    """Yield the curves of a few weightings at a time, which bounds the memory."""
    ranks_N = -scores_N
    thresholds_K, positives_K = np.unique(ranks_N[is_positive_N], return_counts=True)
    if rows.weights_RG.shape[1] == 1:  # All rows weigh the same, as in a trial, so counting is enough.
        negatives = np.sort(ranks_N[~is_positive_N])
        above_K = np.searchsorted(negatives, thresholds_K, "left")
        at_least_K = np.searchsorted(negatives, thresholds_K, "right")
        yield (
            slice(None),
            _Curve(*(rows.weights_RG * count_K for count_K in (positives_K, above_K, at_least_K))),
        )
        return
    # A row has one of three keys for each threshold: a negative above it, a negative at it, or a positive.
    count = len(thresholds_K)
    places_N = np.searchsorted(thresholds_K, ranks_N)
    is_tied_N = thresholds_K[np.minimum(places_N, count - 1)] == ranks_N
    is_counted_N = places_N < count
    keys_N = (places_N + count * (is_tied_N.astype(np.int64) + is_positive_N))[is_counted_N]
    step = max(_CELLS_AT_A_TIME // (3 * count), 1)
    for start in range(0, len(rows.weights_RG), step):
        some = slice(start, start + step)
        counted = WeightedRows(rows.groups_N[is_counted_N], rows.weights_RG[some])
        sums = counted.sum_by(keys_N, np.ones(len(keys_N)), 3 * count)
        between_RK, tied_RK, positive_RK = np.split(sums, 3, axis=1)
        at_least_RK = (between_RK + tied_RK).cumsum(axis=1)
        yield some, _Curve(positive_RK, at_least_RK - tied_RK, at_least_RK)
