"""A batch that does not fit in memory is split into micro-batches, and gives the whole batch's step."""

import json
import shutil

import pytest
import torch

from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.trainables.micro_batches import accumulate_gradients
from shiftsweep.trainables.running.packed import PackedRunner
from tests.support.trials import CALIBRATED, Trial


def with_room_for(examples, monkeypatch):
    tensors = PackedRunner.tensors

    def limited(runner, arrays):
        if runner.model.training and len(arrays["groups"]) > examples:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return tensors(runner, arrays)

    monkeypatch.setattr(PackedRunner, "tensors", limited)


@pytest.mark.parametrize(
    ("task", "params"),
    [
        *((task, {"method": "group_dro", "ece_penalty": float(task in CALIBRATED)}) for task in TASKS),
        ("language_model", {"method": "topic_cvar"}),
        ("classification", {"method": "adversarial", "adversarial": {"unlabelled": "hotels", "lambda": 1}}),
    ],
)
def test_without_dropout_the_weights_are_those_of_whole_batches(project, tiny, monkeypatch, task, params):
    config = json.loads((tiny("gpt2") / "config.json").read_text())
    folder = shutil.copytree(tiny("gpt2"), project.root / "steady")
    config["classifier_dropout"] = 0.0
    (folder / "config.json").write_text(json.dumps(config | {key: 0.0 for key in config if "drop" in key}))
    keys = project.keys_for(task) | {"model": str(folder)}
    whole, split = (Trial(project, params | {"optimizer": "sgd", "epochs": 0.5}, **keys) for _ in range(2))
    whole.run()
    with_room_for(3, monkeypatch)
    assert "Each batch was split into 4 micro-batches, as it did not fit in memory." in split.run().notices
    torch.testing.assert_close(split.weights(), whole.weights(), rtol=0, atol=1e-5)


def test_a_resumed_trial_keeps_its_micro_batches_and_one_example_must_fit(project, monkeypatch):
    unbroken, broken = (Trial(project, resources={"checkpoint_seconds": 0}) for _ in range(2))
    with monkeypatch.context() as patch:
        with_room_for(4, patch)
        expected = unbroken.run()
        next(report for report in broken.reports() if report.rung == 50)
    assert broken.run() == expected
    with_room_for(0, monkeypatch)
    with pytest.raises(torch.OutOfMemoryError):
        Trial(project).run()


def test_both_runs_of_a_micro_batch_draw_the_same_dropout():
    weight, seen = torch.ones((), requires_grad=True), []

    def outputs_of(part):
        losses_B = weight * torch.nn.functional.dropout(torch.ones(50))
        return {
            "losses": losses_B,
            "logits": torch.zeros(50, 2),
            "labels": torch.zeros(50),
            "sizes": torch.ones(50),
        }

    def loss_of(outputs):
        seen.append(outputs["losses"].detach() * torch.rand(100))
        return (outputs["losses"] * seen[0]).sum()

    accumulate_gradients([{"groups": torch.zeros(50)}] * 2, outputs_of, loss_of)
    assert weight.grad == pytest.approx(2 * seen[0].sum())
