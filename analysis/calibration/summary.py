"""Every measure of one set of predictions, with bootstrap intervals and the bins of its diagram."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.intervals import centred, random_groups, resampled_counts
from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.analysis.metrics.calibration import MEASURES, Binning, Sums, measures_of, sums_of
from shiftsweep.analysis.metrics.forecasts import Outcomes
from shiftsweep.analysis.predictions import LabelledForecasts

_RESAMPLES_AT_A_TIME = 250
_WITH_INTERVALS = ("accuracy", "confidence", *MEASURES)

Summary = dict[str, Any]


def summarise(predictions: LabelledForecasts, binning: Binning, resamples: int) -> Summary:
    """Return the measures as JSON values, with None if undefined. `scaled` has them after scaling."""
    forecasts, temperatures_N = predictions.forecasts, predictions.temperatures_N
    options = predictions.clusters_N, binning, resamples
    scaled = None if temperatures_N is None else _summary(forecasts.outcomes(temperatures_N), *options)
    return _summary(forecasts.outcomes(), *options) | {"scaled": scaled}


def _summary(
    outcomes: Outcomes, clusters_N: NDArray[np.int64] | None, binning: Binning, resamples: int
) -> Summary:
    rng = np.random.default_rng(0)
    rows = len(outcomes.confidence_N)
    groups_N = _groups(outcomes, clusters_N, rng) if resamples else np.zeros(rows, np.int64)
    by_group = sums_of(outcomes, binning, groups_N)
    total = Sums._make(sums.sum(axis=0, keepdims=True) for sums in by_group)
    values = {name: float(values_R[0]) for name, values_R in measures_of(total, binning.p).items()}
    bins = []
    edges = [0.0, *binning.edges(outcomes.confidence_N).tolist()]
    for index, count in enumerate(total.count_RM[0]):
        if count:
            bins.append({"low": edges[index], "high": edges[index + 1], "rows": int(count)})
            bins[-1]["confidence"] = float(total.confidence_RM[0, index] / count)
            bins[-1]["accuracy"] = float(total.correct_RM[0, index] / count)
    return {
        "rows": rows,
        **{name: value if math.isfinite(value) else None for name, value in values.items()},
        "intervals": _intervals(by_group, values, binning.p, resamples, rng) if groups_N.any() else {},
        "bins": bins,
    }


def _groups(
    outcomes: Outcomes, clusters_N: NDArray[np.int64] | None, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return each row's resampling group, which does not depend on the order of the rows."""
    if clusters_N is None:
        clusters_N = np.argsort(np.lexsort([values_N.round(9) for values_N in outcomes]))
    return random_groups(clusters_N, rng)


def _intervals(
    by_group: Sums, values: dict[str, float], p: float, resamples: int, rng: np.random.Generator
) -> dict[str, list[float]]:
    groups = len(by_group.brier_R)
    drawn = []
    for start in range(0, resamples, _RESAMPLES_AT_A_TIME):
        count = min(_RESAMPLES_AT_A_TIME, resamples - start)
        weights_RG = resampled_counts(groups, count, rng)
        drawn.append(measures_of(Sums._make(weights_RG @ sums for sums in by_group), p))
    intervals = {}
    for name in _WITH_INTERVALS:
        draws_R = np.concatenate([measures[name] for measures in drawn])
        if len(draws_R := draws_R[np.isfinite(draws_R)]):
            lowest, highest = METRICS[name].bounds if name in METRICS else (0, 1)
            intervals[name] = centred(values[name], draws_R, lowest, highest)
    return intervals
