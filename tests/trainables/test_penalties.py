"""CORAL, IRM and V-REx, against values worked out by hand and on a planted spurious word."""

import pytest
import torch

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.trainables import Context, Step
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.methods import METHODS
from shiftsweep.trainables.methods.penalised import PenaltySettings
from shiftsweep.trainables.worker import Worker
from tests.support.project import DOMAINS
from tests.support.shortcut import plant_shortcut
from tests.support.trials import Trial

PENALISED = ("coral", "irm", "vrex")
CONTEXT = Context(("a", "b", "c"), (1, 1, 1), (0.4, 0.4, 0.2), (), ("a", "b", "c"), 2, steps=4, seed=0)


def step_of(groups, losses, features=None, slopes=None, sizes=None):
    losses, features, slopes, sizes = (
        torch.tensor(values or [1] * len(groups), dtype=torch.float32)
        for values in (losses, features, slopes, sizes)
    )
    groups = torch.tensor(groups)
    return Step(0, losses, None, None, features, groups, features[:0], groups[:0], None, sizes, slopes)


@pytest.mark.parametrize(
    ("name", "step", "penalty"),
    [
        # Means (1, 0) and (1, 3): (0 + 9) / 2. Covariances [[2, 0], [0, 0]] and [[2, 4], [4, 8]]: 96 / 4.
        # The third source has one example, and so no covariance.
        ("coral", step_of([0, 0, 1, 1, 2], [1] * 5, [[0, 0], [2, 0], [0, 1], [2, 5], [9, 9]]), 28.5),
        # Means 1, 2 and 4, with equal covariances: (1 + 9 + 4) / 3.
        ("coral", step_of([0, 0, 1, 1, 2, 2], [1] * 6, [[0], [2], [1], [3], [3], [5]]), 14 / 3),
        # Products of pairs: (2 + 3 + 6) / 3 and -2. The third source has no pair.
        ("irm", step_of([0, 0, 0, 1, 1, 2], [1] * 6, slopes=[1, 2, 3, -1, 2, 9]), (11 / 3 - 2) / 2),
        # For each token, the slopes are 2 / 1 and 12 / 3.
        ("irm", step_of([0, 0], [1, 1], slopes=[2, 12], sizes=[1, 3]), 8),
        # Losses of 2 and 6, each 2 from their mean. The second source is absent.
        ("vrex", step_of([0, 0, 2], [1, 3, 6]), 4),
        *((name, step_of([1], [3], [[1, 2]]), 0) for name in PENALISED),
    ],
)
def test_a_penalty_has_its_value_and_waits_for_its_delay(name, step, penalty):
    method, plain = METHODS[name](PenaltySettings(0.5, delay=0.5), CONTEXT), step.losses_B.mean()
    added = [float(method.loss(step) - plain) for _ in range(4)]
    assert added == pytest.approx([0, 0, penalty / 2, penalty / 2])
    assert method.take_metrics() == {"penalty": pytest.approx(penalty)}


@pytest.mark.parametrize("name", PENALISED)
def test_a_zero_weight_is_erm_and_one_source_is_refused(project, name):
    plain, zero, default = (
        Trial(project, params).metrics()
        for params in ({}, {"method": name, name: {"lambda": 0}}, {"method": name})
    )
    assert plain == zero != default
    with pytest.raises(InputError, match=f"{name} needs two sources"):
        project.plan({"method": name, "sources": "films"})


def test_coral_aligns_one_source_with_unlabelled_text(project):
    def run(strength):
        params = {
            "method": "coral",
            "coral": {"lambda": strength, "unlabelled": "hotels"},
            "sources": "films",
        }
        result = Trial(project, params | {"epochs": 8}, **project.keys_for("classification")).run()
        penalties = [point["metrics"].get("train/penalty") for point in result.history]
        return result, sum([penalty for penalty in penalties if penalty][-5:])

    (ignored, apart), (aligned, together) = run(0), run(10)
    plain = Trial(project, {"sources": "films", "epochs": 8}, **project.keys_for("classification"))
    assert ignored.history[-1]["metrics"] == plain.metrics()
    assert aligned.adapted_to == ["hotels"]
    assert together < apart / 2


@pytest.mark.parametrize("task", [*TASKS, "merged classes"])
def test_a_slope_is_the_change_in_loss_as_the_logits_are_scaled(project, task):
    if task in TASKS:
        keys = project.keys_for(task)
    else:
        merged = DOMAINS["films"] | {"merge": {"positive": ["good", "great"]}}
        keys = {"labels": ["negative", "good", "great"], "domains": {"films": merged, "food": merged}}
    trial = Trial(project, {"method": "irm", "label_smoothing": 0.1 * (task != "regression")}, **keys)
    loop = Loop(trial.job, trial.job.fits[0], trial.splits, Worker(torch.device("cpu")))
    inputs = loop.runner.tensors(loop._batches.arrays(loop.runner, loop._batches.at_step(0)))
    last = [module for module in loop.model.eval().modules() if isinstance(module, torch.nn.Linear)][-1]

    def outputs_at(factor):
        with last.register_forward_hook(lambda _module, _inputs, logits: factor * logits), torch.no_grad():
            return loop._update._forward(inputs)

    low, found, high = map(outputs_at, (29.9, 30, 30.1))
    expected = (high["losses"] - low["losses"]) * found["sizes"].mean() / 0.2 * 30
    assert found["slopes"].tolist() == pytest.approx(expected.tolist(), rel=0.01, abs=0.02)


def test_robust_methods_beat_erm_where_a_planted_word_is_reversed(project):
    plant_shortcut(project.root)

    def accuracy(method, **settings):
        params = {"method": method, method: settings, "batch_size": 100, "epochs": 8}
        return Trial(project, params).metrics()["test/hotels/accuracy"]

    assert accuracy("erm") < 0.3
    assert accuracy("group_dro", step_size=0.5) > 0.7
    assert accuracy("vrex", **{"lambda": 30, "delay": 0.2}) > 0.6
