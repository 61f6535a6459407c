"""Finalists against a baseline on every test domain, with one error rate for all the comparisons.

Names end in their shape: D domains, S seeds, R test sets (the real one, then its resamples).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shiftsweep.analysis.calibration.forecasts import Floats
from shiftsweep.analysis.verdicts.difference import Difference

Verdict = Literal["better", "worse", "inconclusive"]

ERROR_RATE = 0.05
_SHARE_OF_PRIMARY = 0.8  # of the error rate


@dataclass(frozen=True)
class Comparison:
    finalist: int  # its place in the list
    scope: Literal["mean", "worst"] | int  # or a domain's place
    baseline_score: float
    difference: Difference
    p_value: float  # corrected
    verdict: Verdict


def compare(
    pairs: Sequence[tuple[Floats, Floats] | None], units_D: Sequence[int], higher_is_better: bool
) -> list[Comparison]:
    """Each pair has a finalist's scores_DSR and the baseline's; None stands for too few sound runs.

    The first finalist's mean is the primary comparison. With one domain, the three scopes are one hypothesis.
    """
    scopes: list[Literal["mean", "worst"] | int] = ["mean", "worst", *range(len(units_D))]
    distinct = len(scopes) if len(units_D) > 1 else 1
    found = [_differences(*pair, units_D, higher_is_better) if pair else [] for pair in pairs]
    p_values = [own[at][1].p_value() if own else 1.0 for own in found for at in range(distinct)]
    corrected = holm(p_values, _weights(len(p_values)))
    comparisons = []
    for finalist, own in enumerate(found):
        for at, (baseline_score, difference) in enumerate(own):
            p_value = corrected[finalist * distinct + at % distinct]
            sign: Verdict = "better" if (difference.value > 0) == higher_is_better else "worse"
            verdict: Verdict = sign if p_value < ERROR_RATE else "inconclusive"
            comparisons.append(Comparison(finalist, scopes[at], baseline_score, difference, p_value, verdict))
    return comparisons


def holm(p_values: Sequence[float], weights: Sequence[float]) -> list[float]:
    """Holm's step-down correction, in which each hypothesis gets its weight's share of the error rate."""
    order = np.argsort(np.divide(p_values, weights), kind="stable")
    remaining = np.cumsum(np.take(weights, order)[::-1])[::-1]
    stepped = np.maximum.accumulate(np.divide(p_values, weights)[order] * remaining)
    return [float(p_value) for p_value in np.minimum(stepped, 1)[np.argsort(order)]]


def _weights(count: int) -> list[float]:
    return [_SHARE_OF_PRIMARY, *((1 - _SHARE_OF_PRIMARY) / (count - 1) for _ in range(count - 1))]


def _differences(
    finalist_DSR: Floats, baseline_DSR: Floats, units_D: Sequence[int], higher_is_better: bool
) -> list[tuple[float, Difference]]:
    """With the baseline's score: for the mean, for each run's worst domain, then for each domain."""
    differences_DSR = finalist_DSR - baseline_DSR
    by_domain = list(map(Difference.of, differences_DSR, units_D))
    mean = Difference.mean(by_domain, differences_DSR[..., 0].mean(axis=0))
    finalist_SR, baseline_SR = (
        (np.min if higher_is_better else np.max)(scores_DSR, axis=0)
        for scores_DSR in (finalist_DSR, baseline_DSR)
    )
    is_worst_DS = (finalist_DSR[..., 0] == finalist_SR[:, 0]) | (baseline_DSR[..., 0] == baseline_SR[:, 0])
    worst = Difference.of(finalist_SR - baseline_SR, int(np.compress(is_worst_DS.any(axis=1), units_D).min()))
    baseline_D = baseline_DSR[..., 0].mean(axis=1)
    scores = [baseline_D.mean(), baseline_SR[:, 0].mean(), *baseline_D]
    return list(zip(map(float, scores), [mean, worst, *by_domain], strict=True))
