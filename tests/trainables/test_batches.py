"""Float targets, label masks, tags, soft labels and row weights reach the loss on every path."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional
from transformers import AutoModelForTokenClassification

from shiftsweep.trainables.examples import NO_LABEL, with_training
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.retreat import Retreat
from shiftsweep.trainables.running.packed import PackedRunner
from shiftsweep.trainables.running.runner import host_buffers, split_buffers
from shiftsweep.trainables.tasks.base import Losses
from shiftsweep.trainables.tasks.classification import Classification
from shiftsweep.trainables.tasks.pretrained import load_pretrained
from shiftsweep.trainables.worker import Worker
from tests.support import recorder
from tests.support.trials import ONE_STAGE_METHODS, Trial

CPU = torch.device("cpu")


class MaskedRegression(Classification):
    def criterion(self, runner, sources, settings):
        def losses(inputs):
            forward = runner.forward(inputs)
            errors = (forward.logits - inputs["labels"]).where(inputs["label_mask"], 0)
            return Losses(errors.square().sum(dim=1), inputs["labels"], forward, slopes=None)

        return losses


class Tagging(Classification):
    output_kind = "per_token"

    def load_model(self, folder):
        return load_pretrained(AutoModelForTokenClassification, folder, num_labels=3)

    def criterion(self, runner, sources, settings):
        def losses(inputs):
            forward, tags = runner.forward(inputs), inputs["tags"]
            by_token = functional.cross_entropy(
                forward.logits.mT, tags, ignore_index=NO_LABEL, reduction="none"
            )
            return Losses(by_token.mean(dim=1) * tags.shape[1], tags, forward, slopes=None)

        return losses


def with_float_targets(examples):
    targets = np.column_stack([examples.targets - 0.25, 0.5 - examples.targets])
    mask = np.arange(targets.size).reshape(targets.shape) % 3 > 0
    return replace(examples, targets=np.where(mask, targets, 1e3), fields={"label_mask": mask})


def with_tags(examples):
    return replace(
        examples, token_fields={"tags": np.where(examples.tokens < 4, NO_LABEL, examples.tokens % 3)}
    )


def with_soft_labels(examples):
    return replace(examples, fields={"soft_labels": np.eye(2)[examples.targets] * 0.9 + 0.05})


def with_weights(examples):
    return replace(examples, weights=np.linspace(0, 2, len(examples)))


@pytest.fixture
def train(project, tiny):
    """Train without dropout, on the changed examples of some sources, and return the loop and its losses."""

    def run(change, task=Classification, sources=("films", "food"), kind="bert", micro_batches=1, **params):
        if not (folder := project.root / kind).exists():
            config = json.loads((shutil.copytree(tiny(kind), folder) / "config.json").read_text())
            (folder / "config.json").write_text(
                json.dumps(config | {key: 0.0 for key in [*config, "classifier_dropout"] if "drop" in key})
            )
        trial = Trial(project, {"optimizer": "sgd", "epochs": 1} | params, model=kind)
        config = replace(trial.job, task=task(trial.job.task.classes))
        splits = with_training(trial.splits, {name: change(trial.splits["train"][name]) for name in sources})
        loop = Loop(config, config.fits[-1], splits, Worker(CPU), Retreat(micro_batches))
        losses = []
        while loop.step < loop.steps:
            loop.train_step()
            losses.append(loop.take_metrics()["loss"])
        return loop, losses

    return run


@pytest.mark.parametrize(
    ("change", "keys"),
    [
        (with_float_targets, {"task": MaskedRegression}),
        (with_tags, {"task": Tagging}),
        (with_tags, {"task": Tagging, "kind": "gpt2"}),
        (with_soft_labels, {"sources": ["food"]}),
        (with_weights, {"sources": ["food"]}),
    ],
)
def test_padded_packed_graphed_and_accumulated_steps_agree(train, monkeypatch, change, keys):
    _, padded = train(change, fast=False, **keys)
    assert max(padded) < 100, "a masked target was read"
    loop, packed = train(change, **keys)
    assert isinstance(loop.runner, PackedRunner), loop.notices
    assert packed == pytest.approx(padded, rel=1e-3)
    assert train(change, micro_batches=3, **keys)[1] == pytest.approx(padded, rel=1e-3)
    recorder.as_on_a_gpu(monkeypatch)
    recorder.install(monkeypatch)
    loop, replayed = train(change, **keys)
    assert (loop.notices, recorder.TapeRecorder.replays > 3) == ([], True)
    assert replayed == pytest.approx(padded, rel=1e-3)


def test_soft_labels_equal_the_same_label_smoothing(train):
    smoothed = train(lambda examples: examples, method="irm", label_smoothing=0.1)[1]
    assert train(with_soft_labels, method="irm")[1] == pytest.approx(smoothed, rel=1e-4)


@pytest.mark.parametrize("method", ONE_STAGE_METHODS)
def test_every_method_obeys_row_weights(train, method):
    def train_weighted(weight, flip=False):
        def change(examples):
            targets = 1 - examples.targets if flip else examples.targets
            return replace(examples, targets=targets, weights=np.full(len(examples), weight))

        return train(change, sources=["food"], method=method)[1]

    assert train_weighted(1) == train(lambda examples: examples, method=method)[1] != train_weighted(2)
    assert train_weighted(0) == train_weighted(0, flip=True)


def test_a_batch_has_one_buffer_for_each_dtype():
    arrays = {
        "ids": np.array([[1, 2**40]]),
        "targets": np.array([0.25, -1.5]),
        "mask": np.array([True, False]),
        "segments": np.array([1], np.int8),
        "weights": np.array([2], np.float32),
    }
    buffers = host_buffers(arrays, CPU)
    assert [buffer.dtype for buffer in buffers.values()] == [torch.int64, torch.float32, torch.bool]
    tensors = split_buffers(buffers, arrays)
    assert all(tensors[name].tolist() == array.tolist() for name, array in arrays.items())


def test_subsets_keep_their_weights_and_fields(project):
    trial = Trial(project)
    examples = with_weights(with_tags(with_float_targets(trial.splits["train"]["films"])))
    for subset, indices in [(examples.head(3), [0, 1, 2]), (examples.select(np.array([7, 2, 7])), [7, 2, 7])]:
        np.testing.assert_equal([subset[index] for index in range(3)], [examples[index] for index in indices])
        assert list(subset.weights) == list(examples.weights[indices])
