"""What a GPU would run, on a CPU: real 16-bit tensors, with stand-ins for flash attention and CUDA graphs."""

import subprocess

import pytest
import torch

from shiftsweep import sweeps
from shiftsweep.infra import gpu
from shiftsweep.infra.machine import Machine
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.planning import allocation
from shiftsweep.sweeps.planning.request import from_file
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.parity import ParityChecks
from shiftsweep.trainables.running import attention
from shiftsweep.trainables.running.packed import PackedRunner, architecture_of
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.testing.tiny import DECODERS
from shiftsweep.trainables.update import make_optimizer
from shiftsweep.trainables.worker import Worker
from tests.support import recorder
from tests.support.recorder import TapeRecorder
from tests.support.trials import ONE_STAGE_METHODS, Trial

CPU = torch.device("cpu")


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    recorder.as_on_a_gpu(monkeypatch)
    recorder.install(monkeypatch)


def fast_paths(result):
    return [result.hardware[key] for key in ("precision", "batches", "attention", "steps")]


def take_steps(project, plan, params, count=3):
    job = Trial.job_of(project, plan, params)
    loop = Loop(job, job.fits[-1], plan.splits(params), Worker(CPU))
    for _ in range(count):
        loop.train_step()
    assert not loop.notices
    assert 0 < loop.take_metrics()["loss"] < 20
    return loop


@pytest.mark.parametrize("task", TASKS)
def test_every_method_trains_in_bf16_with_flash_attention_in_a_graph(project, tiny, as_on_a_gpu, task):
    keys = project.keys_for(task) | {"model": str(tiny("gpt2" if task == "language_model" else "bert"))}
    plan = project.plan({"precision": "bf16", "method": {"choice": list(ONE_STAGE_METHODS)}}, **keys)
    for params in plan.space.grid():
        assert list(take_steps(project, plan, params).paths().values()) == [
            "bf16",
            "packed",
            "flash",
            "graphs",
        ]
    assert TapeRecorder.replays > len(ONE_STAGE_METHODS)


@pytest.mark.parametrize("kind", ["modernbert", *DECODERS[1:]])
def test_newer_architectures_are_packed_and_flash_attention_gives_their_gradients(
    project, tiny, as_on_a_gpu, kind
):
    plan = project.plan({"precision": "fp16", "learning_rate": 1e-4}, model=str(tiny(kind)))
    loop = take_steps(project, plan, next(plan.space.grid()))
    assert list(loop.paths().values()) == ["fp16", "packed", "flash", "graphs"]
    examples, model = plan.splits(next(plan.space.grid()))["train"]["films"], loop.model.eval()
    results = []
    for runner in (loop.runner, PaddedRunner(model, "fp32", "pooled")):
        logits = plan.task.run(runner, [examples[index] for index in range(6)]).logits
        gradients = torch.autograd.grad(logits.square().sum(), list(model.parameters()))
        results.append(torch.cat([gradient.flatten() for gradient in gradients]))
    assert torch.dist(*results) < 0.02 * results[1].norm()


@pytest.mark.parametrize("task", ["multiple_choice", "extractive_qa", "language_model"])
def test_newer_architectures_pass_the_parity_check_on_the_other_tasks(project, tiny, task):
    for kind in ["qwen3"] if task == "language_model" else ["qwen3", "modernbert"]:
        plan = project.plan(**project.keys_for(task) | {"model": str(tiny(kind))})
        assert take_steps(project, plan, next(plan.space.grid()), 1).paths()["batches"] == "packed"


def test_fp16_skips_a_step_that_overflows_and_resumes_with_its_loss_scale(project, as_on_a_gpu):
    unbroken, broken = (
        Trial(project, {"precision": "fp16", "epochs": 8}, resources={"checkpoint_seconds": 0})
        for _ in range(2)
    )
    loop = Loop(unbroken.job, unbroken.job.fits[-1], unbroken.splits, Worker(CPU))
    loop._update.loss_scale["scale"].fill_(2.0**40)
    before = loop.state()
    loop.train_step()
    assert loop.state()["loss_scale/scale"] == 2.0**39
    assert all(torch.equal(loop.state()[name], before[name]) for name in before if name.startswith("model/"))

    expected, worker = unbroken.run(), Worker(CPU)
    next(report for report in broken.reports(worker) if report.rung == 50)
    assert broken.run(worker) == expected
    assert expected.objectives[0] > 0.8


def test_lora_keeps_frozen_layers_in_bf16_with_the_same_result(project, as_on_a_gpu, monkeypatch):
    params = {"precision": "bf16", "lora": {"rank": 2}, "epochs": 0.5}
    expected, worker, trial = Trial(project, params).run(), Worker(CPU), Trial(project, params)
    monkeypatch.setattr("shiftsweep.trainables.worker._SHORT_OF_MEMORY", ("cpu",))
    assert trial.run(worker) == expected
    assert fast_paths(expected) == ["bf16", "packed", "flash", "graphs"]
    parameters = dict(worker.model(trial.job)[0].named_parameters())
    halved = [name for name, parameter in parameters.items() if parameter.dtype == torch.bfloat16]
    assert halved == [name for name in parameters if ".base_layer." in name]


def test_gradient_checkpointing_gives_the_weights_of_plain_training(project):
    plain, recomputed = (
        Trial(project, {"fast": False, "epochs": 0.5, "gradient_checkpointing": flag})
        for flag in (False, True)
    )
    assert architecture_of(Worker(CPU).model(recomputed.job)[0]) is None, "its layers would run unpacked"
    assert plain.run().finished
    assert recomputed.run().finished
    torch.testing.assert_close(recomputed.weights(), plain.weights())


def test_after_an_error_in_a_fast_path_the_trial_goes_on_plainly_from_its_checkpoint(project, monkeypatch):
    attend, steps, loss = attention.by_length, [], Erm.loss

    def failing(*arguments):
        if 9 in steps:
            raise RuntimeError("no kernel image is available")
        return attend(*arguments)

    def counting(method, step):
        steps.append(step.number)
        return loss(method, step)

    monkeypatch.setattr(attention, "by_length", failing)
    monkeypatch.setattr(Erm, "loss", counting)
    trial = Trial(project, {"epochs": 8}, resources={"checkpoint_seconds": 0})
    next(report for report in trial.reports() if report.rung == 50)
    result = trial.run()
    assert "after an error in them: RuntimeError: no kernel image" in result.notices[0]
    assert fast_paths(result) == ["fp32", "padded", "own", "eager"]
    assert steps.count(5) == 1
    assert result.objectives[0] > 0.8


def test_graphs_are_given_up_before_a_batch_is_split(project, as_on_a_gpu, monkeypatch):
    record = TapeRecorder.record

    def short_of_memory(self, run):
        if TapeRecorder.captures:  # The parity check's graph fits.
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return record(self, run)

    monkeypatch.setattr(TapeRecorder, "record", short_of_memory)
    result = Trial(project, {"epochs": 0.5}).run()
    assert result.notices[0] == "Training ran without CUDA graphs: they did not fit in memory."
    assert fast_paths(result) == ["fp32", "packed", "spread_out", "eager"]


def test_a_parity_check_that_is_short_of_memory_does_not_lead_to_padding(project, monkeypatch):
    forward = PaddedRunner.forward

    def short_of_memory(self, inputs):
        if len(inputs["labels"]) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return forward(self, inputs)

    monkeypatch.setattr(PaddedRunner, "forward", short_of_memory)
    assert Trial(project, {"epochs": 0.5}).run().hardware["batches"] == "packed"


def test_sgd_has_no_momentum_after_a_first_step_that_overflows():
    layer = torch.nn.Linear(64, 64, bias=False)
    optimizer = make_optimizer(layer, TrainingSettings(optimizer="sgd", precision="fp16"))
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(torch.inf * layer.weight.sum()).backward()
    torch.full((64, 64), 777.0)  # This leaves freed memory that is not zero.
    scaler.step(optimizer)
    assert not optimizer.state[layer.weight]["momentum_buffer"].any()


def test_a_fallback_in_an_earlier_stage_is_noted(project, monkeypatch):
    check = ParityChecks.check_layout

    def failing_in_the_first_stage(self, *arguments):
        return "it differs" if self.method.context.stage == "first" else check(self, *arguments)

    monkeypatch.setattr(ParityChecks, "check_layout", failing_in_the_first_stage)
    result = Trial(project, {"epochs": 0.5, "method": "jtt", "jtt": {"first_epochs": 0.2}}).run()
    assert result.notices[0] == "Stage first: Batches were padded, as packing failed its check: it differs"
    assert result.hardware["batches"] == "packed"


def test_an_optimiser_whose_state_starts_above_zero_gets_new_graphs(project):
    trial = Trial(project)
    first, second = (Loop(trial.job, trial.job.fits[-1], trial.splits, Worker(CPU))._update for _ in range(2))
    assert isinstance(first.runner, PackedRunner)
    assert first.can_stand_in_for(second)
    first.optimizer = torch.optim.NAdam(first.runner.model.parameters())
    assert not first.can_stand_in_for(second)


def test_what_the_device_cannot_do_is_refused_before_any_trial(project, monkeypatch):
    with pytest.raises(InputError, match=r"params\.precision is fp16, which needs a GPU"):
        sweeps.check(project.write({"precision": "fp16"}, resources={"gpus": 0}))
    plan = project.plan({"precision": "bf16"})
    document = from_file(project.file, None, {}, None).document
    for ending, message in [
        (
            (1, "", "Traceback:\n  raise RuntimeError: a\nRuntimeError: no kernel image\nHint"),
            "no kernel image.*gpus: 0",
        ),
        ((0, "False\n", ""), "is bf16, which this GPU does not have"),
    ]:
        monkeypatch.setattr(
            subprocess, "run", lambda *_, ending=ending, **__: subprocess.CompletedProcess([], *ending)
        )
        monkeypatch.setattr(allocation, "probe_gpu", gpu.probe_gpu.__wrapped__)
        with pytest.raises(InputError, match=message):
            allocation.allocate(document, plan, [Machine(2, 1, 1e10)])
