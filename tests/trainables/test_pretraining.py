"""`params.pretrain`, and the stages that trials share."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.masking import Masker
from shiftsweep.trainables.methods.self_training import SelfTraining, SelfTrainingSettings
from shiftsweep.trainables.running.packed import PackedRunner, architecture_of
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.settings import PretrainSettings, TrainingSettings
from shiftsweep.trainables.tasks.masked_lm import MaskedLm
from shiftsweep.trainables.testing import MethodContract
from shiftsweep.trainables.testing.tiny import tiny_splits
from shiftsweep.trainables.tokenizers import load_tokenizer
from tests.support import recorder
from tests.support.trials import Trial

PRETRAIN = {"epochs": 1, "learning_rate": 0.01}
SELF_TRAINING = {"method": "self_training", "self_training": {"teachers": 2, "teacher_epochs": 6}}


@pytest.fixture
def project(project, tiny):
    shutil.rmtree(project.root / "model")
    shutil.copytree(tiny("bert", masked_lm=True), project.root / "model")
    return project


@pytest.fixture
def trained(monkeypatch):
    """Gives the names of the stages that have taken a first step."""
    names, train_step = [], Loop.train_step

    def counting(loop):
        names.extend([loop.stage.name] * (loop.step == 0))
        return train_step(loop)

    monkeypatch.setattr(Loop, "train_step", counting)
    return names


def trial_of(project, params=None, task="classification", beside=None, **keys):
    params = {"pretrain": PRETRAIN, "epochs": 1} | (params or {})
    trial = Trial(project, params, **project.keys_for(task), **keys)
    if beside:
        trial.job = replace(trial.job, storage=beside.job.storage, number=1)
    return trial


@pytest.mark.slow
@pytest.mark.long
class TestPretrainingBeforeSelfTraining(MethodContract):
    method = SelfTraining
    settings = SelfTrainingSettings(teachers=1, teacher_epochs=5, noise=0.05, temperature=1)
    tasks = ("classification",)
    pretrain = PretrainSettings(epochs=1, learning_rate=0.003)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert"])
@pytest.mark.parametrize("is_packed", [True, False])
def test_the_loss_is_that_of_transformers(tiny, kind, is_packed):
    folder, task = tiny(kind, masked_lm=True), MaskedLm()
    examples = tiny_splits("classification", folder)["train"]["films"]
    masker, rng = Masker(load_tokenizer(folder), 0.3), np.random.default_rng(0)
    batch = [task.masked(examples[index], masker, rng) for index in range(6)]
    model = task.load_model(folder).eval()
    padded = PaddedRunner(model, "fp32", "pooled")
    runner = PackedRunner(model, "fp32", "pooled", architecture_of(model)) if is_packed else padded
    losses = task.criterion(runner, [], TrainingSettings())(runner.tensors(task.arrays(runner, batch)))

    inputs = padded.tensors(padded.lay_out(batch))
    labels = torch.full_like(inputs["input_ids"], -100)
    for row, example in enumerate(batch):
        labels[row, example.target[0]] = torch.from_numpy(example.target[1]).long()
    reference = AutoModelForMaskedLM.from_pretrained(folder)
    expected = reference(
        input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"], labels=labels
    )
    torch.testing.assert_close(losses.losses_B.mean(), expected.loss)


def test_tokens_are_corrupted_as_in_bert(tiny):
    tokenizer = load_tokenizer(tiny("bert", masked_lm=True))
    tokens = np.tile(np.array([2, 10, 11, 12, 3], np.int32), 10_000)
    corrupted, positions = Masker(tokenizer, 0.15).corrupt(tokens, np.random.default_rng(0))
    assert len(positions) == 4500
    assert set(tokens[positions]) == {10, 11, 12}
    assert (np.delete(corrupted, positions) == np.delete(tokens, positions)).all()
    assert (corrupted[positions] == tokenizer.mask_token_id).mean() == pytest.approx(0.8, abs=0.02)
    assert (corrupted[positions] == tokens[positions]).mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("text", "steps", "adapted_to"),
    [("target", 20, ["hotels"]), ("sources", 96, []), ("Both", 116, ["hotels"])],
)
def test_it_reads_the_text_that_it_is_given_without_augmented_copies(project, text, steps, adapted_to):
    pretrain = PRETRAIN | {"text": text, "batch_size": 1}
    result = trial_of(project, {"pretrain": pretrain, "epochs": 0.1, "augment": {"kind": "swap"}}).run()
    curve = [point["step"] for point in result.history if "train/pretrain/loss" in point["metrics"]]
    assert (curve[-1], result.adapted_to) == (steps, adapted_to)


@pytest.mark.parametrize("task", ["classification", "multiple_choice", "extractive_qa"])
def test_it_lowers_its_loss_and_changes_the_model_of_each_task(project, task):
    pretrained = trial_of(project, {"pretrain": PRETRAIN | {"epochs": 4}}, task).run()
    losses = [loss for point in pretrained.history if (loss := point["metrics"].get("train/pretrain/loss"))]
    assert np.mean(losses[-4:]) < 0.9 * losses[0]
    assert pretrained.history[-1]["metrics"] != trial_of(project, {"pretrain": None}, task).metrics()


def test_a_fresh_stage_starts_from_the_pretrained_weights(project):
    # With a weight of 1, the second model of JTT is trained plainly.
    twice = trial_of(project, {"method": "jtt", "jtt": {"weight": 1}}).metrics()
    assert twice == trial_of(project).metrics()


def test_an_adversary_sees_only_the_text_that_it_names(project):
    result = trial_of(project, {"method": "adversarial", "adversarial": {"lambda": 0}}).run()
    assert result.history[-1]["metrics"] == trial_of(project).metrics()
    assert result.adapted_to == ["hotels"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"self_training": {"teachers": 2, "teacher_epochs": 6, "share": 0.5}, "epochs": 0.5}, ["student_1"]),
        ({"self_training": {"teachers": 3, "teacher_epochs": 6}}, ["teacher_3", "student_1"]),
        ({"learning_rate": 0.015, "batch_size": 6}, ["teacher_1", "teacher_2", "student_1"]),
        ({"method": "coral", "class_weights": "balanced"}, ["train"]),
        ({"seed": 1}, ["pretrain", "teacher_1", "teacher_2", "student_1"]),
        ({"method": "erm", "sources": ["films"]}, ["pretrain", "train"]),
        ({"method": "erm", "lora": {"rank": 2}}, ["pretrain", "train"]),
        ({"method": "erm", "pretrain": PRETRAIN | {"masking": 0.3}}, ["pretrain", "train"]),
    ],
)
@pytest.mark.slow
@pytest.mark.long
def test_a_trial_trains_only_the_stages_that_differ_and_gets_its_own_result(
    project, trained, changes, expected
):
    first = trial_of(project, SELF_TRAINING)
    assert first.run().finished
    trained.clear()
    sharing = trial_of(project, SELF_TRAINING | changes, beside=first).run()
    assert trained == expected
    assert sharing == trial_of(project, SELF_TRAINING | changes).run()


def test_a_damaged_shared_stage_is_trained_again(project, trained):
    first = trial_of(project)
    expected = first.run()
    (stored,) = Path(first.job.storage.root, "stages").iterdir()
    stored.write_bytes(stored.read_bytes()[:100])
    assert trial_of(project, beside=first).run() == expected
    assert trained == ["pretrain", "train"] * 2


def test_pretraining_that_no_other_trial_can_have_is_not_stored(project):
    for rates, is_shared in [({"log_uniform": [1e-4, 1e-2]}, False), ({"choice": [1e-4, 1e-2]}, True)]:
        plan = project.plan({"pretrain": {"learning_rate": rates}}, **project.keys_for("classification"))
        params = plan.space.sample(lambda _name, values: values.extremes[0])
        assert Trial.job_of(project, plan, params).shares_pretraining == is_shared


def test_its_steps_can_be_replayed_as_cuda_graphs(project, monkeypatch):
    recorder.as_on_a_gpu(monkeypatch)
    eager = trial_of(project, {"pretrain": PRETRAIN | {"epochs": 4}}).run()
    recorder.install(monkeypatch)
    replayed = trial_of(project, {"pretrain": PRETRAIN | {"epochs": 4}}).run()
    steps = replayed.history[-1]["step"]
    assert recorder.TapeRecorder.replays > steps - 2 * recorder.TapeRecorder.captures > 12
    assert replayed.objectives == eager.objectives
    assert replayed.history[0]["metrics"] == pytest.approx(eager.history[0]["metrics"])


@pytest.mark.parametrize(
    ("task", "kind", "message"),
    [
        (
            "classification",
            "bert",
            "no trained masked-LM head. Name a model that has one, such as distilbert/",
        ),
        ("classification", "gpt2", "no trained masked-LM head"),
        ("language_model", None, "does not suit the task language_model"),
        (None, None, "no unlabelled text to adapt to.*or set `text: sources`"),
    ],
)
def test_what_cannot_be_pretrained_is_refused_before_any_trial(project, tiny, task, kind, message):
    keys = project.keys_for(task) if task else {}
    if kind:
        keys["model"] = str(tiny(kind))
    with pytest.raises(InputError, match=rf"line \d+: params\.pretrain.*{message}"):
        project.plan({"pretrain": PRETRAIN}, **keys)


def test_a_model_that_has_a_mask_token_but_has_lost_its_head_is_refused(project):
    AutoModelForMaskedLM.from_pretrained(project.root / "model").base_model.save_pretrained(
        project.root / "model"
    )
    with pytest.raises(InputError, match="no trained masked-LM head"):
        trial_of(project)
