"""Correlations between similarity and score, for each source, each target and all pairs of domains."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from shiftsweep.analysis.similarity.effects import adjusted_correlation, mean_with_interval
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
    if len({pair["sweep"] for pair in scored}) > 1:
        scored = list(map(_with_sweep_in_names, scored))
    result: dict[str, Any] = {"pooled": _by_measure(scored)}
    for role, summary in (("source", "consistency"), ("target", "target_consistency")):
        grouped: dict[str, list[Mapping[str, Any]]] = {}
        for pair in map(dict, scored):
            grouped.setdefault(str(pair[role]), []).append(pair)
        by_name = result[f"by_{role}"] = {name: _by_measure(group) for name, group in grouped.items()}
        result[summary] = {measure: {} for measure in MEASURES}
        for measure, name in product(MEASURES, COEFFICIENTS):
            values = [results[measure][name] for results in by_name.values()]
            result[summary][measure][name] = _consistency(values, MEASURES[measure] == higher_is_better)
    result["adjusted"] = {}
    for measure in MEASURES:
        known = _measured(scored, measure)
        sources, targets = [pair["source"] for pair in known], [pair["target"] for pair in known]
        result["adjusted"][measure] = adjusted_correlation(sources, targets, *_points(known, measure))
    return result


def _with_sweep_in_names(pair: Pair) -> Pair:
    return pair | {
        "source": f"{pair['sweep']}/{pair['source']}",
        "target": f"{pair['sweep']}/{pair['target']}",
    }


def _by_measure(pairs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    return {measure: correlation(*_points(_measured(pairs, measure), measure)) for measure in MEASURES}


def _measured(pairs: Sequence[Mapping[str, Any]], measure: str) -> list[Mapping[str, Any]]:
    return [pair for pair in pairs if pair["similarity"].get(measure) is not None]


def _points(pairs: Sequence[Mapping[str, Any]], measure: str) -> tuple[list[float], list[float]]:
    return [pair["similarity"][measure] for pair in pairs], [pair["score"] for pair in pairs]


def _consistency(values: Sequence[float | None], positive_is_right: bool) -> dict[str, Any]:
    signed = [value if positive_is_right else -value for value in values if value is not None]
    return {"right_sign": sum(value > 0 for value in signed), "n": len(signed), **mean_with_interval(signed)}
