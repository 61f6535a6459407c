"""Methods with several stages: the documented example, derived data, other heads and frozen parameters."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional
from transformers import AutoModelForMaskedLM

from examples.two_stage_method import LpFt
from shiftsweep import sweeps
from shiftsweep.infra.errors import InputError
from shiftsweep.trainables import Method, Stage, StageData
from shiftsweep.trainables.config import Fit
from shiftsweep.trainables.examples import NO_LABEL
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.running.packed import PackedRunner
from shiftsweep.trainables.tasks.base import Losses
from shiftsweep.trainables.tasks.classification import Classification
from shiftsweep.trainables.tasks.pretrained import load_pretrained
from shiftsweep.trainables.testing import MethodContract
from shiftsweep.trainables.worker import Worker
from tests.support import recorder
from tests.support.trials import Trial

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/two_stage_method.py"
LP_FT = "two_stage_method:LpFt"
CPU = torch.device("cpu")


def method_with(*stages, unlabelled=()):
    class Staged(Erm):
        name = "staged"

        @classmethod
        def stages(cls, settings):
            return stages

        @classmethod
        def unlabelled_domains(cls, settings):
            return unlabelled

    return Staged


def trial_with(project, *stages, params=None, **keys):
    trial = Trial(project, params, **project.keys_for("classification"), **keys)
    fits = [replace(fit, unlabelled=("hotels",) * (len(stages) > 1)) for fit in trial.job.fits]
    trial.job = replace(trial.job, method=method_with(*stages), fits=fits)
    return trial


def body(model):
    return model.base_model.parameters()


def find_errors(data, predict):
    return {name: predict(rows).logits.argmax(1).numpy() != rows.targets for name, rows in data.train.items()}


def weight_errors(data):
    return {
        name: replace(rows, weights=1.0 + data.outputs["first"][name]) for name, rows in data.train.items()
    }


class MaskedLm(Classification):
    output_kind = "per_token"

    def class_names(self, domain):
        return ()

    def load_model(self, folder):
        return load_pretrained(AutoModelForMaskedLM, folder)

    def arrays(self, runner, batch):
        masked = []
        for example in batch:
            hidden = torch.rand(len(example.tokens)).numpy() < 0.3
            originals = {"originals": np.where(hidden, example.tokens, NO_LABEL)}
            masked.append(
                example._replace(tokens=np.where(hidden, 1, example.tokens), token_fields=originals)
            )
        return runner.lay_out(masked)

    def criterion(self, runner, sources, settings):
        def losses(inputs):
            forward, targets = runner.forward(inputs), inputs["originals"]
            by_token = functional.cross_entropy(
                forward.logits.mT, targets, ignore_index=NO_LABEL, reduction="none"
            )
            return Losses(
                by_token.sum(dim=1) / (targets >= 0).sum(dim=1).clamp(min=1), targets, forward, None
            )

        return losses


PRETRAIN = Stage(
    "pretrain", task=MaskedLm(None), data=lambda data: data.unlabelled, epochs=2, plain_loss=True
)


class TestLpFt(MethodContract):
    method = LpFt
    tasks = ("classification", "multiple_choice", "extractive_qa")


class Forgetful(Method):
    name = "forgetful"
    calls = 0

    def loss(self, step):
        self.calls += 1
        return step.losses_B.mean() * (1 + 1 / self.calls)


class TestTheContractFindsStateThatIsNotCheckpointed(MethodContract):
    method = Forgetful
    tasks = ("classification",)

    def test_it_resumes_bit_for_bit(self, make_config, splits, rank=0):  # noqa: PT028
        with pytest.raises(AssertionError, match="Resuming from"):
            super().test_it_resumes_bit_for_bit(make_config, splits, rank)


def test_the_manual_shows_the_example():
    assert EXAMPLE.read_text() in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/guides/custom-methods.md").read_text(), re.S
    )


def test_the_example_runs_through_a_sweep_confirm_and_export(project, without_ray):
    shutil.copy(EXAMPLE, project.root)
    params = {
        "method": {"choice": ["erm", LP_FT]},
        "lp_ft": {"probe_epochs": {"choice": [0, 1]}},
        "epochs": 1,
    }
    assert sweeps.check(project.write(params))
    trials = sweeps.run(project.file).to_dict()["trials"]
    assert [trial["state"] for trial in trials] == ["complete"] * 3
    losses = {
        trial["params"].get("lp_ft.probe_epochs"): trial["metrics"]["test/hotels/loss"] for trial in trials
    }
    assert losses[None] == losses[0] != losses[1]
    verdict = sweeps.confirm(project.folder, seeds=2)
    assert LP_FT in [finalist["params"]["method"] for finalist in verdict["finalists"]]
    assert verdict["comparisons"]
    sweeps.export(project.folder, project.root / "export")


def test_only_the_last_stage_reports_rungs_and_each_has_its_own_curve(project):
    results = list(trial_with(project, Stage("first", epochs=1), Stage("last")).reports())
    assert [(result.rung, result.progress) for result in results if result.rung] == [
        (25, 0.625),
        (50, 0.75),
        (75, 0.875),
    ]
    history = results[-1].history
    assert [point["step"] for point in history if "train/first/loss" in point["metrics"]] == list(
        range(1, 13)
    )
    assert [point["step"] for point in history if "train/loss" in point["metrics"]] == list(range(14, 37, 2))
    assert (results[-1].trained_on, results[-1].adapted_to) == (["films", "food"], ["hotels"])


def test_a_fresh_stage_equals_plain_training_and_zero_epochs_train_no_stage(project):
    plain = trial_with(project, Stage("only")).metrics()
    assert trial_with(project, Stage("a"), Stage("b", start_from="fresh")).metrics() == plain
    assert trial_with(project, Stage("a"), Stage("b", epochs=0)).metrics() == plain
    assert trial_with(project, Stage("a"), Stage("b")).metrics() != plain
    assert trial_with(project, Stage("a", learning_rate=0.02)).metrics() != plain
    untrained = trial_with(project, Stage("a", epochs=1), Stage("b"))
    untrained.job = replace(untrained.job, settings=replace(untrained.job.settings, epochs=0))
    assert [point["step"] for point in untrained.run().history] == [0]


@pytest.mark.parametrize("rank", [0, 2])
def test_frozen_parameters_keep_what_the_earlier_stage_learnt_and_are_saved(project, rank):
    def weights(*stages):
        trial = trial_with(project, *stages, params={"lora": {"rank": rank}})
        trial.run()
        return load_file(trial.folder / "model" / ("adapter.safetensors" if rank else "model.safetensors"))

    first, refitted = weights(Stage("all")), weights(Stage("all"), Stage("head", frozen=body))
    assert first.keys() == refitted.keys()
    changed = {name for name in first if not torch.equal(first[name], refitted[name])}
    assert changed == {"classifier.weight", "classifier.bias"}


def test_another_head_passes_on_only_the_base_model(project):
    def weights(*stages):
        trial = trial_with(project, *stages)
        trial.run()
        return trial.weights()

    fresh, adapted = weights(Stage("last", epochs=0)), weights(PRETRAIN, Stage("last", epochs=0))
    unchanged = {name.rpartition(".")[0] for name in fresh if torch.equal(fresh[name], adapted[name])}
    assert unchanged == {"classifier", "bert.pooler.dense"}


def test_a_stage_reads_no_split_of_a_source_that_its_fit_leaves_out(project):
    seen = []

    def look(data, predict):
        seen.append((list(data.train), list(data.validation)))
        rows = data.train[seen[-1][0][0]]
        one_by_one = [predict(rows.select(np.array([index]))).logits for index in range(3)]
        torch.testing.assert_close(predict(rows).logits[:3], torch.cat(one_by_one))
        return {}

    trial_with(project, Stage("a", outputs=look), Stage("b"), search={"select_on": "leave_one_out"}).run()
    assert seen == [(names, names) for names in (["food"], ["films"], ["films", "food"])]


def test_sources_keep_their_mixture_beside_added_data(project):
    train = Trial(project).splits["train"]
    stage = Stage(
        "a", data=lambda data: {**train, "more": train["food"].head(4), "none": train["food"].select([])}
    )
    fit, _ = stage.training_data(
        Fit(("films", "food"), (0.75, 0.25), ()), StageData(train, {}, {}, {}, None, None)
    )
    assert (fit.sources, fit.shares) == (("films", "food", "more"), (72, 24, 4))


def test_cuda_graphs_are_not_shared_between_different_frozen_parameters(project, monkeypatch):
    recorder.as_on_a_gpu(monkeypatch)
    recorder.install(monkeypatch)
    worker, method = Worker(CPU), method_with()
    for frozen, is_new in [(None, True), (body, True), (body, False), (None, True)]:
        captures = recorder.TapeRecorder.captures
        monkeypatch.setattr(
            method, "stages", lambda _settings, frozen=frozen: [Stage("train", frozen=frozen)]
        )
        trial = Trial(project, {"epochs": 0.5})
        trial.job = replace(trial.job, method=method)
        assert "CUDA" not in str(trial.run(worker).notices)
        assert (recorder.TapeRecorder.captures > captures) == is_new
        pretrained_weights = load_file(project.root / "model/model.safetensors")
        is_unchanged = torch.equal(
            trial.weights()["bert.pooler.dense.weight"], pretrained_weights["pooler.dense.weight"]
        )
        assert is_unchanged == (frozen is not None)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("[]", "must have at least one stage"),
        ("[Stage('a'), Stage('a')]", "no two of the same name"),
        ("[Stage('a/b')]", "Use only letters"),
        ("[Stage('a', start_from='last')]", "Use previous or fresh"),
        ("[Stage('a', epochs=-1)]", "negative epochs"),
        ("[Stage('a', task=object())]", "Remove its `task`"),
    ],
)
def test_wrong_stages_are_refused_before_any_trial(project, stages, message):
    (project.root / "two_stage_method.py").write_text(
        EXAMPLE.read_text().replace('[probe, Stage("fine_tune")]', stages)
    )
    with pytest.raises(InputError, match=rf"line \d+: params\.method.*{message}"):
        project.plan({"method": LP_FT})


def test_a_stage_needs_examples_and_something_to_train(project):
    with pytest.raises(InputError, match="has no examples"):
        trial_with(project, Stage("a", data=lambda data: {})).run()
    with pytest.raises(InputError, match="freezes every parameter"):
        trial_with(project, Stage("a", frozen=lambda model: model.parameters())).run()


def test_a_later_stage_that_runs_out_of_memory_goes_on_from_its_handover(project, monkeypatch):
    tensors, first_stages = PackedRunner.tensors, []

    def limited(runner, arrays):
        if runner.model.training and "weights" in arrays and len(arrays["weights"]) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return tensors(runner, arrays)

    def count_and_find_errors(data, predict):
        first_stages.append(list(data.train))
        return find_errors(data, predict)

    monkeypatch.setattr(PackedRunner, "tensors", limited)
    stages = Stage("first", outputs=count_and_find_errors), Stage("second", data=weight_errors)
    result = trial_with(project, *stages, params={"epochs": 0.5}, search={"select_on": "leave_one_out"}).run()
    assert "Each batch was split into 2 micro-batches, as it did not fit in memory." in result.notices
    assert first_stages == [["food"], ["films"], ["films", "food"]]
