"""The weights of classes in the loss."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.class_weight import compute_sample_weight

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_file
from shiftsweep.trainables.class_weights import example_weights
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.classification import Classification
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial


class Labelled(SimpleNamespace):
    def __len__(self):
        return len(self.targets)


def weights_of(class_weights, labels_by_source, draws=None, merges=None):
    task = Classification(Classes(["a", "b", "c"], merges or {}))
    training = {source: Labelled(targets=np.array(labels)) for source, labels in labels_by_source.items()}
    return example_weights(
        class_weights, task, list(training), training, draws or list(map(len, training.values()))
    )


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=30), min_size=1, max_size=3))
def test_balanced_weights_are_those_of_scikit_learn(sources):
    weights = weights_of("balanced", dict(enumerate(sources)))
    assert np.concatenate(weights) == pytest.approx(
        compute_sample_weight("balanced", np.concatenate(sources))
    )


def test_weights_follow_the_mixture_and_merged_classes_and_average_one():
    assert weights_of({"B ": 3}, {"x": [0, 0, 0, 1]})[0] == pytest.approx(np.array([1, 1, 1, 3]) / 1.5)

    x, y = weights_of("balanced", {"x": [0] * 9, "y": [1]}, draws=[5, 5])
    assert (x[0], y[0]) == (1, 1)

    merges = {"y": {"not a": ["b", "c"]}}
    x, y = weights_of("balanced", {"x": [0] * 8 + [1, 2], "y": [1, 1]}, merges=merges)
    assert [*x[-3:], y[0]] == pytest.approx([0.5, 2, 2, 2])

    assert weights_of("balanced", {"y": [0, 1]}, merges=merges)[0] == pytest.approx([1, 1])
    assert weights_of({"not a": 3}, {"y": [0, 1]}, merges=merges)[0] == pytest.approx([0.5, 1.5])


def test_weights_move_the_predictions_towards_a_rare_class(project):
    for domain in ("films", "food"):
        rows = reviews(domain, 80, "train")
        rare = [row for index, row in enumerate(rows) if row[1] == "negative" or index < 8]
        write_csv(project.root / domain / "train.csv", rare)
    shares = []
    for class_weights in ("none", "Balanced", {"POSITIVE": 100}):
        trial = Trial(project, {"class_weights": class_weights, "epochs": 1})
        trial.run()
        shares.append(trial.predictions("test/hotels").prob_positive.mean())
    assert shares[0] + 0.1 < shares[1] < shares[2] - 0.1


def test_whole_values_and_single_weights_are_searched(project):
    values = ["none", "balanced", {"Positive": 5.0}]
    assert project.plan({"class_weights": {"choice": values}}).space.candidates("class_weights") == values

    plan = project.plan({"class_weights": {"positive": {"log_uniform": [1, 20]}}})
    assert plan.space.searched == ["class_weights.positive"]
    request = from_file(project.file, None, {"params.class_weights.positive": "4"}, None)
    assert plan_sweep(request, None).space.candidates("class_weights.positive") == [4]


@pytest.mark.parametrize(
    ("class_weights", "message"),
    [
        ({"postive": 2}, "postive is not a class. Did you mean positive"),
        ({"choice": ["none", {"spam": 2}]}, "spam is not a class"),
        ({"positive": 2, "Positive": 3}, "are the same class"),
        ({"positive": 0}, "a weight is a number from"),
        ("auto", "must be `none`, `balanced`, or weights"),
        (True, "must be `none`, `balanced`, or weights"),
        ([1, 5], "weights such as"),
    ],
    ids=str,
)
def test_wrong_weights_are_refused(project, class_weights, message):
    with pytest.raises(InputError, match=message):
        project.plan({"class_weights": class_weights})


def test_a_task_without_classes_refuses_them(project):
    with pytest.raises(InputError, match="multiple_choice has no classes"):
        project.plan({"class_weights": "balanced"}, **project.keys_for("multiple_choice"))
