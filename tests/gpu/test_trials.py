"""Whole trials on a GPU, and on a CPU with its stand-ins. They need no Ray, MLflow, Optuna or pydantic."""

import json
from dataclasses import replace
from itertools import count

import pytest
import torch

from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.settings import LoraSettings, PretrainSettings, Settings, TrainingSettings
from shiftsweep.trainables.testing.methods import run_to_end
from shiftsweep.trainables.testing.tiny import SOURCES, TARGET, TASKS, save_tiny_model, tiny_splits
from shiftsweep.trainables.worker import Worker
from tests.support import recorder

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request, monkeypatch):
    if request.param == "cpu":
        recorder.as_on_a_gpu(monkeypatch)
        recorder.install(monkeypatch)
    return torch.device(request.param)


@pytest.fixture
def train(tmp_path, device):
    """Gives a function that runs a trial of a model without dropout, and returns its result."""
    folder, numbers = tmp_path / "model", count()

    def run(task, kind, lora=0, pretrain=0, worker=None, **settings):
        if not folder.exists():
            save_tiny_model(folder, kind, masked_lm=bool(pretrain))
            written = json.loads((folder / "config.json").read_text())
            written |= {key: 0.0 for key in written if "drop" in key}
            (folder / "config.json").write_text(json.dumps(written))
        usual = TrainingSettings(learning_rate=0.003, batch_size=8, epochs=1, max_length=64, precision="fp32")
        config = TrialConfig(
            number=next(numbers),
            task=TASKS[task],
            model=Storage(str(folder)),
            settings=replace(usual, **settings),
            method=Erm,
            method_settings=Settings(),
            fits=[Fit(SOURCES, None, SOURCES, targets=(TARGET,))],
            domains=(*SOURCES, TARGET),
            objectives=[TASKS[task].metrics[0].name],
            worst_domain=False,
            may_be_pruned=False,
            lora=LoraSettings(lora),
            pretrain=PretrainSettings(epochs=pretrain),
            storage=Storage(str(tmp_path)).claim(),
        )
        return run_to_end(config, tiny_splits(task, folder), worker or Worker(device))

    return run


def losses(result):
    return [value for point in result.history for name, value in point["metrics"].items() if "loss" in name]


def paths(result):
    return result.hardware["batches"], result.hardware["steps"]


@pytest.mark.parametrize("task", TASKS)
def test_packed_graphs_in_bf16_follow_the_plain_path(train, task):
    kind = "gpt2" if task == "language_model" else "bert"
    fast = train(task, kind, precision="bf16")
    assert paths(fast) == ("packed", "graphs"), fast.notices
    assert losses(fast) == pytest.approx(losses(train(task, kind, fast=False)), rel=0.1, abs=0.02)


@pytest.mark.parametrize(
    ("task", "kind", "pretrain"),
    [
        ("classification", "mpnet", 1),
        ("classification", "deberta-v2", 0),
        ("multiple_choice", "albert", 0),
        ("extractive_qa", "electra", 0),
        ("language_model", "gpt_neox", 0),
    ],
)
def test_architectures_that_stay_padded_get_graphs_over_length_buckets(train, task, kind, pretrain):
    fast = train(task, kind, pretrain=pretrain)
    assert paths(fast) == ("bucketed", "graphs"), fast.notices
    assert not [notice for notice in fast.notices if "CUDA" in notice or "padded" in notice]
    assert losses(fast) == pytest.approx(losses(train(task, kind, pretrain=pretrain, fast=False)), rel=0.01)


def test_with_lora_a_new_seed_needs_no_new_model(train, device, monkeypatch):
    worker = Worker(device)
    first, expected = (
        train("classification", "bert", 2, worker=worker),
        train("classification", "bert", 2, seed=1),
    )
    monkeypatch.setattr("shiftsweep.trainables.worker._load_model", pytest.fail)
    second = train("classification", "bert", 2, worker=worker, seed=1)
    assert losses(second) == pytest.approx(losses(expected), rel=1e-3)
    assert losses(second) != pytest.approx(losses(first), rel=1e-3)
