"""Adapters: what trains, what is stored, and their merging. `test_contract.py` has them on every task."""

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForQuestionAnswering, T5Config, T5Model

from shiftsweep import sweeps
from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_file
from shiftsweep.trainables.parameters import add_adapters, trainable_state
from shiftsweep.trainables.settings import LoraSettings
from shiftsweep.trainables.tasks.pretrained import load_pretrained
from shiftsweep.trainables.worker import Worker
from tests.support.trials import ONE_STAGE_METHODS, Trial


def test_checkpoints_and_kept_weights_have_only_the_adapter_and_the_head(project):
    trial = Trial(project, {"lora": {"rank": 2}}, resources={"checkpoint_seconds": 0})
    assert trial.run().hardware["batches"] == "packed"
    adapter = load_file(trial.folder / "model/adapter.safetensors")
    checkpoint = load_file(max((trial.folder / "checkpoints").iterdir()))
    assert {f"model/{name}" for name in adapter} == {name for name in checkpoint if name.startswith("model/")}
    assert {name.rpartition(".")[0] for name in adapter if "lora_" not in name} == {"classifier"}
    assert sum(own.numel() for name, own in adapter.items() if "lora_" in name) == 2 * (5 * 32 + 2 * 48)
    assert not (trial.folder / "model/model.safetensors").exists()


def test_rank_0_is_full_fine_tuning_and_a_worker_forgets_its_adapters(project):
    settings = [{"rank": 2}, {"rank": 2, "alpha": 4}, {"rank": 2, "dropout": 0.5}, {"rank": 0}, None]
    alone = [Trial(project, {"lora": own, "epochs": 1}).run() for own in settings]
    assert alone[-1] == alone[-2]
    assert len({report.history[-1]["metrics"]["test/hotels/loss"] for report in alone}) == 4
    worker = Worker(torch.device("cpu"))
    Trial(project, {"lora": settings[0], "seed": 1}).run(worker)
    assert [Trial(project, {"lora": own, "epochs": 1}).run(worker) for own in settings] == alone


@pytest.mark.parametrize("method", ONE_STAGE_METHODS)
def test_every_method_trains_an_adapter(project, method):
    trial = Trial(project, {"method": method, "lora": {"rank": 1}, "epochs": 0.5})
    trial.run()
    adapter = load_file(trial.folder / "model/adapter.safetensors")
    assert all(own.any() for name, own in adapter.items() if "lora_B" in name), "they start at zero"


def test_defaults_and_refusals(project):
    space = project.plan({"lora": {"alpha": {"choice": [8, 32]}, "rank": {"choice": [0, 4]}}}).space
    assert [point.get("lora.alpha") for point in space.grid()] == [None, 8, 32]
    project.file.write_text("model: model\ndomains: {a: {train: films/train.csv}}\nparams: {lora.rank: 4}")
    alone, beside_full = (
        plan_sweep(from_file(project.file, None, {"params.lora.rank": rank}, None), None)
        for rank in ("4", "{choice: [0, 4]}")
    )
    assert (alone.space.candidates("learning_rate"), alone.space.candidates("lora.rank")) == ([5e-4], [4])
    assert [point["learning_rate"] for point in beside_full.space.grid()] == [5e-5, 5e-4]
    with pytest.raises(InputError, match=r"params\.lora would freeze the random weights"):
        project.plan({"lora": {"rank": 2}}, **project.keys_for("language_model"))


def test_an_export_needs_the_model_that_its_adapter_was_trained_on(project, without_ray):
    sweeps.run(project.write({"lora": {"rank": 2}, "epochs": 0.2}))
    (project.root / "model/notes.txt").write_text("new")
    with pytest.raises(InputError, match="has other files than when its adapter was trained"):
        sweeps.export(project.folder, project.root / "export")
    assert not (project.root / "export").exists()


def test_a_head_that_lies_beside_the_layers_is_trained_too(tmp_path):
    shape = {"vocab_size": 8, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    T5Model(T5Config(**shape)).save_pretrained(tmp_path)
    add_adapters(model := load_pretrained(AutoModelForQuestionAnswering, tmp_path), LoraSettings())
    assert {name for name in trainable_state(model) if "lora_" not in name} == {
        "qa_outputs.weight",
        "qa_outputs.bias",
    }


def test_target_modules_choose_the_adapted_layers(project):
    trial = Trial(project, {"lora": {"rank": 2, "target_modules": ["query", "attention.output.dense"]}})
    assert trial.run().hardware["batches"] == "packed"
    adapter = load_file(trial.folder / "model/adapter.safetensors")
    assert {
        name.partition("layer.0.")[2] for name in adapter if "lora_B" in name and adapter[name].any()
    } == {
        "attention.self.query.lora_B.default.weight",
        "attention.output.dense.lora_B.default.weight",
    }
    for wrong in ("q_proj", ["query", "classifier"], []):
        with pytest.raises(InputError, match=r"target_modules: .* end in: query, key, value, dense"):
            project.plan({"lora": {"target_modules": wrong}})
