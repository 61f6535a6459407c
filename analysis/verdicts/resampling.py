"""A run's score on a test set, and on resamples of it that every run shares.

Names end in their shape: N rows, G groups of rows, R test sets (the real one, then its resamples), C classes.
"""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from shiftsweep.analysis.calibration.forecasts import Floats
from shiftsweep.analysis.calibration.measures import (
    MEASURES,
    WHERE_UNDEFINED,
    Binning,
    Sums,
    measures_of,
    sums_of,
)
from shiftsweep.analysis.intervals import random_groups, resampled_counts
from shiftsweep.analysis.predictions import read_predictions, stored_table

RESAMPLES = 1000


class Resamples:
    """Rows with the same value in `clusters_N`, as questions on one passage, are drawn together."""

    def __init__(self, clusters_N: NDArray[np.int64], seed: int) -> None:
        chance = np.random.default_rng(seed)
        self._groups_N = random_groups(clusters_N, chance)
        self.units = int(self._groups_N.max()) + 1
        self._counts_RG = np.vstack([np.ones(self.units), resampled_counts(self.units, RESAMPLES, chance)])
        ones_N = np.ones(len(clusters_N))
        self._members_GN = csr_array((ones_N, (self._groups_N, np.arange(len(ones_N)))))
        self._rows_R = self._sums(ones_N)

    def scores(self, predictions: Path, metric: str) -> Floats:
        """The metric of a trial's predictions file, as the trial itself defines it."""
        table = stored_table(predictions)
        if "nll" in table.column_names and metric in ("perplexity", "bits_per_byte", "loss"):
            return self._of_language_model(table, metric)
        if metric in (*MEASURES, "loss"):
            return self._of_confidence(predictions, "log_loss" if metric == "loss" else metric)
        if metric in ("f1", "exact_match"):
            return 100 * self.means(table["f1" if metric == "f1" else "correct"].to_numpy())
        if metric not in ("accuracy", "macro_f1"):
            raise ValueError(f"The metric {metric} cannot be worked out from a predictions file.")
        both = [table[name].to_pylist() for name in ("prediction", "label")]
        predicted_N, labels_N = np.unique(both, return_inverse=True)[1]
        return (
            self.means(predicted_N == labels_N) if metric == "accuracy" else self._f1(predicted_N, labels_N)
        )

    def means(self, values_N: NDArray[np.generic]) -> Floats:
        """With a column for each of several runs, it gives a row for each."""
        return self._sums(values_N).T / self._rows_R

    def _sums(self, values_N: NDArray[np.generic]) -> Floats:
        return np.asarray(self._counts_RG @ (self._members_GN @ values_N))

    def _of_language_model(self, table: pa.Table, metric: str) -> Floats:
        unit = "bytes" if metric == "bits_per_byte" else "tokens"
        loss_R = self._sums(table["nll"].to_numpy()) / self._sums(table[unit].to_numpy())
        if metric == "perplexity":
            with np.errstate(over="ignore"):
                return np.exp(loss_R)
        return loss_R / math.log(2) if unit == "bytes" else loss_R

    def _of_confidence(self, predictions: Path, measure: str) -> Floats:
        by_group = sums_of(read_predictions(predictions).forecasts.outcomes(), Binning(), self._groups_N)
        values_R = measures_of(Sums._make(self._counts_RG @ sums for sums in by_group), Binning().p)[measure]
        return np.nan_to_num(values_R, nan=WHERE_UNDEFINED.get(measure, math.nan))

    def _f1(self, predicted_N: NDArray[np.int64], labels_N: NDArray[np.int64]) -> Floats:
        classes = range(max(predicted_N.max(), labels_N.max()) + 1)
        hits_CR = np.array([self._sums((predicted_N == c) & (labels_N == c)) for c in classes])
        mentions_CR = np.array([self._sums(predicted_N == c) + self._sums(labels_N == c) for c in classes])
        f1_CR = 2 * hits_CR / np.maximum(mentions_CR, 1)
        return np.asarray(f1_CR.sum(axis=0) / np.count_nonzero(mentions_CR, axis=0))
