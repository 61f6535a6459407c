import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm

from shiftsweep.analysis.calibration.cells import Run, cells_of
from shiftsweep.analysis.calibration.summary import summarise
from shiftsweep.analysis.calibration.temperature import fit_scaling
from shiftsweep.analysis.metrics.calibration import Binning, measure
from shiftsweep.analysis.metrics.forecasts import AnswerForecasts, ClassForecasts, logarithm
from shiftsweep.analysis.predictions import LabelledForecasts
from tests.support.reference import oracle


def simulated(rows, sharpness=1.0, seed=0, classes=3):
    """A model that is calibrated once its logits are divided by `sharpness`."""
    chance = np.random.default_rng(seed)
    logits = 1.5 * chance.normal(size=(rows, classes))
    return ClassForecasts(sharpness * logits, (logits + chance.gumbel(size=logits.shape)).argmax(axis=1))


def summary_of(forecasts, binning=Binning(), resamples=0, clusters=None):  # noqa: B008
    return summarise(LabelledForecasts(forecasts, None, clusters, []), binning, resamples)


@st.composite
def coarse_forecasts(draw):
    """Few distinct values, so that ties and the edges of bins are common."""
    classes, rows = draw(st.integers(2, 5)), draw(st.integers(1, 40))
    chance = np.random.default_rng(draw(st.integers(0, 2**32)))
    p = chance.multinomial(draw(st.sampled_from([2, 5, 15, 1000])), chance.dirichlet(np.ones(classes), rows))
    return ClassForecasts(logarithm(p / p.sum(axis=1, keepdims=True)), chance.integers(classes, size=rows))


binnings = st.builds(
    Binning, st.integers(1, 20), st.sampled_from(["width", "mass"]), st.sampled_from([1, 2, 3])
)


@pytest.mark.parametrize(
    ("key", "name", "binning"),
    [
        ("ece1_width15", "ece", Binning()),
        ("ece1_width10", "ece", Binning(10)),
        ("ece2_width10", "ece", Binning(10, p=2)),
        ("ece2_debiased_width10", "debiased_ece", Binning(10, p=2)),
        ("ece1_mass5", "ece", Binning(5, "mass")),
        ("ece2_mass5", "ece", Binning(5, "mass", 2)),
        ("ece2_debiased_mass5", "debiased_ece", Binning(5, "mass", 2)),
        ("overconfidence", "overconfidence", Binning()),
        ("underconfidence", "underconfidence", Binning()),
        ("smooth_ece", "smooth_ece", Binning()),
    ],
)
def test_measures_match_the_reference_programs(key, name, binning):
    case = oracle("calibration")
    found = summary_of(ClassForecasts(np.array(case["logits"]), np.array(case["labels"])), binning)[name]
    assert found == pytest.approx(case["expected"][key], abs=case["atol"].get(key, case["atol"]["default"]))


def test_the_other_measures_match_their_definitions():
    from sklearn.metrics import brier_score_loss, log_loss

    forecasts = simulated(300, sharpness=2)
    p, labels = softmax(forecasts.log_p_NC, axis=1), forecasts.labels_N
    confidence, correct = p.max(axis=1), p.argmax(axis=1) == labels
    found = measure(forecasts.outcomes())
    assert found["brier"] == pytest.approx(brier_score_loss(labels, p))
    assert found["log_loss"] == pytest.approx(log_loss(labels, p))

    members = softmax(-((confidence[:, None] - np.linspace(1 / 30, 29 / 30, 15)) ** 2) / 0.01, axis=1)
    soft_gaps = (confidence - correct) @ members / np.maximum(members.sum(axis=0), 1e-5)
    assert found["soft_ece"] == pytest.approx(np.sqrt(members.mean(axis=0) @ soft_gaps**2))

    bins = np.ceil(confidence * 15)
    n, sure, right = np.array(
        [[sum(bins == b), confidence[bins == b].mean(), correct[bins == b].mean()] for b in np.unique(bins)]
    ).T
    assert found["mce"] == pytest.approx(np.abs(sure - right).max())
    redrawn = np.random.default_rng(0).normal(right, np.sqrt(right * (1 - right) / n), (100_000, len(n)))
    expected = 2 * found["ece"] - np.mean(np.abs(sure - redrawn) @ n / 300)
    assert found["debiased_ece"] == pytest.approx(expected, abs=3e-4)

    grid, bandwidth = np.linspace(0, 1, 2001)[:, None], found["smooth_ece"]
    kernel = sum(
        norm.pdf(grid, mirrored, bandwidth) for mirrored in (confidence, -confidence, 2 - confidence)
    )
    integral = np.trapezoid(np.abs(kernel @ (confidence - correct)) / 300, grid[:, 0])
    assert found["smooth_ece"] == pytest.approx(integral, abs=1e-3)


@given(coarse_forecasts(), binnings)
def test_over_and_underconfidence_balance_to_the_mean_gap(forecasts, binning):
    found = summary_of(forecasts, binning)
    accuracy = found["accuracy"]
    balance = (found["overconfidence"] or 0) * (1 - accuracy) - (found["underconfidence"] or 0) * accuracy
    assert balance == pytest.approx(found["confidence"] - accuracy, abs=1e-9)
    assert abs(balance) - 1e-9 <= found["ece"] <= found["mce"] + 1e-9
    assert sum(each["rows"] for each in found["bins"]) == found["rows"]
    assert (found["overconfidence"] is None, found["underconfidence"] is None) == (
        accuracy == 1,
        accuracy == 0,
    )


@given(coarse_forecasts(), binnings, st.integers(0, 99))
def test_the_order_of_rows_and_classes_changes_nothing(forecasts, binning, seed):
    rows, classes = map(np.random.default_rng(seed).permutation, forecasts.log_p_NC.shape)
    moved = ClassForecasts(
        forecasts.log_p_NC[rows][:, classes], np.argsort(classes)[forecasts.labels_N[rows]]
    )
    one, other = (summary_of(each, binning, resamples=20) for each in (forecasts, moved))
    for name, ends in one.pop("intervals").items():
        assert other["intervals"][name] == pytest.approx(ends, abs=2e-3 if name == "smooth_ece" else 1e-7)
    for name in one.keys() - {"bins"}:
        assert other[name] == pytest.approx(one[name], abs=2e-3 if name == "smooth_ece" else 1e-7)


def test_a_bin_is_closed_on_the_right():
    forecasts = ClassForecasts(np.log([[0.8, 0.2], [0.6, 0.4], [0.7, 0.3]]), np.array([0, 0, 1]))
    assert [(b["high"], b["rows"]) for b in summary_of(forecasts, Binning(5))["bins"]] == [(0.6, 1), (0.8, 2)]


def test_a_calibrated_model_has_the_ece_that_chance_gives():
    found = [measure(simulated(500, seed=seed).outcomes()) for seed in range(100)]
    ece, by_chance, debiased = (
        np.mean([f[n] for f in found]) for n in ("ece", "ece_if_calibrated", "debiased_ece")
    )
    assert by_chance == pytest.approx(ece, rel=0.06)
    assert debiased < 0.7 * ece


def test_intervals_hold_the_truth():
    truth = measure(simulated(200_000, sharpness=2, seed=999).outcomes())
    found = [summary_of(simulated(500, 2, seed), resamples=100)["intervals"] for seed in range(60)]
    for name in ("accuracy", "ece", "soft_ece", "overconfidence", "underconfidence", "brier", "log_loss"):
        assert np.mean([each[name][0] <= truth[name] <= each[name][1] for each in found]) >= 0.85, name


def test_intervals_resample_clusters_whole_and_many_rows_in_groups():
    def width(forecasts, clusters=None):
        return np.diff(summary_of(forecasts, resamples=500, clusters=clusters)["intervals"]["accuracy"])[0]

    few = simulated(400)
    copies = ClassForecasts(few.log_p_NC.repeat(25, axis=0), few.labels_N.repeat(25))
    assert width(copies, np.arange(400).repeat(25)) == pytest.approx(width(few), rel=0.2)
    assert width(copies) == pytest.approx(width(few) / 5, rel=0.2)


def test_temperature_is_recovered_and_no_row_has_a_say_in_its_own():
    forecasts, keys = simulated(3000, sharpness=2.5), np.arange(3000) // 2
    scaling = fit_scaling([(forecasts, keys)])
    assert scaling.temperature == pytest.approx(2.5, rel=0.08)
    assert scaling.temperatures(np.array([-5, 9000])).tolist() == [scaling.temperature] * 2

    labels = forecasts.labels_N.copy()
    labels[:2] = forecasts.log_p_NC[:2].argmin(axis=1)
    other = fit_scaling([(ClassForecasts(forecasts.log_p_NC, labels), keys)])
    assert (scaling.temperatures(keys) == other.temperatures(keys))[:4].tolist() == [True, True, False, False]


def test_a_temperature_needs_errors_and_two_texts():
    logits = simulated(50).log_p_NC
    flawless = ClassForecasts(logits, logits.argmax(axis=1))
    scaling = fit_scaling([(flawless, np.arange(50))])
    assert {scaling.temperature, *scaling.temperatures(np.arange(50))} == {1}
    labels = np.concatenate([logits[:2].argmin(axis=1), logits[2:].argmax(axis=1)])
    assert fit_scaling([(ClassForecasts(logits, labels), np.arange(50))]).temperature == 1
    assert fit_scaling([(flawless, np.zeros(50, int))]) is None
    assert fit_scaling([]) is None


def test_an_answer_is_scaled_among_its_candidates():
    outcomes = AnswerForecasts.of([[0.8, 0.2], [0.5, 0.25, 0.25]], [1, 0]).outcomes(0.5)
    assert outcomes.confidence_N == pytest.approx([16 / 17, 2 / 3])
    assert outcomes.brier_N == pytest.approx([1 / 17**2, 4 / 9])
    assert outcomes.log_loss_N == pytest.approx(np.log([17 / 16, 3]))


def test_ratios_from_a_range_are_pooled():
    runs = [Run("swap", ratio / 10, {"ece": ratio}) for ratio in range(1, 11)] + [Run(None, 0, {})]
    cells = cells_of(runs, ["ece"])
    assert [(cell["ratio"], cell["trials"]) for cell in cells[:3]] == [(0, 1), (0.15, 2), (0.35, 2)]
    assert [cell["metrics"]["ece"] for cell in cells[:2]] == [None, {"mean": 1.5, "min": 1, "max": 2}]
