"""`export --refit` and `export --adapter`. `test_export.py` runs an adapter's card on every task."""

import json

import pandas as pd
import pytest
import torch
from peft import AutoPeftModelForSequenceClassification
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.trainables.loop import Loop
from tests.support.cards import predictor_of_the_card
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv

pytestmark = pytest.mark.usefixtures("without_ray")


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_refit_trains_on_the_sources_validation_rows_too_for_the_kept_epochs(project, monkeypatch, capfd):
    flipped = {"negative": "positive", "positive": "negative"}
    for domain in ("films", "food"):  # Each epoch makes the validation loss worse, so the first is kept.
        rows = [(text, flipped[label]) for text, label in reviews(domain, 20, "validation")]
        write_csv(project.root / domain / "validation.csv", rows)
    write_csv(project.root / "hotels/validation.csv", reviews("hotels", 20, "validation"))
    domains = DOMAINS | {"hotels": {"test": "hotels/test.csv", "validation": "hotels/validation.csv"}}
    params = {"epochs": 8, "early_stopping": {"patience": 2}, "augment": {"kind": "duplicate", "ratio": 1}}
    results = sweeps.run(project.write(params, domains=domains, search={"objective": "loss"}, keep=0))
    kept = results.trials.kept_epoch[0]
    assert kept < 8
    write_csv(project.root / "films/train.csv", reviews("films", 10, "edited since"))
    before, loops, train_step = files_of(project.folder), [], Loop.train_step
    monkeypatch.setattr(Loop, "train_step", lambda loop: loops.append(loop) or train_step(loop))

    exported = sweeps.export(project.folder, out := project.root / "final", refit=True)

    assert len(loops) == kept * 2 * (96 + 40) / 8
    assert loops[0].trained_on == ["films", "food"]
    assert "again, with 40 validation rows added" in capfd.readouterr().err
    assert files_of(project.folder) == before
    assert exported["refit"]
    assert json.loads((out / "config.json").read_text())["shiftsweep"]["refit"]
    own, earlier = (out / "README.md").read_text().split("## Results of the earlier model")
    loss = sweeps.predict(out, project.root / "hotels/test.csv", project.root / "p.csv")["metrics"]["loss"]
    earlier_loss = results.trials["test/hotels/loss"][0]
    assert f"{loss:.4f}" != f"{earlier_loss:.4f}"
    assert f" {loss:.4f} |" in own
    assert "| validation" not in own
    assert f" {earlier_loss:.4f} |" in earlier


def test_a_refit_says_when_a_plugin_has_been_edited(project):
    sweeps.run(project.write({"method": "plugins:Faulty", "epochs": 0.1}))
    plugin = project.root / "plugins.py"
    plugin.write_text(plugin.read_text() + "# edited\n")
    notices = sweeps.export(project.folder, project.root / "final", refit=True)["notices"]
    assert notices[-1] == "The refit ran on other versions than the trial, of: code."
    assert notices[-1] in (project.root / "final/README.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["extractive_qa", "multiple_choice", "language_model"])
def test_every_task_is_refitted(project, task):
    keys = project.keys_for(task)
    sweeps.run(project.write({"epochs": 0.5}, **keys))
    file, metrics = project.root / keys["domains"]["hotels"]["test"], []
    for refit in (False, True):
        sweeps.export(project.folder, out := project.root / f"model-{refit}", refit=refit)
        metrics.append(sweeps.predict(out, file, out / "predictions.csv")["metrics"])
    assert metrics[0].keys() == metrics[1].keys()
    assert metrics[0] != metrics[1]


@pytest.mark.parametrize(("kind", "target_modules"), [("distilbert", ["q_lin", "v_lin"]), ("roberta", None)])
def test_a_refitted_adapter_loads_with_peft_and_predicts_as_the_merged_model(
    project, tiny, kind, target_modules
):
    lora = {"rank": 2, "alpha": 6, "target_modules": target_modules}
    sweeps.run(project.write({"lora": lora}, model=str(tiny(kind))))
    sweeps.export(project.folder, merged := project.root / "merged", refit=True)
    sweeps.export(project.folder, adapter := project.root / "adapter", refit=True, adapter=True)

    texts = list(pd.read_csv(project.root / "hotels/test.csv").text)
    inputs = AutoTokenizer.from_pretrained(adapter)(texts, padding=True, return_tensors="pt")
    model = AutoPeftModelForSequenceClassification.from_pretrained(adapter)
    with torch.no_grad():
        expected = AutoModelForSequenceClassification.from_pretrained(merged)(**inputs).logits
        torch.testing.assert_close(model(**inputs).logits, expected, atol=1e-4, rtol=0)
    assert not {"config.json", "model.safetensors"} & {file.name for file in adapter.iterdir()}
    assert str(tiny(kind)) not in (adapter / "README.md").read_text()
    with pytest.raises(InputError, match="is an adapter"):
        sweeps.predict(adapter, project.root / "hotels/test.csv", project.root / "out.csv")


def test_an_adapter_replaces_a_head_of_another_size(project, tiny, monkeypatch):
    model = str(tiny("bert", ["a", "b", "c"]))
    sweeps.run(project.write({"lora": {"rank": 2}}, model=model))
    sweeps.export(project.folder, out := project.root / "adapter", adapter=True)
    expected = pd.read_parquet(project.folder / "trials/0/predictions/test/hotels.parquet").prob_positive
    predict = predictor_of_the_card(out, monkeypatch)
    found = [predict(text, calibrated=False)["positive"] for text, _ in reviews("hotels", 20, "test")]
    assert found == pytest.approx(list(expected), abs=1e-5)


def test_what_cannot_be_refitted_or_has_no_adapter_is_refused(project, tiny):
    sweeps.run(project.write({"epochs": 0}, model=str(tiny("bert", ["negative", "positive"]))))
    refusals = {
        "evaluates a model as it is": {"refit": True},
        "trained without LoRA": {"adapter": True},
        "a soup is the mean": {"refit": True, "soup": True},
        "needs a whole model": {"adapter": True, "register": "name"},
    }
    for message, options in refusals.items():
        with pytest.raises(InputError, match=message):
            sweeps.export(project.folder, project.root / "out", **options)
        assert not (project.root / "out").exists()
