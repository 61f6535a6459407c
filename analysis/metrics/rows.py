"""Weightings of a split's rows: the rows as they are, with importance weights, or resampled.

Names end in their shape: N rows, G groups of rows, R weightings, K keys.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftsweep.analysis.intervals import random_groups, resampled_counts
from shiftsweep.analysis.metrics.forecasts import Floats

RESAMPLES = 1000
# Resamples on which a metric is undefined are left out, up to this share. Beyond it the rest would understate
# the noise. A class of three rows is absent from 5% of them.
MOST_UNDEFINED = 0.06


class WeightedRows:
    """One or more weightings of the same rows. Every method returns one result for each weighting."""

    def __init__(self, groups_N: NDArray[np.int64], weights_RG: Floats) -> None:
        self.groups_N, self.weights_RG = groups_N, weights_RG

    @staticmethod
    def unweighted(count: int) -> "WeightedRows":
        return WeightedRows(np.zeros(count, np.int64), np.ones((1, 1)))

    @staticmethod
    def weighted(weights_N: Floats) -> "WeightedRows":
        return WeightedRows(np.arange(len(weights_N)), weights_N[None])

    def sum(self, values_N: ArrayLike, exact: bool = False) -> Floats:
        """Return the weighted sum of a value for each row. An `exact` sum of all rows is rounded once."""
        values = np.asarray(values_N, np.float64)
        if values.shape != self.groups_N.shape:
            raise ValueError(f"The shape is {values.shape}, but must be one value for each of the rows.")
        if self.weights_RG.shape[1] == 1:
            return np.asarray(self.weights_RG[:, 0] * (math.fsum(values) if exact else values.sum()))
        return self.weights_RG @ np.bincount(self.groups_N, values)

    def mean(self, values_N: ArrayLike, exact: bool = False) -> Floats:
        return self.sum(values_N, exact) / self.sum(np.ones(len(self.groups_N)))

    def sum_by(self, keys_N: NDArray[np.int64], values_N: ArrayLike, keys: int) -> Floats:
        """Return the weighted sums of the rows with each key from 0 to `keys` - 1, in the shape RK."""
        from scipy.sparse import csr_array

        shape = keys, self.weights_RG.shape[1]
        sums_KG = csr_array((np.asarray(values_N, np.float64), (keys_N, self.groups_N)), shape)
        return np.ascontiguousarray((sums_KG @ self.weights_RG.T).T)

    def apply(self, function: Callable[[Floats], float]) -> Floats:
        """Call a function with each weighting's row weights. This suits metrics that are not sums."""
        return np.array([function(weights_G[self.groups_N]) for weights_G in self.weights_RG], np.float64)


class Resamples(WeightedRows):
    """The real test set, followed by its bootstrap resamples.

    Rows with the same value in `clusters_N`, such as questions on one passage, are drawn together.
    """

    def __init__(self, clusters_N: NDArray[np.int64], seed: int) -> None:
        generator = np.random.default_rng(seed)
        groups_N = random_groups(clusters_N, generator)
        self.units = int(groups_N.max()) + 1
        counts_RG = resampled_counts(self.units, RESAMPLES, generator)
        super().__init__(groups_N, np.vstack([np.ones(self.units), counts_RG]))
