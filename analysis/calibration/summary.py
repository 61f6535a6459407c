"""Every measure of one set of predictions, with bootstrap intervals and the bins of its diagram."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.calibration.forecasts import Outcomes
from shiftsweep.analysis.calibration.measures import MEASURES, Binning, Sums, measures_of, sums_of
from shiftsweep.analysis.intervals import centred, random_groups, resampled_counts
from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.analysis.predictions import LabelledForecasts

_RESAMPLES_AT_A_TIME = 250
_WITH_INTERVALS = ("accuracy", "confidence", *MEASURES)

Summary = dict[str, Any]


def summarise(predictions: LabelledForecasts, binning: Binning, resamples: int) -> Summary:
    """As JSON has it: an undefined figure is None. `scaled` is the same after temperature scaling."""
    forecasts, temperatures_N = predictions.forecasts, predictions.temperatures_N

    def of(outcomes: Outcomes) -> Summary:
        return _summary(outcomes, predictions.clusters_N, binning, resamples)

    scaled = None if temperatures_N is None else of(forecasts.outcomes(temperatures_N))
    return of(forecasts.outcomes()) | {"scaled": scaled}


def _summary(
    outcomes: Outcomes, clusters_N: NDArray[np.int64] | None, binning: Binning, resamples: int
) -> Summary:
    chance = np.random.default_rng(0)
    rows = len(outcomes.confidence_N)
    groups_N = _groups(outcomes, clusters_N, chance) if resamples else np.zeros(rows, np.int64)
    by_group = sums_of(outcomes, binning, groups_N)
    total = Sums._make(sums.sum(axis=0, keepdims=True) for sums in by_group)
    values = {name: float(values_R[0]) for name, values_R in measures_of(total, binning.p).items()}
    uppers = binning.edges(outcomes.confidence_N).tolist()
    columns = zip(
        [0.0, *uppers], uppers, total.count_RM[0], total.confidence_RM[0], total.correct_RM[0], strict=False
    )
    return {
        "rows": rows,
        **{name: value if math.isfinite(value) else None for name, value in values.items()},
        "intervals": _intervals(by_group, values, binning.p, resamples, chance) if groups_N.any() else {},
        "bins": [
            {
                "low": low,
                "high": high,
                "rows": int(n),
                "confidence": float(sure / n),
                "accuracy": float(right / n),
            }
            for low, high, n, sure, right in columns
            if n
        ],
    }


def _groups(
    outcomes: Outcomes, clusters_N: NDArray[np.int64] | None, chance: np.random.Generator
) -> NDArray[np.int64]:
    """The order of the rows has no say."""
    if clusters_N is None:
        clusters_N = np.argsort(np.lexsort([values_N.round(9) for values_N in outcomes]))
    return random_groups(clusters_N, chance)


def _intervals(
    by_group: Sums, values: dict[str, float], p: float, resamples: int, chance: np.random.Generator
) -> dict[str, list[float]]:
    groups = len(by_group.brier_R)
    drawn = []
    for start in range(0, resamples, _RESAMPLES_AT_A_TIME):
        count = min(_RESAMPLES_AT_A_TIME, resamples - start)
        weights_RG = resampled_counts(groups, count, chance)
        drawn.append(measures_of(Sums._make(weights_RG @ sums for sums in by_group), p))
    intervals = {}
    for name in _WITH_INTERVALS:
        draws_R = np.concatenate([measures[name] for measures in drawn])
        if len(draws_R := draws_R[np.isfinite(draws_R)]):
            intervals[name] = centred(
                values[name], draws_R, *(METRICS[name].bounds if name in METRICS else (0, 1))
            )
    return intervals
