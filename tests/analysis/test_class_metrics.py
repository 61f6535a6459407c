"""The metrics for imbalanced classes, against scikit-learn."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from shiftsweep.analysis.metrics import ranking
from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.builtin import IMBALANCE_METRICS, METRICS
from shiftsweep.analysis.metrics.classes import RATES, PerClass, per_class_scores
from shiftsweep.analysis.metrics.rows import Resamples, WeightedRows
from shiftsweep.sweeps.store.results import score_parts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
NAMES = np.array(["z", "A/b", "100%", "é: x.y", "0"])  # Their order is not that of the alphabet.


def drawn(chance, classes, size):
    """Return probabilities with many ties, and labels that often lack a class."""
    votes = chance.integers(1, 4, (size, classes))
    labels = chance.choice(classes, size, p=chance.dirichlet(np.full(classes, 0.5)))
    return votes / votes.sum(axis=1, keepdims=True), labels


def predictions_of(probabilities, labels):
    columns = {"prediction": NAMES[probabilities.argmax(axis=1)], "label": NAMES[labels]}
    columns |= {f"prob_{name}": column for name, column in zip(NAMES, probabilities.T, strict=False)}
    return Predictions(pa.table(columns))


def of_scikit_learn(probabilities, labels, weights):
    """Return every metric, with NaN where it is undefined. A row of weight 0 is not there."""
    probabilities, labels, weights = (values[weights > 0] for values in (probabilities, labels, weights))
    predicted, classes, present = probabilities.argmax(axis=1), probabilities.shape[1], np.unique(labels)
    pair, weighted = (labels, predicted), {"sample_weight": weights}
    by_class = metrics.precision_recall_fscore_support(
        *pair, labels=range(classes), zero_division=np.nan, **weighted
    )
    macro = metrics.precision_recall_fscore_support(*pair, average="macro", zero_division=0, **weighted)
    has_spread = len(present) > 1 and len(set(predicted)) > 1
    expected = {
        "precision": by_class[0][1] if classes == 2 else macro[0],
        "recall": by_class[1][1] if classes == 2 else macro[1],
        "macro_f1": macro[2],
        "balanced_accuracy": metrics.balanced_accuracy_score(*pair, **weighted),
        "worst_class_recall": by_class[1][present].min(),
        "mcc": metrics.matthews_corrcoef(*pair, **weighted) if has_spread else math.nan,
    }
    for name, peer in (
        ("auroc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
    ):
        scored = [1] if classes == 2 else present
        scores = (peer(labels == index, probabilities[:, index], **weighted) for index in scored)
        expected[name] = np.mean(list(scores)) if len(present) > 1 else math.nan
    for rate, values in zip(RATES, by_class, strict=False):
        expected |= {PerClass(rate, name).name: value for name, value in zip(NAMES, values, strict=False)}
    return expected


@given(seed=st.integers(0, 10**6), classes=st.integers(2, 5), size=st.integers(1, 40))
def test_every_metric_equals_scikit_learns_under_any_weights(seed, classes, size):
    chance = np.random.default_rng(seed)
    probabilities, labels = drawn(chance, classes, size)
    predictions, resamples = predictions_of(probabilities, labels), Resamples(np.arange(size) // 2, seed)
    for rows, index in (
        (predictions.unweighted, 0),
        (WeightedRows.weighted(chance.uniform(0.1, 2, size)), 0),
        (resamples, 1000),
    ):
        expected = of_scikit_learn(probabilities, labels, rows.weights_RG[index][rows.groups_N])
        actual = {
            name: (METRICS.get(name) or PerClass.named(name)).scores(predictions, rows)[index]
            for name in expected
        }
        assert actual == pytest.approx(expected, nan_ok=True)
    assert {metric.name for metric in IMBALANCE_METRICS} <= set(expected)


def test_auroc_is_scikit_learns_one_against_the_rest_however_the_weightings_are_divided(monkeypatch):
    chance = np.random.default_rng(0)
    probabilities, labels = chance.dirichlet(np.ones(4), 200), chance.integers(4, size=200)
    rows = Resamples(np.arange(200), seed=0)
    whole = METRICS["auroc"].scores(predictions_of(probabilities, labels), rows)
    assert whole[0] == pytest.approx(metrics.roc_auc_score(labels, probabilities, multi_class="ovr"))
    monkeypatch.setattr(ranking, "_CELLS_AT_A_TIME", 10_000)
    assert METRICS["auroc"].scores(predictions_of(probabilities, labels), rows) == pytest.approx(whole)


def test_the_scores_of_each_class_leave_out_what_is_undefined_and_keep_their_place():
    scores = per_class_scores(predictions_of(np.array([[0.8, 0.1, 0.1]] * 4), np.array([0, 0, 0, 1])))
    assert scores == {
        "precision.z": 0.75,
        "recall.z": 1,
        "f1.z": pytest.approx(6 / 7),
        "recall.A%2Fb": 0,
        "f1.A%2Fb": 0,
    }
    assert score_parts("test/a/b/recall.A%2Fb") == ("test", "a/b", "recall.A%2Fb")


@given(st.sampled_from(RATES), st.text("a/%2F5:. \né", min_size=1).filter(str.strip))
def test_a_class_of_any_name_is_found_again_from_its_metric(rate, class_name):
    name = PerClass(rate, class_name).name
    assert "/" not in name
    assert PerClass.named(name).class_name == class_name
    assert PerClass.among(f"{rate}.{class_name}".upper(), ["other", class_name]).name == name


def test_a_diverged_model_has_no_auroc():
    assert math.isnan(METRICS["auroc"].value(predictions_of(np.full((2, 2), np.nan), np.array([0, 1]))))
