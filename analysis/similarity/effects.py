"""The correlation of similarity with score, apart from how hard a target and how good a source is.

Array names end in their shape: P pairs of domains, E sources and targets.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from shiftsweep.analysis.intervals import ENDS
from shiftsweep.analysis.metrics.forecasts import Floats

_RESAMPLES = 400
_LEAST_DEGREES = 3
_LEAST_FOR_INTERVAL = 4  # With fewer sources or targets, resampling them says nothing.


def adjusted_correlation(
    sources: Sequence[str], targets: Sequence[str], similarities: Sequence[float], scores: Sequence[float]
) -> dict[str, Any]:
    """Return the partial Pearson correlation, with a 95% interval from resampling sources and targets."""
    result = {"n": len(scores), "pearson": None, "low": None, "high": None}
    if not len(scores):
        return result
    indices = [np.unique(names, return_inverse=True)[1] for names in (sources, targets)]
    effects_PE = np.hstack([np.eye(index_P.max() + 1)[index_P] for index_P in indices])
    values_P2 = np.column_stack([similarities, scores])
    value = _partial(values_P2, effects_PE, np.ones(len(scores)))
    if np.isnan(value):
        return result
    if min(index_P.max() + 1 for index_P in indices) < _LEAST_FOR_INTERVAL:
        return result | {"pearson": value}
    rng, draws = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        weights_P = _resampled(indices[0], rng) * _resampled(indices[1], rng)
        draws.append(_partial(values_P2, effects_PE, weights_P))
    # A resample without a correlation could have had any.
    low = np.quantile(np.nan_to_num(draws, nan=-1), ENDS[0])
    high = np.quantile(np.nan_to_num(draws, nan=1), ENDS[1])
    return result | {"pearson": value, "low": min(float(low), value), "high": max(float(high), value)}


def mean_with_interval(values: Sequence[float]) -> dict[str, float | None]:
    """Return the mean of some correlations, with Student's 95% interval."""
    if len(values) < 2:
        return {"mean": values[0] if values else None, "low": None, "high": None}
    mean, margin = float(np.mean(values)), float(stats.sem(values) * stats.t.ppf(ENDS[1], len(values) - 1))
    return {"mean": mean, "low": max(mean - margin, -1.0), "high": min(mean + margin, 1.0)}


def _resampled(index_P: NDArray[np.int64], rng: np.random.Generator) -> Floats:
    count = index_P.max() + 1
    return np.asarray(rng.multinomial(count, np.full(count, 1 / count))[index_P], np.float64)


def _partial(values_P2: Floats, effects_PE: Floats, weights_P: Floats) -> float:
    roots_P1 = np.sqrt(weights_P)[:, None]
    fit, _, rank, _ = np.linalg.lstsq(effects_PE * roots_P1, values_P2 * roots_P1)
    residuals_P2 = (values_P2 - effects_PE @ fit) * roots_P1
    lengths_2 = np.linalg.norm(residuals_P2, axis=0)
    if np.count_nonzero(weights_P) - rank < _LEAST_DEGREES or lengths_2.min() < 1e-9:
        return np.nan
    return float(np.clip(residuals_P2[:, 0] @ residuals_P2[:, 1] / lengths_2.prod(), -1, 1))
