"""Correlations between similarity and score, for each source and over all pairs of domains."""

from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from shiftsweep.analysis.similarity.measures import PAIRWISE, SET_LEVEL

MEASURES = SET_LEVEL | PAIRWISE
COEFFICIENTS = ("kendall", "pearson")

_DRAWS = 1999


class Pair(TypedDict):
    sweep: str
    source: str
    target: str
    in_domain: bool
    score: float | None  # This is None for a target without labels.
    similarity: dict[str, float | None]


def correlation(x: Sequence[float], y: Sequence[float]) -> dict[str, Any]:
    """Return Kendall's tau-b and Pearson's r with two-sided permutation p-values, or None if undefined."""
    result: dict[str, Any] = {"n": len(x), **dict.fromkeys([*COEFFICIENTS, "kendall_p", "pearson_p"])}
    if len(set(x)) < 2 or len(set(y)) < 2:
        return result
    x_N, y_N = np.array(x), np.array(y)

    # Neither coefficient's denominator depends on the order, so the numerators decide the p-values.
    def kendall(y_RN: NDArray[np.float64], axis: int) -> Any:
        y_NR = np.ascontiguousarray(y_RN.T)  # Slices of it are then contiguous, which is faster.
        signs = (np.sign(x_N[:n] - x_N[n]) @ np.sign(y_NR[:n] - y_NR[n]) for n in range(len(x)))
        return np.abs(sum(signs))

    def pearson(y_RN: NDArray[np.float64], axis: int) -> Any:
        # Rounding lets orders that tie but for the last bits count as ties.
        return np.abs((y_RN - y_N.mean()) @ (x_N - x_N.mean()) / (x_N.std() * y_N.std())).round(9)

    result |= {"kendall": float(stats.kendalltau(x, y).statistic), "pearson": float(np.corrcoef(x, y)[0, 1])}
    options = {"permutation_type": "pairings", "alternative": "greater", "n_resamples": _DRAWS}
    for name, statistic in (("kendall", kendall), ("pearson", pearson)):
        result[f"{name}_p"] = float(
            stats.permutation_test([y_N], statistic, random_state=0, **options).pvalue
        )
    return result


def correlations(pairs: Sequence[Pair], higher_is_better: bool) -> dict[str, Any]:
    """Correlate every measure. `right_sign` counts the sources for which more alike goes with better."""
    scored = [pair for pair in pairs if pair["score"] is not None]
    several = len({pair["sweep"] for pair in scored}) > 1
    grouped: dict[str, list[Pair]] = {}
    for pair in scored:
        source = f"{pair['sweep']}/{pair['source']}" if several else pair["source"]
        grouped.setdefault(source, []).append(pair)
    by_source = {source: _by_measure(group) for source, group in grouped.items()}
    consistency: dict[str, dict[str, Any]] = {measure: {} for measure in MEASURES}
    for measure, name in product(MEASURES, COEFFICIENTS):
        values = [results[measure][name] for results in by_source.values()]
        consistency[measure][name] = _consistency(values, MEASURES[measure] == higher_is_better)
    return {"pooled": _by_measure(scored), "by_source": by_source, "consistency": consistency}


def _by_measure(pairs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    results = {}
    for measure in MEASURES:
        known = [pair for pair in pairs if pair["similarity"].get(measure) is not None]
        results[measure] = correlation([p["similarity"][measure] for p in known], [p["score"] for p in known])
    return results


def _consistency(values: Sequence[float | None], positive_is_right: bool) -> dict[str, Any]:
    signed = [value if positive_is_right else -value for value in values if value is not None]
    mean = fmean(signed) if signed else None
    return {"right_sign": sum(value > 0 for value in signed), "n": len(signed), "mean": mean}
