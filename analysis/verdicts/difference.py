"""A difference of two recipes' scores, with its two kinds of noise kept apart.

A variance from a few seeds is itself uncertain, so each kind gets the t quantile of its own degrees of
freedom (Banerjee's interval). Array names end in their shape: S seeds, R test sets (the real one, then
resamples).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from shiftsweep.analysis.metrics.forecasts import Floats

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
