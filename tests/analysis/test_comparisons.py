"""The intervals between recipes that were trained apart, on simulated runs."""

from dataclasses import replace

import numpy as np
import pytest

from shiftsweep.analysis.comparisons import Scores, corrected_p_values, difference_on
from shiftsweep.analysis.metrics.rows import Resamples, WeightedRows

ROWS, LEAD = 200, 0.03
_ALL = Resamples(np.arange(ROWS), seed=0)
RESAMPLES = WeightedRows(_ALL.groups_N, _ALL.weights_RG[:201])


def simulated(chance, seeds, seed_noise):
    """Return two domains' accuracies. Rows differ in difficulty and in which recipe they suit."""
    lucks = [chance.normal(0, seed_noise, (count, 1)) for count in seeds]
    domains = []
    for _ in range(2):
        ease, suiting = chance.uniform(0.45, 0.75, ROWS), chance.uniform(-0.15, 0.15, ROWS)
        by_recipe = []
        for luck, chances in zip(lucks, (ease + suiting + LEAD, ease - suiting), strict=True):
            is_right = chance.random((len(luck), ROWS)) < chances + luck
            by_recipe.append(np.array([RESAMPLES.mean(run) for run in is_right]))
        domains.append(Scores(*by_recipe, ROWS))
    return domains


def coverage(seeds, has_same_seeds, seed_noise, repeats=300):
    chance = np.random.default_rng(0)
    differences = [
        difference_on(simulated(chance, seeds, seed_noise), has_same_seeds) for _ in range(repeats)
    ]
    return np.mean([abs(difference.value - LEAD) <= difference.margin() for difference in differences])


@pytest.mark.parametrize(("seeds", "has_same_seeds"), [((5, 5), True), ((5, 5), False), ((3, 8), False)])
def test_an_interval_covers_the_noise_of_seeds_and_of_rows(seeds, has_same_seeds):
    assert 0.93 <= coverage(seeds, has_same_seeds, seed_noise=0.03) < 1


def test_that_of_single_runs_covers_only_the_noise_of_rows():
    assert 0.92 <= coverage((1, 1), True, seed_noise=0) <= 0.98
    assert coverage((1, 1), True, seed_noise=0.05) < 0.85


def test_more_sweeps_raise_the_p_values():
    difference = difference_on(simulated(np.random.default_rng(1), (5, 5), 0.01), has_same_seeds=False)
    difference = replace(difference, value=difference.margin())
    assert corrected_p_values([difference], [True]) == pytest.approx([0.05])
    assert corrected_p_values([difference] * 2, [True] * 2)[0] == pytest.approx(0.1)
