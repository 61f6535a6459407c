import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from shiftsweep.analysis.classification import far_below_chance, scores
from shiftsweep.analysis.pareto import pareto_front


@given(seed=st.integers(0, 10**6), classes=st.integers(2, 6), size=st.integers(1, 60))
def test_scores_equal_scikit_learns(seed, classes, size):
    chance = np.random.default_rng(seed)
    probabilities, labels = chance.dirichlet(np.ones(classes), size), chance.integers(classes, size=size)
    predicted = probabilities.argmax(axis=1)
    assert scores(np.log(probabilities), labels) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
            "loss": metrics.log_loss(labels, probabilities, labels=range(classes)),
        }
    )


def test_only_swapped_labels_are_far_below_chance():
    labels = np.array([0] * 180 + [1] * 20)
    assert far_below_chance(1 - labels, labels)
    assert not far_below_chance(labels, labels)
    assert not far_below_chance(np.ones_like(labels), labels), "always the rarer class is poor, not swapped"


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=20))
def test_the_pareto_front_is_what_nothing_dominates(points):
    def is_dominated(point):
        return any(other != point and other[0] <= point[0] and other[1] <= point[1] for other in points)

    assert pareto_front(points) == {index for index, point in enumerate(points) if not is_dominated(point)}
