"""Whether one recipe beats another, with one error rate for all the comparisons of a confirmation.

A difference keeps the noise of seeds and of test examples apart. A variance from a few seeds is itself
uncertain, so each kind gets the t quantile of its own degrees of freedom (Banerjee's interval). Array names
end in their shape: D domains, S seeds, R test sets (the real one, then its resamples).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from shiftsweep.analysis.metrics.forecasts import Floats

Verdict = Literal["better", "worse", "inconclusive"]
Scope = Literal["mean", "worst"] | int  # An integer is a domain's index.
ERROR_RATE = 0.05
SHARE_OF_PRIMARY = 0.8  # The primary comparison gets this share of the error rate.
_MIN_P = 1e-12
_ROUNDING = 1e-12


class Noise(NamedTuple):
    variance: float
    units: int  # This counts the seeds, examples or passages that it was measured on.


@dataclass(frozen=True)
class Difference:
    value: float
    seeds: Noise
    examples: Sequence[Noise]  # Each test set has one.
    # This is the part of the seeds' variance that comes from runs disagreeing on single examples.
    disagreement: float

    @classmethod
    def of(cls, differences_SR: Floats, units: int) -> "Difference":
        seeds, observed_S, resampled_SR = len(differences_SR), differences_SR[:, 0], differences_SR[:, 1:]
        means_R = resampled_SR.mean(axis=0)
        unbiased = units / (units - 1)
        disagreement = unbiased * float((resampled_SR - means_R).var(axis=1).mean()) / (seeds - 1)
        # The spread over seeds and that over resamples both hold the disagreement, which counts once.
        examples = max(unbiased * float(means_R.var()) - disagreement, 0.0)
        return cls(float(observed_S.mean()), _of_seeds(observed_S), [Noise(examples, units)], disagreement)

    @classmethod
    def mean(cls, parts: Sequence["Difference"], observed_S: Floats) -> "Difference":
        """Average over test sets. Their examples are independent, but they share each seed's luck."""
        weight = 1 / len(parts) ** 2
        examples = [Noise(weight * noise.variance, noise.units) for part in parts for noise in part.examples]
        disagreement = weight * sum(part.disagreement for part in parts)
        return cls(float(observed_S.mean()), _of_seeds(observed_S), examples, disagreement)

    def margin(self, error_rate: float = 0.05) -> float:
        # A few seeds can agree by chance, and then do not show the disagreement that `examples` leaves out.
        hidden = max(self.disagreement - self.seeds.variance, 0.0)
        unseen_by_seeds = Noise(hidden, min(noise.units for noise in self.examples))
        variances, units = np.array([self.seeds, *self.examples, unseen_by_seeds]).T
        return math.sqrt(variances @ stdtrit(units - 1, error_rate / 2) ** 2)

    def p_value(self) -> float:
        """Return the error rate at which the interval just reaches 0."""
        if abs(self.value) < _ROUNDING:
            return 1.0
        # If every example agrees there is no spread, but a few examples can still agree by chance.
        least = max(_MIN_P, 2.0 ** (1 - sum(noise.units for noise in self.examples)))
        if self.margin(least) <= abs(self.value):
            return least
        return math.exp(brentq(lambda x: self.margin(math.exp(x)) - abs(self.value), math.log(least), 0))

    def with_twice_the_seeds(self) -> "Difference":
        seeds = Noise(self.seeds.variance / 2, 2 * self.seeds.units)
        return replace(self, seeds=seeds, disagreement=self.disagreement / 2)

    def with_twice_the_examples(self) -> "Difference":
        variance, count = self.seeds
        return replace(
            self,
            seeds=Noise(variance - min(self.disagreement, variance) / 2, count),
            examples=[Noise(noise.variance / 2, 2 * noise.units) for noise in self.examples],
            disagreement=self.disagreement / 2,
        )


def _of_seeds(observed_S: Floats) -> Noise:
    return Noise(float(observed_S.var(ddof=1)) / len(observed_S), len(observed_S))


class Contest(NamedTuple):
    """The scores of a finalist and of its opponents, on the seeds that all of them completed."""

    finalist_DSR: Floats
    baseline_DSR: Floats
    targets: Sequence[int]  # These are the indices of the domains that the mean and the worst cover.
    # A finalist that is not plain also has its matched control and the best plain trial.
    control_DSR: Floats | None = None
    plain_DSR: Floats | None = None


@dataclass(frozen=True)
class Comparison:
    finalist: int  # This is its index among the contests.
    scope: Scope
    against: Literal["baseline", "control", "plain"]  # The last two measure a method's effect.
    baseline_score: float
    difference: Difference
    p_value: float  # This is corrected for multiple comparisons.
    verdict: Verdict = "inconclusive"


def compare(
    contests: Sequence[Contest | None], units_D: Sequence[int], higher_is_better: bool
) -> list[Comparison]:
    """Compare each finalist with its baseline, and test whether its method helped.

    None stands for a finalist with too few sound runs. The first finalist's mean is the primary comparison.
    """
    sign = 1 if higher_is_better else -1
    chains: list[list[Comparison]] = []
    for finalist, contest in enumerate(contests):
        if contest is None:
            chains.append([])
            continue
        mean, *others = _against_baseline(finalist, contest, units_D, higher_is_better)
        effect = _method_effect(finalist, contest, units_D, sign)
        if effect is None:
            chains.append([mean])
        elif np.array_equal(contest.plain_DSR, contest.baseline_DSR):  # type: ignore[arg-type]
            # The method cannot be better unless the recipe is, so it waits for that and costs no error rate.
            chains.append([mean, effect])
        else:
            chains += [[mean], [effect]]
        chains += [[comparison] for comparison in others]

    p_values = [[comparison.p_value for comparison in chain] for chain in chains]
    comparisons = []
    for chain, corrected in zip(chains, holm(p_values, _weights(len(chains))), strict=True):
        for comparison, p_value in zip(chain, corrected, strict=True):
            verdict: Verdict = "inconclusive"
            if p_value < ERROR_RATE:
                verdict = "better" if sign * comparison.difference.value > 0 else "worse"
            comparisons.append(replace(comparison, p_value=p_value, verdict=verdict))
    return comparisons


def holm(chains: Sequence[Sequence[float]], weights: Sequence[float]) -> list[list[float]]:
    """Correct p-values by Holm's step-down method, in which each chain gets its weight's share.

    A chain's hypotheses are tested in order, and each inherits the share of the one before it. That is a
    graphical procedure (Bretz et al. 2009), and with chains of one it is Holm's own.
    """
    corrected: list[list[float]] = [[] for _ in chains]
    highest = 0.0
    while open_chains := [index for index, chain in enumerate(chains) if len(corrected[index]) < len(chain)]:
        scaled = {index: chains[index][len(corrected[index])] / weights[index] for index in open_chains}
        first = min(open_chains, key=scaled.__getitem__)
        highest = max(highest, scaled[first] * sum(weights[index] for index in open_chains))
        corrected[first].append(min(highest, 1.0))
    return corrected


def _weights(count: int) -> list[float]:
    return [SHARE_OF_PRIMARY, *((1 - SHARE_OF_PRIMARY) / (count - 1) for _ in range(count - 1))]


def _against_baseline(
    finalist: int, contest: Contest, units_D: Sequence[int], higher_is_better: bool
) -> list[Comparison]:
    """Compare on the targets' mean, on each run's worst target, and on each domain.

    A lone target is its own mean and worst, so it is compared only once.
    """
    finalist_DSR, baseline_DSR, targets = contest.finalist_DSR, contest.baseline_DSR, list(contest.targets)
    by_scope: dict[Scope, tuple[float, Difference]] = {"mean": _on_mean(contest, baseline_DSR, units_D)}
    if len(targets) > 1:
        units = [units_D[index] for index in targets]
        by_scope["worst"] = _on_worst(finalist_DSR[targets], baseline_DSR[targets], units, higher_is_better)
    for index, units_of_domain in enumerate(units_D):
        if targets != [index]:
            difference = Difference.of(finalist_DSR[index] - baseline_DSR[index], units_of_domain)
            by_scope[index] = float(baseline_DSR[index, :, 0].mean()), difference
    return [
        Comparison(finalist, scope, "baseline", score, difference, difference.p_value())
        for scope, (score, difference) in by_scope.items()
    ]


def _method_effect(finalist: int, contest: Contest, units_D: Sequence[int], sign: int) -> Comparison | None:
    """A method is better if it beats both plain opponents, and worse if it loses to its matched control.

    Losing to the best plain trial alone may be the fault of its hyperparameters.
    """
    if contest.control_DSR is None or contest.plain_DSR is None:
        return None
    control_score, over_control = _on_mean(contest, contest.control_DSR, units_D)
    plain_score, over_plain = _on_mean(contest, contest.plain_DSR, units_D)
    if sign * over_control.value < 0:
        p_value = over_control.p_value()
    elif sign * over_plain.value > 0:
        p_value = max(over_control.p_value(), over_plain.p_value())
    else:
        p_value = 1.0
    if sign * plain_score > sign * control_score:
        return Comparison(finalist, "mean", "plain", plain_score, over_plain, p_value)
    return Comparison(finalist, "mean", "control", control_score, over_control, p_value)


def _on_mean(contest: Contest, opponent_DSR: Floats, units_D: Sequence[int]) -> tuple[float, Difference]:
    """Return the opponent's mean score on the targets, and the finalist's difference from it."""
    targets = list(contest.targets)
    differences_DSR = contest.finalist_DSR - opponent_DSR
    by_domain = [Difference.of(differences_DSR[index], units_D[index]) for index in targets]
    difference = Difference.mean(by_domain, differences_DSR[targets, :, 0].mean(axis=0))
    return float(opponent_DSR[targets, :, 0].mean()), difference


def _on_worst(
    finalist_DSR: Floats, baseline_DSR: Floats, units_D: Sequence[int], higher_is_better: bool
) -> tuple[float, Difference]:
    worst = np.min if higher_is_better else np.max
    finalist_SR, baseline_SR = worst(finalist_DSR, axis=0), worst(baseline_DSR, axis=0)
    is_worst_DS = (finalist_DSR[..., 0] == finalist_SR[:, 0]) | (baseline_DSR[..., 0] == baseline_SR[:, 0])
    units = int(np.compress(is_worst_DS.any(axis=1), units_D).min())
    return float(baseline_SR[:, 0].mean()), Difference.of(finalist_SR - baseline_SR, units)
