"""Prediction-powered inference (PPI++, Angelopoulos et al. 2023) over a stratified sample of labelled rows.

A metric is linearised into what each row would add to it under each label. The models' probabilities predict
that for all rows, and the labelled rows correct the prediction. Array names end in their shape: N rows of the
target, S rows of the sample, C classes, H strata.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.predictions import UNLABELLED

Indices = NDArray[np.int64]

_PSEUDO_ROWS = 2  # A sample with few errors understates the variance, so this many are imagined.
_LEAST_OF_A_CLASS = 3


@dataclass(frozen=True)
class Sample:
    strata_N: Indices
    rows_S: Indices
    labels_S: Indices  # A row that was left blank has `UNLABELLED`.

    @cached_property
    def weights_S(self) -> Floats:
        """The share of the target that each row stands for."""
        strata_S = self.strata_N[self.rows_S]
        weights_S = np.bincount(self.strata_N)[strata_S] / np.bincount(strata_S)[strata_S]
        return np.asarray(weights_S / weights_S.sum())

    def without_blanks(self) -> "Sample":
        is_labelled_S = self.labels_S != UNLABELLED
        return Sample(self.strata_N, self.rows_S[is_labelled_S], self.labels_S[is_labelled_S])


class Linearised(NamedTuple):
    """A metric is `offset` plus the mean over the rows of what each adds under its true label."""

    added_NC: Floats
    offset: float = 0.0


Statistic = Callable[[Sample], Linearised | None]  # None means that the sample is too small for it.


def accuracy(p_NC: Floats) -> Statistic:
    linearised = Linearised(1.0 * (p_NC.argmax(axis=1)[:, None] == np.arange(p_NC.shape[1])))
    return lambda _sample: linearised


def macro_f1(p_NC: Floats) -> Statistic:
    predicted_N, classes = p_NC.argmax(axis=1), p_NC.shape[1]

    def linearise(sample: Sample) -> Linearised | None:
        predicted_S, labels_S, weights_S = predicted_N[sample.rows_S], sample.labels_S, sample.weights_S
        occurring = np.union1d(predicted_N, labels_S)
        if (
            np.bincount(np.append(predicted_S, labels_S), minlength=classes)[occurring].min()
            < _LEAST_OF_A_CLASS
        ):
            return None
        totals_C = np.bincount(predicted_S, weights_S, classes) + np.bincount(labels_S, weights_S, classes)
        inverse_C = np.divide(1, totals_C, out=np.zeros(classes), where=totals_C > 0)
        f1_C = 2 * np.bincount(labels_S, weights_S * (predicted_S == labels_S), classes) * inverse_C
        # This is the slope of the summed F1 by each cell of the confusion matrix.
        slopes_CC = 2 * np.diag(inverse_C) - np.add.outer(f1_C * inverse_C, f1_C * inverse_C)
        return Linearised(slopes_CC[predicted_N] / len(occurring), f1_C.sum() / len(occurring))

    return linearise


def difference(one: Statistic, other: Statistic) -> Statistic:
    def linearise(sample: Sample) -> Linearised | None:
        first, second = one(sample), other(sample)
        if first is None or second is None:
            return None
        return Linearised(first.added_NC - second.added_NC, first.offset - second.offset)

    return linearise


STATISTICS = {"accuracy": accuracy, "macro_f1": macro_f1}


@dataclass(frozen=True)
class _Fit:
    value: float
    sample_variance: float  # More labels would shrink this,
    pool_variance: float  # but not this, which is there because the N rows are a sample of their domain.
    pseudo_variance: float
    labels: float
    degrees: float
    is_difference: bool

    def interval(self) -> tuple[float, float]:
        variance = self.sample_variance + self.pool_variance + self.pseudo_variance
        t = float(stdtrit(self.degrees, 0.975))
        if self.is_difference:
            margin = t * math.sqrt(variance)
            return max(self.value - margin, -1), min(self.value + margin, 1)
        # This is Wilson's interval for the size of a simple random sample that would be as precise.
        spread = self.value * (1 - self.value)
        pull = t**2 * variance / (spread + _PSEUDO_ROWS / self.labels)
        centre, margin = self.value + pull / 2, math.sqrt(pull * spread + pull**2 / 4)
        return max((centre - margin) / (1 + pull), 0), min((centre + margin) / (1 + pull), 1)

    def width_with(self, more: int) -> float:
        growth = 1 + more / self.labels
        low, high = replace(
            self,
            sample_variance=self.sample_variance / growth,
            pseudo_variance=self.pseudo_variance / growth**2,
            labels=self.labels + more,
            degrees=self.degrees + more,
        ).interval()
        return high - low


def estimate(
    statistic: Statistic, proxy_NC: Floats, sample: Sample, is_difference: bool = False
) -> dict[str, float] | None:
    """Return the value and its 95% interval. `proxy_NC` is any guess at each row's label that reads none.

    Blank rows may be the hard ones, so the interval's ends give each its worst and its best label.
    """
    labelled = sample.without_blanks()
    if not (linearised := statistic(labelled)):
        return None
    fit = _fit(linearised, proxy_NC, labelled, is_difference)
    ends = list(fit.interval())
    if len(labelled.rows_S) < len(sample.rows_S):
        added_SC = linearised.added_NC[sample.rows_S]
        for assumed_S in (added_SC.argmin(axis=1), added_SC.argmax(axis=1)):
            filled = replace(
                sample, labels_S=np.where(sample.labels_S == UNLABELLED, assumed_S, sample.labels_S)
            )
            if not (of_filled := statistic(filled)):
                return None
            ends += _fit(of_filled, proxy_NC, filled, is_difference).interval()
    return {"value": fit.value, "low": min(ends), "high": max(ends)}


def labels_to_halve(statistic: Statistic, proxy_NC: Floats, sample: Sample) -> int | None:
    """Return about how many more labels would halve the interval, or None if the target has too few rows."""
    labelled = sample.without_blanks()
    if not (linearised := statistic(labelled)):
        return None
    fit, left = _fit(linearised, proxy_NC, labelled, False), len(proxy_NC) - len(sample.rows_S)
    for more in range(10, min(left, 100 * len(sample.rows_S)) + 1, 10):
        if fit.width_with(more) <= fit.width_with(0) / 2:
            return more
    return None


def _fit(linearised: Linearised, proxy_NC: Floats, sample: Sample, is_difference: bool) -> _Fit:
    added_NC, rows_S, weights_S = linearised.added_NC, sample.rows_S, sample.weights_S
    strata_S = sample.strata_N[rows_S]
    sizes_S = np.bincount(strata_S)[strata_S]

    def centred(values_S: Floats) -> Floats:
        return np.asarray(values_S - np.bincount(strata_S, values_S)[strata_S] / sizes_S)

    actual_S, expected_N = added_NC[rows_S, sample.labels_S], (added_NC * proxy_NC).sum(axis=1)
    # The slope is the weight that the proxy earns: 0 if it says nothing within the strata.
    deviations_S = centred(expected_N[rows_S])
    spread = weights_S**2 @ deviations_S**2
    slope = np.clip(weights_S**2 @ (deviations_S * actual_S) / spread, 0, 1) if spread > 1e-12 else 0.0
    residuals_S = actual_S - slope * expected_N[rows_S]
    value = linearised.offset + slope * expected_N.mean() + weights_S @ residuals_S
    squares_S = centred(residuals_S) ** 2 * sizes_S / np.maximum(sizes_S - 1, 1)
    explained_S = actual_S - centred(residuals_S)
    return _Fit(
        value=float(np.clip(value, -1 if is_difference else 0, 1)),
        sample_variance=float(weights_S**2 @ squares_S),
        pool_variance=float(weights_S @ (explained_S - weights_S @ explained_S) ** 2 / len(added_NC)),
        pseudo_variance=float(_PSEUDO_ROWS * np.mean(weights_S**2) * np.ptp(added_NC, axis=1).max() ** 2),
        labels=len(rows_S),
        degrees=max(len(rows_S) - len(np.unique(strata_S)) - 1, 1),
        is_difference=is_difference,
    )
