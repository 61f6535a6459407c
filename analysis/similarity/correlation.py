"""How similarity goes with the score, for each source and over all pairs of source and target."""

import math
from collections.abc import Mapping, Sequence
from itertools import permutations
from statistics import fmean
from typing import Any, TypedDict

import numpy as np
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
    score: float | None  # None for a target without labels
    similarity: dict[str, float | None]


def correlation(x: Sequence[float], y: Sequence[float]) -> dict[str, Any]:
    """Kendall's tau-b and Pearson's r with two-sided permutation p-values; None where they are undefined."""
    found: dict[str, Any] = {"n": len(x), **dict.fromkeys([*COEFFICIENTS, "kendall_p", "pearson_p"])}
    if len(set(x)) < 2 or len(set(y)) < 2:
        return found
    x_N, y_N = np.array(x), np.array(y)
    if math.factorial(min(len(x), 10)) <= _DRAWS:
        orders_RN = np.array(list(permutations(range(len(x)))))
    else:
        shuffled_RN = np.random.default_rng(0).permuted(np.tile(np.arange(len(x)), (_DRAWS, 1)), axis=1)
        orders_RN = np.vstack([np.arange(len(x)), shuffled_RN])
    y_RN = y_N[orders_RN]
    # Neither coefficient's denominator depends on the order.
    numerators = {
        "kendall": sum(
            np.sign(y_RN[:, :at] - y_RN[:, [at]]) @ np.sign(x_N[:at] - x_N[at]) for at in range(len(x))
        ),
        "pearson": (y_RN - y_N.mean()) @ (x_N - x_N.mean()),
    }
    found |= {"kendall": float(stats.kendalltau(x, y).statistic), "pearson": float(np.corrcoef(x, y)[0, 1])}
    for name, each_R in numerators.items():
        sizes_R = np.abs(np.atleast_1d(each_R))
        found[f"{name}_p"] = float(np.mean(sizes_R >= sizes_R[0] * (1 - 1e-9)))
    return found


def correlations(pairs: Sequence[Pair], higher_is_better: bool) -> dict[str, Any]:
    """`right_sign` counts the sources for which more alike goes with better."""
    scored = [pair for pair in pairs if pair["score"] is not None]
    several = len({pair["sweep"] for pair in scored}) > 1
    grouped: dict[str, list[Pair]] = {}
    for pair in scored:
        grouped.setdefault(f"{pair['sweep']}/{pair['source']}" if several else pair["source"], []).append(
            pair
        )
    by_source = {source: _by_measure(own) for source, own in grouped.items()}
    consistency = {
        measure: {
            name: _consistency([own[measure][name] for own in by_source.values()], alike == higher_is_better)
            for name in COEFFICIENTS
        }
        for measure, alike in MEASURES.items()
    }
    return {"pooled": _by_measure(scored), "by_source": by_source, "consistency": consistency}


def _by_measure(pairs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    found = {}
    for measure in MEASURES:
        known = [pair for pair in pairs if pair["similarity"].get(measure) is not None]
        found[measure] = correlation([p["similarity"][measure] for p in known], [p["score"] for p in known])
    return found


def _consistency(values: Sequence[float | None], positive_is_right: bool) -> dict[str, Any]:
    turned = [value if positive_is_right else -value for value in values if value is not None]
    return {
        "right_sign": sum(v > 0 for v in turned),
        "n": len(turned),
        "mean": fmean(turned) if turned else None,
    }
