"""Self-training: its pseudo-labels for each task, the rows that it keeps, and its teachers."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables import StageData
from shiftsweep.trainables.config import TrialFailed
from shiftsweep.trainables.examples import Examples
from shiftsweep.trainables.masking import Masker
from shiftsweep.trainables.methods.self_training import SelfTraining, SelfTrainingSettings
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.classification import Classification
from shiftsweep.trainables.tasks.pretrained import masked_loss
from shiftsweep.trainables.testing import MethodContract
from shiftsweep.trainables.testing.tiny import TASKS, tiny_splits
from shiftsweep.trainables.tokenizers import load_tokenizer
from tests.support.trials import Trial

TWO_CLASSES = Classification(Classes(["negative", "positive"]))


@pytest.mark.slow
@pytest.mark.long
class TestHardLabels(MethodContract):
    method = SelfTraining
    settings = SelfTrainingSettings(teachers=2, teacher_epochs=5, noise=0.05, pseudo_labels="hard", share=0.7)
    tasks = ("classification",)


@pytest.mark.slow
@pytest.mark.long
class TestSoftLabelsInTwoRounds(MethodContract):
    method = SelfTraining
    settings = SelfTrainingSettings(teachers=1, teacher_epochs=5, noise=0.05, temperature=1, rounds=2)
    tasks = ("multiple_choice", "extractive_qa", "regression")


@pytest.mark.slow
@pytest.mark.long
class TestSoftLabelsForLists(MethodContract):
    method = SelfTraining
    settings = SelfTrainingSettings(teachers=1, teacher_epochs=15, noise=0.05)
    tasks = ("multi_label", "token_classification")

    test_it_resumes_with_lora = None  # Adapters on random embeddings give no teacher that finds an entity.


def examples_of(targets):
    ones = np.ones(len(targets), np.int64)
    return Examples(np.arange(len(ones)), np.array(targets), ones, ones.cumsum(), ones.astype(np.int32))


def student_rows(*teachers, task=TWO_CLASSES, class_shares="none", **settings):
    """Return the pseudo-labelled rows that follow from each teacher's probabilities."""
    outputs = {f"teacher_{n}": {"hotels": np.array(p, np.float32)} for n, p in enumerate(teachers, start=1)}
    train, unlabelled = {"films": examples_of([0, 1] * 20)}, {"hotels": examples_of([-1] * len(teachers[0]))}
    data = StageData(train, {}, unlabelled, outputs, task, TrainingSettings(class_shares=class_shares))
    training = SelfTraining.stages(SelfTrainingSettings(teachers=len(teachers), **settings))[-1].data(data)
    assert training["films"] is train["films"]
    return training["hotels (pseudo-labelled)"]


def binary(positives):
    return [[1 - p, p] for p in positives]


SKEWED = binary([0.3, 0.45, 0.6, 0.65, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99])


@pytest.mark.parametrize(
    ("settings", "negatives", "positives"),
    [
        ({}, [0], [6, 7, 8, 9]),
        ({"balance": "none"}, [], [5, 6, 7, 8, 9]),
        ({"balance": "equal"}, [0, 1, 2], [7, 8, 9]),
        ({"balance": "sources"}, [0, 1, 2], [7, 8, 9]),
        ({"class_shares": {"positive": 0.5}}, [0, 1, 2], [7, 8, 9]),
    ],
)
def test_the_surest_rows_are_kept_and_only_a_setting_moves_the_teachers_shares(
    settings, negatives, positives
):
    rows = student_rows(SKEWED, share=0.5, **settings)
    assert [list(rows.row_ids[rows.targets == label]) for label in (0, 1)] == [negatives, positives]


@given(st.lists(st.floats(0.01, 0.99), max_size=30), st.floats(0.01, 1))
def test_by_default_each_class_keeps_its_share_and_the_teachers_label(positives, share):
    positives = np.array([0.1, 0.9, *positives], np.float32)
    rows = student_rows(binary(positives), share=share)
    assert list(rows.targets) == list(positives[rows.row_ids] > 0.5)
    for label in (0, 1):
        assert 0 <= (rows.targets == label).sum() - share * ((positives > 0.5) == label).sum() + 1e-5 < 1.001


def test_an_ensemble_averages_probabilities_and_soft_labels_keep_them():
    teachers = binary([0.9, 0.1]), binary([0.4, 0.2])
    soft, hard = (student_rows(*teachers, temperature=1, pseudo_labels=kind) for kind in ("soft", "hard"))
    softer = student_rows(binary([0.9, 0.2]), temperature=2)
    np.testing.assert_allclose(softer.fields["soft_labels"], binary([3 / 4, 1 / 3]), rtol=1e-6)
    np.testing.assert_allclose(soft.fields["soft_labels"], binary([0.65, 0.15]), rtol=1e-6)
    assert hard.fields["soft_labels"].tolist() == [[0, 1], [1, 0]]


def test_classes_that_the_sources_merge_count_as_one_answer():
    task = Classification(Classes(["yes", "maybe", "no"], {"films": {"other": ["maybe", "no"]}}))
    rows = student_rows([[0.4, 0.3, 0.3], [0.8, 0.1, 0.1]], task=task, pseudo_labels="hard")
    np.testing.assert_allclose(rows.fields["soft_labels"], [[0, 0.5, 0.5], [1, 0, 0]])


@pytest.mark.parametrize("balance", ["teacher", "equal"])
def test_a_teacher_with_one_answer_is_refused_however_classes_are_balanced(balance):
    with pytest.raises(TrialFailed, match="predicts positive for every unlabelled row of hotels"):
        student_rows(binary([0.6, 0.7, 0.9]), balance=balance)


def test_a_collapsed_teacher_fails_the_trial_with_its_reason(project):
    params = {"method": "self_training", "self_training": {"teachers": 1, "teacher_epochs": 0.01}}
    trial = Trial(project, params, **project.keys_for("classification"))
    same = trial.splits["unlabelled"]["hotels"].select(np.zeros(5, int))
    trial.splits = {**trial.splits, "unlabelled": {"hotels": replace(same, row_ids=np.arange(5))}}
    assert trial.run().failure.startswith("The teacher predicts")


def test_a_perfect_teacher_gives_questions_their_true_spans_in_every_window(project):
    trial = Trial(project, {"max_length": 8}, **project.keys_for("extractive_qa"))
    truth = trial.splits["validation"]["films"]
    assert len(truth) > len(truth.questions)
    p_WT2 = np.zeros((len(truth), truth.lengths.max(), 2), np.float32)
    for side in (0, 1):
        p_WT2[np.arange(len(truth)), truth.targets[:, side], side] = 1
    hidden = replace(truth, targets=np.full_like(truth.targets, -1))
    labels = trial.job.task.pseudo_labels(hidden, p_WT2, ["films"], is_soft=True)
    assert labels.examples.targets.tolist() == truth.targets.tolist()
    assert len(labels.confidence_R) == len(truth.questions)
    last = labels.examples.select(np.array([len(truth) - 1]))[0]
    assert last.token_fields["soft_labels"].argmax(axis=0).tolist() == truth.targets[-1].tolist()


def test_a_question_gets_the_teachers_choice_and_keeps_its_choices(tiny):
    examples = tiny_splits("multiple_choice", tiny("bert"))["unlabelled"]["hotels"]
    p_NC = (examples.targets[:, 1:] > 0) * np.arange(1, examples.targets.shape[1], dtype=np.float32)
    labels = TASKS["multiple_choice"].pseudo_labels(examples, p_NC, [], is_soft=False)
    assert list(labels.examples.targets[:, 0]) == list((examples.targets[:, 1:] > 0).sum(axis=1) - 1)
    assert (labels.examples.targets[:, 1:] == examples.targets[:, 1:]).all()


def test_a_soft_label_gives_the_cross_entropy_over_the_options_that_exist():
    logits = torch.tensor([[1.0, 2.0, -torch.inf], [0.5, 0.0, 1.0]])
    soft = torch.tensor([[0.25, 0.75, 0.0], [0.0, 0.0, 0.0]])
    expected = [
        torch.nn.functional.cross_entropy(logits[0, :2], soft[0, :2], label_smoothing=0.1),
        torch.nn.functional.cross_entropy(logits[1], torch.tensor(2), label_smoothing=0.1),
    ]
    torch.testing.assert_close(masked_loss(logits, torch.tensor([1, 2]), 0.1, soft), torch.stack(expected))


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_noise_hides_its_share_of_tokens_and_no_special_one(tiny, kind):
    tokenizer = load_tokenizer(tiny(kind))
    tokens = np.tile(np.array([3, 10, 11, 12], np.int32), 2000)
    hidden = Masker(tokenizer, 0.3).hide(tokens, np.random.default_rng(0))
    assert (hidden[::4] == 3).all()
    assert (hidden != tokens).sum() / 6000 == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("rank", [0, 2])
def test_another_model_can_teach_and_the_student_stays_the_trials(project, tiny, rank):
    shutil.copytree(tiny("distilbert"), project.root / "teacher")
    weights = []
    for teacher in ("teacher", None):
        block = {"teachers": 1, "teacher_model": teacher, "teacher_epochs": 6, "pseudo_labels": "soft"}
        params = {"method": "self_training", "self_training": block, "epochs": 0.5, "lora": {"rank": rank}}
        trial = Trial(project, params, **project.keys_for("classification"))
        result = trial.run()
        assert result.adapted_to == ["hotels"], result.failure
        assert '"model_type": "bert"' in (trial.folder / "model/config.json").read_text()
        weights.append(next((trial.folder / "model").glob("*.safetensors")).read_bytes())
    assert weights[0] != weights[1]


@pytest.mark.parametrize(
    ("task", "block", "message"),
    [
        (None, {}, "no unlabelled text to adapt to. Give the target domain an `unlabelled` split"),
        ("classification", {"unlabelled": "films"}, "films has no unlabelled split"),
        ("classification", {"teacher_model": "other"}, r"teacher_model.*other has another vocabulary"),
        ("classification", {"teacher_model": "./nowhere"}, r"teacher_model.*nowhere"),
        ("classification", {"share": 0}, r"self_training\.share"),
        ("multiple_choice", {"balance": "Equal"}, "this task has no classes"),
        ("language_model", {}, "needs a task whose rows a teacher can label"),
    ],
)
def test_what_cannot_be_self_trained_is_refused_before_any_trial(project, tiny, task, block, message):
    shutil.copytree(tiny("bert", masked_lm=True), project.root / "other")
    with pytest.raises(InputError, match=message):
        project.plan(
            {"method": "self_training", "self_training": block}, **project.keys_for(task) if task else {}
        )
