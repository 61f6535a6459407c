"""Label shift: the estimate of the target's class shares, and the correction in the model's head."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from shiftsweep.analysis.label_shift import SourceCalibration, matching_bias
from shiftsweep.infra.errors import InputError
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial

SKEWED = np.array([0.7, 0.2, 0.1])


def gaussian_classes(shares, count, seed):
    """Return labels, and the best logits for equal shares, made overconfident and biased."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, count, p=shares)
    best = 1.5 * (rng.normal(size=(count, 3)) + 1.5 * np.eye(3)[labels])
    return 3 * best + [0, 2, -1], labels


@given(st.integers(0, 1000), st.lists(st.floats(0.02, 1), min_size=2, max_size=6), st.floats(0.1, 10))
def test_the_matching_bias_meets_any_shares(seed, weights, scale):
    logits = scale * np.random.default_rng(seed).normal(size=(40, len(weights)))
    shares = np.array(weights) / sum(weights)
    np.testing.assert_allclose(
        softmax(logits + matching_bias(logits, shares), axis=1).mean(0), shares, atol=1e-5
    )


def test_shares_are_recovered_and_each_correction_is_that_of_bayes():
    calibration = SourceCalibration.fit(*gaussian_classes(np.full(3, 1 / 3), 20_000, seed=0))
    logits, _ = gaussian_classes(SKEWED, 20_000, seed=1)
    assert calibration.temperature == pytest.approx(3, rel=0.05)
    np.testing.assert_allclose(calibration.estimate_shares(logits), SKEWED, atol=0.015)
    for target in (logits, None):
        error = calibration.bias_for(SKEWED, target) - (3 * np.log(SKEWED) - [0, 2, -1])
        assert np.ptp(error) < 0.3


def test_validation_rows_without_a_mistake_give_a_finite_correction():
    calibration = SourceCalibration.fit(np.array([[9.0, -9], [-9, 9]]), np.array([0, 1]))
    target = np.array([[9.0, -9]] * 50)
    assert np.isfinite(calibration.bias_for(calibration.estimate_shares(target), target)).all()


def skewed_keys(project):
    keys = project.keys_for("classification")
    rows = reviews("hotels", 80, "skewed")
    write_csv(project.root / "hotels/unlabelled.csv", rows[1::2] + rows[:20:2])
    return keys


@pytest.mark.parametrize("rank", [0, 2])
def test_only_the_bias_changes_and_the_sources_are_validated_without_it(project, rank):
    def trial_with(class_shares):
        params = {"class_shares": class_shares, "epochs": 0.5, "lora": {"rank": rank}}
        return Trial(project, params, **skewed_keys(project))

    plain, corrected = trial_with("none"), trial_with({"Positive": 0.9})
    before, after = plain.run(), corrected.run()
    assert (after.objectives, after.adapted_to) == (before.objectives, ["hotels"])
    assert corrected.predictions("validation/films").equals(plain.predictions("validation/films"))
    shares = [trial.predictions("unlabelled/hotels")["prob_positive"].mean() for trial in (plain, corrected)]
    assert shares[0] < 0.7 < shares[1]
    if not rank:
        weights = plain.weights()
        changed = [name for name, new in corrected.weights().items() if not torch.equal(new, weights[name])]
        assert changed == ["classifier.bias"]


def test_the_estimate_is_reported_and_plain_transformers_predicts_the_same(project):
    trial = Trial(project, {"class_shares": "Estimate", "epochs": 8}, **skewed_keys(project))
    (notice,) = [notice for notice in trial.run().notices if "class shares" in notice]
    assert int(notice.removesuffix("%.").rpartition("positive ")[2]) == pytest.approx(80, abs=5)
    texts = [text for text, _ in reviews("hotels", 20, "test")]
    inputs = AutoTokenizer.from_pretrained(trial.folder / "model")(texts, padding=True, return_tensors="pt")
    logits = AutoModelForSequenceClassification.from_pretrained(trial.folder / "model")(**inputs).logits
    stored = trial.predictions("test/hotels")["prob_positive"]
    np.testing.assert_allclose(logits.softmax(dim=1)[:, 1].detach(), stored, atol=1e-5)


def test_known_shares_need_no_unlabelled_text(project):
    trials = [Trial(project, {"class_shares": shares}) for shares in ("none", {"negative": 0.95})]
    assert [trial.run().adapted_to for trial in trials] == [[], []]
    plain, corrected = (trial.predictions("test/hotels")["prob_negative"] for trial in trials)
    assert (corrected > plain).all()


@pytest.mark.parametrize(
    ("shares", "keys", "message"),
    [
        ("estimate", {}, "no unlabelled text to adapt to.*or give the shares"),
        ("balanced", {}, "must be `none`, `estimate`, or shares"),
        ({"postive": 0.5}, {}, "postive is not a class. Did you mean positive"),
        ({"positive": 80, "negative": 20}, {}, "a share is above 0 and below 1"),
        ({"positive": 0.8, "negative": 0.4}, {}, "add up to 1.2, not 1"),
        ({"positive": 0.5, "POSITIVE": 0.5}, {}, "are the same class"),
        (
            {"positive": 0.5},
            {"labels": ["negative", "neutral", "positive"]},
            "negative, neutral have no share",
        ),
        ({"positive": 0.5}, {"model": "gpt2"}, "has no bias to hold the correction"),
        ("estimate", {"task": "multiple_choice"}, "has no classes"),
    ],
)
def test_shares_that_cannot_be_applied_are_refused_before_any_trial(project, tiny, shares, keys, message):
    if "task" in keys:
        keys = project.keys_for(keys["task"])
    elif "model" in keys:
        keys = {"model": str(tiny(keys["model"])), "domains": DOMAINS}
    with pytest.raises(InputError, match=rf"params\.class_shares.*{message}"):
        project.plan({"class_shares": shares}, **keys)
