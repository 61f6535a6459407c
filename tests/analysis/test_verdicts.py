"""The statistics behind a verdict."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.verdicts import WORLDS, simulate, simulate_method
from shiftsweep.analysis.budget import expected_best
from shiftsweep.analysis.metrics.rows import Resamples
from shiftsweep.analysis.verdicts import Contest, Difference, compare, holm


def means(resamples, gains_by_seed):
    return np.array([resamples.mean(gains) for gains in gains_by_seed.T])


def test_with_seeds_as_the_only_noise_it_is_the_paired_t_test():
    differences = np.array([0.03, 0.01, 0.025, -0.004, 0.02])
    found = Difference.of(np.tile(differences[:, None], 50), units=500)
    expected = stats.ttest_1samp(differences, 0)
    assert found.p_value() == pytest.approx(expected.pvalue)
    assert found.value + found.margin() == pytest.approx(expected.confidence_interval().high)
    assert found.with_twice_the_seeds().margin() < found.with_twice_the_examples().margin()


def test_with_examples_as_the_only_noise_it_is_their_t_interval():
    gains = np.random.default_rng(0).choice([-1, 0, 1], 400, p=[0.05, 0.85, 0.1])
    found = Difference.of(means(Resamples(np.arange(400), 0), np.tile(gains[:, None], 3)), units=400)
    expected = stats.ttest_1samp(gains, 0).confidence_interval()
    assert found.margin() == pytest.approx((expected.high - expected.low) / 2, rel=0.06)
    assert found.with_twice_the_examples().margin() < found.with_twice_the_seeds().margin()


def test_questions_that_repeat_their_passage_add_no_certainty():
    gains = np.random.default_rng(0).normal(size=(60, 1)).repeat(3, axis=1)
    once = means(Resamples(np.arange(60), 0), gains)
    five_times = means(Resamples(np.arange(60).repeat(5), 0), gains.repeat(5, axis=0))
    assert five_times.std() == pytest.approx(once.std(), rel=0.1)


def test_a_few_examples_that_all_agree_prove_nothing():
    scores = np.ones((1, 5, 11))
    assert {each.verdict for each in compare([Contest(scores, 0 * scores, [0])], [4], True)} == {
        "inconclusive"
    }
    assert {each.verdict for each in compare([Contest(scores, 0 * scores, [0])], [40], True)} == {"better"}
    assert {each.verdict for each in compare([Contest(scores, 0 * scores, [0])], [40], False)} == {"worse"}
    assert {each.p_value for each in compare([Contest(scores, scores, [0])], [40], True)} == {1}


def test_holm_by_hand():
    assert np.ravel(holm([[0.01], [0.04], [0.03]], [1, 1, 1])) == pytest.approx([0.03, 0.06, 0.06])
    assert np.ravel(holm([[0.02], [0.001], [0.5]], [0.8, 0.1, 0.1])) == pytest.approx([0.0225, 0.01, 0.5])


def test_a_chain_passes_its_share_on_and_its_second_never_precedes_its_first():
    first, second = holm([[0.008, 0.016], [0.03]], [0.8, 0.2])
    assert [*first, *second] == pytest.approx([0.01, 0.02, 0.03])
    first, second = holm([[0.4, 0.0001], [0.002]], [0.8, 0.2])
    assert [*first, *second] == pytest.approx([0.4, 0.4, 0.01])


def test_seeds_that_agree_by_chance_leave_the_interval_over_examples():
    gains = np.zeros((200, 2))
    gains[:20, 0] = gains[15:35, 1] = -1
    gains[40:45, 0] = gains[50:55, 1] = 1
    found = Difference.of(means(Resamples(np.arange(200), 0), gains), units=200)
    paired = stats.ttest_1samp(gains.mean(axis=1), 0).confidence_interval()
    assert (found.value, found.seeds.variance) == pytest.approx((-0.075, 0))
    assert found.margin() >= 0.95 * (paired.high - paired.low) / 2


@given(st.integers(0, 1000), st.integers(2, 4))
def test_no_interval_is_narrower_than_that_over_examples(seed, seeds):
    gains = np.random.default_rng(seed).choice([-1, 0, 1], (60, seeds), p=[0.1, 0.8, 0.1])
    differences = means(Resamples(np.arange(60), 0), gains)
    over_examples = stats.t.ppf(0.975, 59) * differences[:, 1:].mean(axis=0).std()
    assert Difference.of(differences, units=60).margin() >= over_examples


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_a_method_that_does_nothing_is_seldom_credited_for_a_better_learning_rate(seeds):
    recipe_wins, method_wins = simulate_method(WORLDS["small"], seeds, 0, runs=150)
    assert recipe_wins > 0.3
    assert method_wins <= 0.05


@pytest.mark.parametrize(
    ("control", "plain", "verdict", "against"),
    [
        (0.6, 0.5, "better", "control"),
        (0.5, 0.6, "better", "plain"),
        (0.8, 0.5, "inconclusive", "control"),
        (0.5, 0.9, "inconclusive", "plain"),
        (0.8, 0.9, "inconclusive", "plain"),
        (0.9, 0.5, "worse", "control"),
    ],
)
def test_a_method_must_beat_both_plain_opponents_and_is_blamed_only_by_its_control(
    control, plain, verdict, against
):
    ours, matched, best = (np.full((1, 5, 11), score) for score in (0.8, control, plain))
    _, effect = compare([Contest(ours, best, [0], matched, best)], [100], higher_is_better=True)
    assert (effect.verdict, effect.against) == (verdict, against)
    assert effect.difference.value == pytest.approx(0.8 - max(control, plain))


@given(st.integers(0, 1000), st.integers(1, 3), st.integers(2, 6))
def test_swapping_the_sides_mirrors_a_comparison_and_a_verdict_has_its_interval_clear_of_zero(
    seed, domains, seeds
):
    chance = np.random.default_rng(seed)
    ours, theirs = chance.normal([[[[2.0]]], [[[0.0]]]], 0.5, (2, domains, seeds, 30))
    forth, back = (
        compare([Contest(*pair, range(domains))], [100] * domains, True)
        for pair in ((ours, theirs), (theirs, ours))
    )
    for one, other in zip(forth, back, strict=True):
        assert one.difference.value == pytest.approx(-other.difference.value)
        assert one.p_value == pytest.approx(other.p_value)
        assert one.p_value >= one.difference.p_value() * (1 - 1e-9)
        assert one.verdict == "inconclusive" or one.difference.margin() < abs(one.difference.value)


def test_equal_recipes_are_seldom_called_different_and_unequal_ones_mostly_are():
    equal, apart = (simulate(WORLDS["small"], 5, gain, runs=300) for gain in (0, 0.3))
    assert equal["any_verdict"] <= 0.07
    assert min(equal["least_coverage"], apart["least_coverage"]) >= 0.92
    assert apart["primary_better"] >= 0.75


@given(st.lists(st.floats(0, 1), min_size=1, max_size=7), st.booleans())
def test_the_expected_best_is_that_of_every_subset(scores, higher_is_better):
    means, spreads = expected_best(scores, higher_is_better)
    for budget in range(1, len(scores) + 1):
        bests = list(map(max if higher_is_better else min, combinations(scores, budget)))
        assert (means[budget - 1], spreads[budget - 1]) == pytest.approx(
            (np.mean(bests), np.std(bests)), abs=1e-7
        )
