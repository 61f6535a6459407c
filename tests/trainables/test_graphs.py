"""Replayed steps equal eager ones. On a CPU, a tape of operations stands in for the capture."""

import json
import shutil

import pytest
import torch

from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.running import graphs
from shiftsweep.trainables.worker import Worker
from tests.support import recorder
from tests.support.recorder import TapeRecorder
from tests.support.trials import CALIBRATED, DEVICES, LONG, ONE_STAGE_METHODS, TASKS_MOSTLY_SLOW, Trial

CPU = torch.device("cpu")


@pytest.fixture
def steady(project, tiny, monkeypatch):
    """Makes trials of models without dropout."""
    recorder.as_on_a_gpu(monkeypatch)

    def make(task="classification", **params):
        kind = "gpt2" if task == "language_model" else "bert"
        if not (folder := project.root / kind).exists():
            config = json.loads((shutil.copytree(tiny(kind), folder) / "config.json").read_text())
            config |= {key: 0.0 for key in config if "drop" in key}
            (folder / "config.json").write_text(json.dumps(config))
        return Trial(project, {"epochs": 1} | params, **project.keys_for(task) | {"model": kind})

    return make


def curves(report):
    assert report.finished
    return [value for point in report.history for name, value in point["metrics"].items() if "loss" in name]


def eagerly(trial, device, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(graphs, "recorder_for", lambda _device: None)
        return pytest.approx(curves(trial.run(Worker(device))), rel=1e-5 if device == CPU else 1e-2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("task", TASKS_MOSTLY_SLOW)
def test_every_method_replays_as_it_runs_eagerly(steady, monkeypatch, task, device):
    if device == "cpu":
        recorder.install(monkeypatch)
    worker = Worker(torch.device(device))
    for method in ONE_STAGE_METHODS:
        params = {"method": method} | ({"ece_penalty": 0.5} if task in CALIBRATED else {})
        replays, report = TapeRecorder.replays, steady(task, **params).run(worker)
        assert not [notice for notice in report.notices if "CUDA" in notice]
        assert curves(report) == eagerly(steady(task, **params), worker.device, monkeypatch)
        assert device != "cpu" or TapeRecorder.replays > replays + 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("task", "method"),
    [
        ("classification", "self_training"),
        *(
            pytest.param(task, "self_training", marks=LONG)
            for task in (
                "multiple_choice",
                "extractive_qa",
                "regression",
                "multi_label",
                "token_classification",
            )
        ),
        *(pytest.param("classification", method, marks=pytest.mark.slow) for method in ("jtt", "dfr")),
    ],
)
def test_stages_replay_as_they_run_eagerly(steady, monkeypatch, task, method, device):
    if device == "cpu":
        recorder.install(monkeypatch)
    params = {"method": method, "self_training": {"teachers": 1, "teacher_epochs": 6}}
    report = steady(task, **params).run(Worker(torch.device(device)))
    assert not [notice for notice in report.notices if "CUDA" in notice]
    assert curves(report) == eagerly(steady(task, **params), torch.device(device), monkeypatch)


@pytest.mark.parametrize("device", DEVICES)
def test_graphs_serve_later_trials_and_resumed_ones_until_a_frozen_setting_changes(
    steady, monkeypatch, device
):
    if device == "cpu":
        recorder.install(monkeypatch)
    worker = Worker(torch.device(device))
    steady(method="adversarial").run(worker)
    for changes, is_new in [
        ({"learning_rate": 0.003, "seed": 5, "schedule": "cosine"}, False),
        ({"weight_decay": 5}, True),
        ({"weight_decay": 5, "adversarial": {"lambda": 3}}, True),
        ({"optimizer": "sgd"}, True),
        ({"optimizer": "sgd", "seed": 1}, False),
    ]:
        captures, trial = TapeRecorder.captures, steady(method="adversarial", **changes)
        object.__setattr__(trial.job, "checkpoint_seconds", 0)
        next(report for report in trial.reports(worker) if report.rung == 50)
        expected = eagerly(steady(method="adversarial", **changes), worker.device, monkeypatch)
        assert curves(trial.run(worker)) == expected
        assert device != "cpu" or (TapeRecorder.captures > captures) == is_new


def test_what_cannot_be_captured_runs_eagerly_and_says_so(steady, monkeypatch):
    def said(**params):
        report = steady(**params).run()
        assert curves(report) == eagerly(steady(**params), CPU, monkeypatch)
        (notice,) = (each for each in report.notices if each.startswith("Training ran without CUDA graphs"))
        return notice

    recorder.install(monkeypatch)
    assert "adversarial cannot be captured" in said(method="adversarial", adversarial={"anneal": True})
    monkeypatch.setattr(Erm, "loss", lambda _, step: step.losses_B.mean() / step.losses_B.max().item())
    assert "waits for the device" in said()
    # A number that the host reads from the batch, which a capture would freeze.
    monkeypatch.setattr(Erm, "loss", lambda _, step: step.losses_B.mean() * (1 + step.examples_B.tolist()[0]))
    assert "differs from the plain one" in said()


def test_a_capture_that_fails_after_the_parity_check_loses_no_step(steady, monkeypatch):
    recorder.install(monkeypatch)
    clip = torch.nn.utils.clip_grad_norm_
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *arguments: clip(*arguments).item())
    report = steady().run()
    assert any("waits for the device" in notice for notice in report.notices)
    assert curves(report) == eagerly(steady(), CPU, monkeypatch)


def test_sizes_beyond_the_limit_run_eagerly_and_the_next_trial_captures_afresh(steady, monkeypatch):
    recorder.install(monkeypatch)
    monkeypatch.setattr("shiftsweep.trainables.running.graphs._MAX_GRAPHS", 1)
    worker = Worker(CPU)
    report = steady(batch_size=7).run(worker)
    assert any("more sizes" in notice for notice in report.notices)
    assert curves(report) == eagerly(steady(batch_size=7), CPU, monkeypatch)
    captures = TapeRecorder.captures
    steady().run(worker)
    assert TapeRecorder.captures == captures + 1
