"""Packed batches and a kept model give what the plain path gives, or else give way to it."""

import pickle
import shutil
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep.sweeps.exporting.description import amend
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.trainables.batches import Batches
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.running import attention
from shiftsweep.trainables.running.dropout import quick_dropout
from shiftsweep.trainables.running.embedding_gradient import buffering
from shiftsweep.trainables.running.packed import PackedRunner
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.update import Update
from shiftsweep.trainables.worker import Worker
from tests.support.reviews import reviews, write_csv
from tests.support.trials import DEVICES, LONG, ONE_STAGE_METHODS, Trial, tasks_with_quick

CPU = torch.device("cpu")
PAIRS = [
    pytest.param(task, kind, marks=() if task == "classification" or kind in ("bert", "gpt2") else LONG)
    for task in TASKS
    for kind in ("bert", "distilbert", "roberta", "gpt2")
    if kind == "gpt2" or task != "language_model"
]


def loss_and_gradients(job, fit, splits, runner, method):
    batches = Batches(job, fit, splits)
    loss = Update(job, fit, runner, deepcopy(method)).loss(
        runner.tensors(batches.arrays(runner, batches.at_step(0)))
    )
    return loss, torch.autograd.grad(loss, list(runner.model.parameters()), materialize_grads=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("task", "kind"), PAIRS)
def test_packed_and_padded_give_the_same_loss_and_gradients(project, tiny, task, kind, device):
    keys, worker = project.keys_for(task) | {"model": str(tiny(kind))}, Worker(torch.device(device))
    params = {
        "method": {"choice": list(ONE_STAGE_METHODS)},
        "adversarial": {"unlabelled": "hotels", "lambda": 1},
    }
    plan = project.plan(params | {"label_smoothing": 0.1 * (task != "regression")}, **keys)
    for point in plan.space.grid():
        job, splits = Trial.job_of(project, plan, point), plan.splits(point)
        loop = Loop(job, job.fits[-1], splits, worker)
        assert isinstance(loop.runner, PackedRunner), loop.notices
        found, expected = (
            loss_and_gradients(job, job.fits[-1], splits, runner, loop.method)
            for runner in (loop.runner, PaddedRunner(loop.model.eval(), "fp32", job.task.output_kind))
        )
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-3)
        assert any(gradient.abs().max() > 1e-3 for gradient in expected[1])


def attended(kernel, lengths, filler, causal, dropout=0.0, window=None, **kind):
    ends, positions = np.cumsum(lengths), np.arange(max(lengths))
    places = np.where(positions < np.array(lengths)[:, None], (ends - lengths)[:, None] + positions, -1)
    bounds = [0, *ends, ends[-1] + filler]
    row = attention.PackedRow(
        *(torch.tensor(each, device=kind.get("device")) for each in (bounds, places)), filler
    )
    inputs = torch.randn(3, 2, bounds[-1], 8, generator=torch.Generator().manual_seed(0)).to(
        **kind or {"device": CPU}
    )
    found = kernel(row, attention.Pattern(dropout, causal, 0.3, window), *inputs.requires_grad_())
    assert found.isfinite().all()
    (gradients,) = torch.autograd.grad(found[: ends[-1]].sin().sum(), inputs)
    return found[: ends[-1]].float().cpu(), gradients.float().cpu()


@given(
    st.lists(st.integers(1, 70), min_size=1, max_size=5),
    st.integers(1, 20),
    st.booleans(),
    st.sampled_from([None, 3]),
)
def test_the_attention_kernels_agree(lengths, filler, causal, window):
    expected = attended(attention.by_length, lengths, filler, causal, 0, window)
    torch.testing.assert_close(attended(attention.spread_out, lengths, filler, causal, 0, window), expected)
    # A rate that rounds to nothing takes the path with dropout.
    torch.testing.assert_close(attended(attention.by_length, lengths, filler, causal, 1e-9, window), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("causal", [False, True])
def test_flash_attention_agrees(causal):
    found = attended(attention.flash, [5, 1, 9], 17, causal, device="cuda", dtype=torch.bfloat16)
    torch.testing.assert_close(
        found, attended(attention.by_length, [5, 1, 9], 17, causal), atol=0.05, rtol=0.05
    )


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_quick_dropout_has_its_rate_keeps_the_mean_and_follows_torchs_seed(rate):
    ones = torch.ones(333, 301, requires_grad=True)
    torch.manual_seed(0)
    first, second = quick_dropout(ones, rate), quick_dropout(ones, rate)
    assert (first == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(rate**2, abs=0.005)
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    assert torch.equal(torch.autograd.grad(first.sum(), ones)[0], first)
    torch.manual_seed(0)
    assert torch.equal(quick_dropout(ones, rate), first)


@pytest.mark.parametrize("task", tasks_with_quick("classification", "multi_label", "language_model"))
def test_a_trial_does_not_depend_on_what_its_worker_ran_before(project, task):
    keys, worker = project.keys_for(task), Worker(CPU)
    for params in ({"seed": 1}, {"seed": 1, "method": "adversarial"}, {"seed": 2, "optimizer": "sgd"}):
        next(Trial(project, {"seed": 1, "learning_rate": 1.0}, **keys).reports(worker))  # as if pruned
        assert Trial(project, params, **keys).run(worker) == Trial(project, params, **keys).run()


@pytest.mark.parametrize("task", TASKS)
def test_a_worker_keeps_its_model_although_each_trial_brings_a_copy_of_the_task(project, task):
    config, worker = Trial(project, **project.keys_for(task)).job, Worker(CPU)
    first, second = (worker.model(pickle.loads(pickle.dumps(config)))[0] for _ in range(2))
    assert first is second


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        (lambda row, *qkv, **_: qkv[2].transpose(0, 1), "a step differs from the plain one by"),
        (lambda row, *qkv, **_: qkv[2].transpose(0, 1) * torch.nan, "by nan"),
        (lambda row, *qkv, **_: 1 / 0, "division by zero"),
    ],
)
def test_packing_that_fails_its_parity_check_gives_way_with_a_notice(project, monkeypatch, kernel, said):
    monkeypatch.setattr(attention, "by_length", kernel)
    trial = Trial(project, {"epochs": 8})
    report = trial.run()
    (notice,) = (each for each in report.notices if each.startswith("Batches were padded"))
    assert said in notice
    assert report.hardware["batches"] == "padded"
    assert report.objectives[0] > 0.8
    assert (
        Trial(project, {"epochs": 0}, model=str(trial.folder / "model")).run().hardware["batches"] == "padded"
    )


def test_a_parity_check_that_one_trials_settings_spoil_does_not_bind_the_next(project):
    worker, wild = Worker(CPU), {"method": "adversarial", "adversarial": {"learning_rate": 1e20}}
    assert Trial(project, wild).run(worker).hardware["batches"] == "padded"
    assert Trial(project, {"method": "adversarial"}).run(worker).hardware["batches"] == "packed"


def test_a_model_that_recomputes_its_layers_is_padded(project):
    amend(project.root / "model" / "config.json", {"gradient_checkpointing": True})
    report = Trial(project).run()
    assert (report.finished, report.hardware["batches"]) == (True, "padded")


def test_roberta_takes_fewer_tokens_than_it_has_positions(project, tiny):
    folder = shutil.copytree(tiny("roberta"), project.root / "roberta")
    amend(folder / "tokenizer_config.json", {"model_max_length": 10**30})
    write_csv(
        project.root / "films" / "train.csv", [(f"{text} " * 20, own) for text, own in reviews("films", 8, 0)]
    )
    trial = Trial(project, model=str(folder))
    assert trial.job.settings.max_length == 65  # as its padding is token 0, and not 1
    assert trial.run().finished


def test_fast_false_is_the_plain_path_and_usage_is_reported(project):
    fast, plain = (Trial(project, {"fast": flag}) for flag in (True, False))
    assert [trial.run().hardware["batches"] for trial in (fast, plain)] == ["packed", "padded"]
    model, _ = Worker(CPU).model(plain.job)
    assert {type(each) for each in model.modules() if isinstance(each, torch.nn.Dropout)} == {
        torch.nn.Dropout
    }
    usage = fast.run().usage
    tokens = 2 * sum(examples.lengths.sum() for examples in fast.splits["train"].values())
    assert usage["tokens_per_second"] * usage["training_seconds"] == pytest.approx(tokens)
    assert usage["peak_memory_gb"] > 0.1


def test_without_a_pruner_a_curve_is_drawn_only_where_it_is_cheap(project):
    def validations(epochs, pruner):
        history = Trial(project, {"epochs": epochs}, search={"pruner": pruner}).run().history
        return sum("objective" in point["metrics"] for point in history)

    assert [validations(1, "asha"), *(validations(epochs, "none") for epochs in (1, 2, 4))] == [4, 1, 2, 4]


@pytest.mark.parametrize("task", ["classification", "language_model"])
def test_the_embeddings_gradient_is_torchs_own_in_one_buffer(project, task):
    trial = Trial(project, **project.keys_for(task))
    job, fit = trial.job, trial.job.fits[-1]
    loop = Loop(job, fit, trial.splits, Worker(CPU))
    table, batches = loop.model.eval().get_input_embeddings(), Batches(job, fit, trial.splits)
    update, places = Update(job, fit, loop.runner, loop.method), set()
    for step in range(2):
        inputs = loop.runner.tensors(batches.arrays(loop.runner, batches.at_step(step)))
        loss = update.loss(inputs)
        with buffering(loop.model):
            loss.backward()
        places.add(table.weight.grad.data_ptr())
        (asked_for,) = torch.autograd.grad(update.loss(inputs), table.weight)
        table.__class__, buffered = torch.nn.Embedding, type(table)
        (expected,) = torch.autograd.grad(update.loss(inputs), table.weight)
        table.__class__ = buffered
        assert expected.any()
        torch.testing.assert_close([table.weight.grad, asked_for], [expected, expected])
    assert places == {table.buffer_VH.data_ptr()}
