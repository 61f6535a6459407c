"""The error rates and power of `confirm`, in simulation. Usage: verdicts.py [RUNS]

A run answers an example rightly if a latent sum is positive: the domain's level, the seed's luck, the
passage's difficulty, how well the recipe suits that passage, and noise. Names end in their shape: D domains,
S seeds, N examples.
"""

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from shiftsweep.analysis.metrics.rows import Resamples
from shiftsweep.analysis.verdicts import Contest, compare

# Standard deviations whose squares add up to 1. Two runs then disagree on about a tenth of the examples.
DIFFICULTY, SUITABILITY, NOISE = np.sqrt([0.85, 0.05, 0.10])
COLLAPSE = 0.8  # what a collapsed run loses, which is about 25 points
POOR_RATE = 0.7  # what plain training loses by its learning rate, which is about 20 points
SIDES = np.reshape([0.5, -0.5], (2, 1, 1))


@dataclass(frozen=True)
class World:
    accuracies: tuple
    passages: tuple
    luck: float  # a seed's standard deviation; 0.04 is about a point
    questions: int = 1  # on each passage
    collapses: float = 0.0  # the share of runs that do

    @cached_property
    def resamples(self):
        return [Resamples(np.arange(n).repeat(self.questions), at) for at, n in enumerate(self.passages)]

    def levels(self, seeds, gains, chance):
        """For each recipe's gain. Luck is in equal parts shared, a run's own, and a domain's."""
        recipes = len(gains)
        shapes = [(1, 1, seeds), (recipes, 1, seeds), (recipes, len(self.passages), seeds)]
        luck = sum(chance.normal(0, self.luck / np.sqrt(3), shape) for shape in shapes)
        collapsed = chance.random((recipes, 1, seeds)) < self.collapses
        return ndtri(self.accuracies)[:, None] + luck - COLLAPSE * collapsed + np.reshape(gains, (-1, 1, 1))

    def truths(self, gain):
        """The differences over all seeds and examples: the mean, the worst domain, then each domain."""
        if not gain:
            return np.zeros(2 + len(self.passages))
        # The same luck for both, so that it cancels.
        levels_DS = self.levels(200_000, [0], np.random.default_rng(0))[0]
        ours_DS, theirs_DS = ndtr(levels_DS + gain * SIDES)
        by_domain = (ours_DS - theirs_DS).mean(axis=1)
        return np.array([by_domain.mean(), (ours_DS.min(axis=0) - theirs_DS.min(axis=0)).mean(), *by_domain])

    def scores(self, seeds, gains, chance):
        """The scores_DSR of each recipe."""
        scores, recipes = [], len(gains)
        by_domain = self.levels(seeds, gains, chance).swapaxes(0, 1)
        for levels, resamples in zip(by_domain, self.resamples, strict=True):
            units = resamples.units
            own = chance.normal(0, DIFFICULTY, (units, 1, 1)) + chance.normal(
                0, SUITABILITY, (units, recipes, 1)
            )
            own = own.repeat(self.questions, axis=0)
            is_right = levels + own + chance.normal(0, NOISE, (len(own), recipes, seeds)) > 0
            by_run = [resamples.mean(run) for run in is_right.reshape(len(own), -1).T]
            scores.append(np.reshape(by_run, (recipes, seeds, -1)))
        return np.swapaxes(scores, 0, 1)

    def confirm(self, seeds, gain, chance):
        finalist, baseline = self.scores(seeds, [gain / 2, -gain / 2], chance)
        contest = Contest(finalist, baseline, range(len(self.passages)))
        return compare([contest], self.passages, higher_is_better=True)

    def confirm_method(self, seeds, gain, chance):
        """The method adds `gain`, and its finalist has drawn a better learning rate than plain training."""
        finalist, control, plain = self.scores(seeds, [gain, 0, -POOR_RATE], chance)
        contest = Contest(finalist, plain, range(len(self.passages)), control, plain)
        mean, effect, *_ = compare([contest], self.passages, higher_is_better=True)
        return mean.verdict, effect.verdict


WORLDS = {
    "typical": World((0.9, 0.85, 0.8), (200, 400, 800), luck=0.05),
    "unstable": World((0.85, 0.8, 0.75), (200, 200, 200), luck=0.12, collapses=0.1),
    "small": World((0.8, 0.8, 0.8), (100, 100, 100), luck=0.01),
    "passages": World((0.7, 0.6, 0.5), (40, 60, 100), luck=0.05, questions=5),
}


def simulate(world, seeds, gain, runs):
    chance, truths = np.random.default_rng([seeds, bool(gain)]), world.truths(gain)
    found = [world.confirm(seeds, gain, chance) for _ in range(runs)]
    values = np.array([[each.difference.value for each in own] for own in found])
    margins = np.array([[each.difference.margin() for each in own] for own in found])
    return {
        "any_verdict": np.mean([any(each.verdict != "inconclusive" for each in own) for own in found]),
        "primary_better": np.mean([own[0].verdict == "better" for own in found]),
        "least_coverage": (abs(values - truths) <= margins).mean(axis=0).min(),
        "error": values[:, 0].std(),
        "truth": truths[0],
    }


def simulate_method(world, seeds, gain, runs):
    """The shares of confirmations in which the recipe, and in which its method, is called better."""
    chance = np.random.default_rng([seeds, bool(gain), 1])
    verdicts = np.array([world.confirm_method(seeds, gain, chance) for _ in range(runs)])
    return (verdicts == "better").mean(axis=0)


def gain_of_four_errors(world, seeds, error):
    """The standard error moves with the gain, so a pilot measures it again."""

    def gain_of(difference):
        return brentq(lambda gain: world.truths(gain)[0] - difference, 1e-6, 5, xtol=1e-4)

    return gain_of(4 * simulate(world, seeds, gain_of(4 * error), 2000)["error"])


def main(runs=10_000):
    print("world, seeds; if equal: called different, coverage; if apart: points, errors, coverage, found;")
    print("with a method that does nothing and a better rate: recipe better, method credited")
    for name, world in WORLDS.items():
        for seeds in (2, 3, 5, 10):
            equal = simulate(world, seeds, 0, int(runs))
            apart = simulate(world, seeds, gain_of_four_errors(world, seeds, equal["error"]), int(runs))
            recipe, method = simulate_method(world, seeds, 0, int(runs))
            print(
                f"{name} {seeds}; {equal['any_verdict']:.1%} {equal['least_coverage']:.1%};",
                f"{100 * apart['truth']:.1f} {apart['truth'] / apart['error']:.2f}",
                f"{apart['least_coverage']:.1%} {apart['primary_better']:.1%};",
                f"{recipe:.1%} {method:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
