"""The label budget's sample and its estimator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from shiftsweep.analysis.estimates import ppi
from shiftsweep.analysis.estimates.sampling import Strata
from shiftsweep.analysis.predictions import UNLABELLED


def target(sharpness, rows=2000, classes=3):
    """An overconfident model's probabilities, and the labels."""
    chance = np.random.default_rng(0)
    logits = sharpness * chance.normal(size=(rows, classes))
    return softmax(2 * logits, axis=1), (logits + chance.gumbel(size=logits.shape)).argmax(axis=1)


def samples(p, labels, size, count):
    strata = Strata.of(p, by_class=True)
    for seed in range(count):
        rows = np.array(strata.draw(size, seed=seed))
        yield ppi.Sample(strata.of_row_N, rows, labels[rows])


@given(st.integers(1, 300), st.integers(2, 12), st.integers(20, 60), st.booleans())
def test_a_second_round_continues_the_first_and_every_stratum_is_reached(rows, classes, size, by_class):
    strata = Strata.of(target(2, rows, classes)[0], by_class)
    first = strata.draw(size)
    assert first + strata.draw(25, first) == strata.draw(size + 25)
    assert len(set(first)) == min(size, rows)
    sizes = np.bincount(strata.of_row_N)
    assert (np.bincount(strata.of_row_N[first], minlength=len(sizes)) >= np.minimum(sizes, 2)).all()


def test_the_rows_of_a_sample_never_change_and_favour_doubt():
    positive = (np.arange(300) * 37 % 300 + 0.25) / 300
    strata = Strata.of(np.column_stack([1 - positive, positive]), by_class=True)
    assert strata.draw(20) == [
        208,
        188,
        12,
        221,
        239,
        136,
        290,
        15,
        248,
        74,
        90,
        129,
        230,
        150,
        184,
        108,
        194,
        66,
        206,
        5,
    ]
    assert np.abs(positive[strata.draw(150)] - 0.5).mean() < 0.24


@pytest.mark.parametrize(("sharpness", "size"), [(1.5, 100), (25, 50)])
def test_intervals_hold_at_ordinary_and_at_high_accuracy(sharpness, size):
    p, labels = target(sharpness)
    other = softmax(
        np.log(p + 1e-300) + sharpness * np.random.default_rng(1).normal(size=p.shape) / 2, axis=1
    )
    accuracy = np.mean(p.argmax(axis=1) == labels)
    truths = [
        (ppi.accuracy(p), accuracy),
        (ppi.macro_f1(p), f1_score(labels, p.argmax(axis=1), average="macro")),
        (
            ppi.difference(ppi.accuracy(other), ppi.accuracy(p)),
            np.mean(other.argmax(axis=1) == labels) - accuracy,
        ),
    ]
    drawn = list(samples(p, labels, size, 300))
    for index, (statistic, truth) in enumerate(truths):
        results = [ppi.estimate(statistic, p, sample, is_difference=index == 2) for sample in drawn]
        assert np.mean([result["low"] <= truth <= result["high"] for result in results]) >= 0.93
        assert np.mean([result["value"] for result in results]) == pytest.approx(truth, abs=0.01)
        if (index, size) == (0, 100):
            wilson = binomtest(round(size * accuracy), size).proportion_ci(method="wilson")
            assert np.mean([result["high"] - result["low"] for result in results]) < wilson.high - wilson.low


def test_with_every_label_the_estimates_are_the_scores():
    p, labels = target(1.5, 200)
    (sample,) = samples(p, labels, 200, 1)
    assert ppi.estimate(ppi.accuracy(p), p, sample)["value"] == pytest.approx(
        np.mean(p.argmax(axis=1) == labels)
    )
    expected = f1_score(labels, p.argmax(axis=1), average="macro")
    assert ppi.estimate(ppi.macro_f1(p), p, sample)["value"] == pytest.approx(expected)
    assert ppi.labels_to_halve(ppi.accuracy(p), p, sample) is None


def test_the_interval_holds_when_the_wrong_rows_are_left_blank():
    p, labels = target(2)
    is_right = p.argmax(axis=1) == labels
    (sample,) = samples(p, np.where(is_right, labels, UNLABELLED), 200, 1)
    result = ppi.estimate(ppi.accuracy(p), p, sample)
    assert result["value"] == 1
    assert result["low"] < is_right.mean() < 0.85


def test_the_promised_labels_halve_the_interval():
    p, labels = target(1.5, 20_000)
    (first,) = samples(p, labels, 100, 1)
    (second,) = samples(p, labels, 100 + ppi.labels_to_halve(ppi.accuracy(p), p, first), 1)
    before, after = (ppi.estimate(ppi.accuracy(p), p, sample) for sample in (first, second))
    assert (after["high"] - after["low"]) / (before["high"] - before["low"]) == pytest.approx(0.5, abs=0.07)


def test_macro_f1_needs_every_class_in_the_sample():
    p, labels = target(2, classes=60)
    assert ppi.estimate(ppi.macro_f1(p), p, next(samples(p, labels, 50, 1))) is None
