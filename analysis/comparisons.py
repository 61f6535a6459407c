"""Comparing models that were trained apart, on the same test rows.

Unlike a confirmation's recipes, they may have other seeds, other numbers of seeds, or one run each. Array
names end in their shape: S seeds, R test sets (the real one, then its resamples).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.verdicts import SHARE_OF_PRIMARY, Difference, Noise, holm


class Scores(NamedTuple):
    """The scores of two recipes on one domain."""

    one_SR: Floats
    other_SR: Floats
    units: int


def difference_on(domains: Sequence[Scores], has_same_seeds: bool) -> Difference:
    """Return one recipe's lead in the mean over these domains. A single run shows no noise of seeds."""
    one_S = np.mean([scores.one_SR[:, 0] for scores in domains], axis=0)
    other_S = np.mean([scores.other_SR[:, 0] for scores in domains], axis=0)
    if has_same_seeds and len(one_S) > 1:
        paired = [Difference.of(scores.one_SR - scores.other_SR, scores.units) for scores in domains]
        return Difference.mean(paired, one_S - other_S)
    repeated = [values_S for values_S in (one_S, other_S) if len(values_S) > 1]
    # The smaller number of seeds gives the degrees of freedom, which errs on the safe side.
    seeds = Noise(
        sum(float(values_S.var(ddof=1)) / len(values_S) for values_S in repeated),
        min(map(len, repeated), default=2),
    )
    examples, disagreement, weight = [], 0.0, 1 / len(domains) ** 2
    for scores in domains:
        unbiased = scores.units / (scores.units - 1)
        among_runs = unbiased * (_disagreement(scores.one_SR) + _disagreement(scores.other_SR))
        leads_R = scores.one_SR[:, 1:].mean(axis=0) - scores.other_SR[:, 1:].mean(axis=0)
        examples.append(Noise(weight * max(unbiased * float(leads_R.var()) - among_runs, 0.0), scores.units))
        disagreement += weight * among_runs
    return Difference(float(one_S.mean() - other_S.mean()), seeds, examples, disagreement)


def corrected_p_values(differences: Sequence[Difference], is_primary: Sequence[bool]) -> list[float]:
    """Correct by Holm's method. The primary comparisons share most of the error rate, as in a verdict."""
    primary, others = sum(is_primary), len(is_primary) - sum(is_primary)
    weights = [SHARE_OF_PRIMARY / primary if flag else (1 - SHARE_OF_PRIMARY) / others for flag in is_primary]
    return [p_value for (p_value,) in holm([[difference.p_value()] for difference in differences], weights)]


def _disagreement(scores_SR: Floats) -> float:
    """Return the variance that a recipe's mean gets from its runs disagreeing on single examples."""
    if len(scores_SR) == 1:
        return 0.0
    resampled_SR = scores_SR[:, 1:]
    return float((resampled_SR - resampled_SR.mean(axis=0)).var(axis=1).mean()) / (len(scores_SR) - 1)
