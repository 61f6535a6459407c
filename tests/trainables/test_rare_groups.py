"""JTT and DFR."""

from collections import Counter

import numpy as np
import pytest
import torch

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.methods.dfr import Dfr, DfrSettings
from shiftsweep.trainables.methods.jtt import Jtt, JttSettings
from shiftsweep.trainables.running.runner import Forward
from shiftsweep.trainables.stages import stage_data
from shiftsweep.trainables.testing import MethodContract
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial


class TestJtt(MethodContract):
    method = Jtt
    settings = JttSettings(first_epochs=0.5, weight=2)
    tasks = ("classification",)


class TestDfr(MethodContract):
    method = Dfr
    settings = DfrSettings(epochs=2)
    tasks = ("classification",)


def data_of(trial, outputs=None):
    return stage_data(trial.job.task, trial.job.settings, trial.job.fits[-1], trial.splits, outputs or {})


def test_jtt_weights_the_first_models_mistakes_and_keeps_the_mean_weight(project):
    def always_negative(examples):
        return Forward(torch.tensor([[1.0, 0.0]] * len(examples)), None)

    trial, (first, second) = Trial(project), Jtt.stages(JttSettings(weight=4))
    mistakes = first.outputs(data_of(trial), always_negative)
    weighted = second.data(data_of(trial, {f"first/{name}": torch.tensor(x) for name, x in mistakes.items()}))
    for rows in weighted.values():
        np.testing.assert_allclose(rows.weights, np.where(rows.targets == 1, 1.6, 0.4))


def test_dfr_refits_on_balanced_rows_whose_copies_the_features_have_not_seen(project):
    rows = reviews("food", 48, "train")
    write_csv(project.root / "food/train.csv", rows[::2] + rows[1:8:2])
    data = data_of(Trial(project, {"augment": {"kind": "swap", "ratio": 1}}))
    features, last_layer = (stage.data(data) for stage in Dfr.stages(DfrSettings(held_out=0.25)))
    sizes = Counter((source, label) for source, rows in last_layer.items() for label in rows.targets)
    assert list(sizes.values()) == [6] * 4
    for source, rows in data.train.items():
        assert set(features[source].row_ids) == set(rows.row_ids) - set(last_layer[source].row_ids)


def test_dfr_changes_only_the_last_layer(project):
    trials = [Trial(project, {"method": "dfr", "dfr": {"learning_rate": rate}}) for rate in (0.01, 0.1)]
    assert all(trial.run().finished for trial in trials)
    one, other = (trial.weights() for trial in trials)
    changed = {name for name in one if not torch.equal(one[name], other[name])}
    assert changed == {"classifier.weight", "classifier.bias"}


@pytest.mark.parametrize("method", ["jtt", "dfr"])
def test_a_task_without_classes_is_refused(project, method):
    with pytest.raises(InputError, match=f"{method} needs a task with classes"):
        project.plan({"method": method}, **project.keys_for("extractive_qa"))
