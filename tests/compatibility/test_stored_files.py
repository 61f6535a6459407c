"""What users stored with a release opens whole. `make_fixtures.py` says how the files were made."""

import json
import shutil
import tarfile
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.trainables.loop import Loop
from tests.support.reviews import reviews, write_csv

pytestmark = pytest.mark.usefixtures("without_ray")
SWEEPS = ("finished", "interrupted", "lora", "transfer")


@pytest.fixture
def root(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1") / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "project"


@pytest.fixture
def expected(root):
    return json.loads((root / "expected.json").read_text())


def assert_contains(actual, stored):
    """A later release may add keys, but must keep the stored values."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_contains(actual[key], value)
    elif isinstance(stored, list):
        assert len(actual) == len(stored)
        for actual_item, stored_item in zip(actual, stored, strict=True):
            assert_contains(actual_item, stored_item)
    else:
        assert actual == stored


def assert_finished_trials_are_kept(results, stored):
    trials = results.to_dict()["trials"]
    for trial in stored["trials"]:
        if trial["state"] == "complete":
            scores = {name: value for name, value in trial["metrics"].items() if name != "objective"}
            for name, value in trial["metrics"].items():
                # The release showed a rung's value where the final model has no wrong or no right prediction.
                if name.endswith("/accuracy") and value in (0, 1):
                    undefined = "overconfidence" if value else "underconfidence"
                    scores.pop(name.removesuffix("accuracy") + undefined, None)
            kept = {key: trial[key] for key in ("state", "params", "trained_on")} | {"metrics": scores}
            assert_contains(trials[trial["number"]], kept)


def assert_predicts_as(model, root, predictions):
    out = model.with_suffix(".parquet")
    sweeps.predict(model, root / "hotels-test.csv", out)
    stored = pd.read_parquet(Path(predictions, "test/hotels.parquet"))
    assert list(pd.read_parquet(out).prob_positive) == pytest.approx(list(stored.prob_positive), abs=1e-4)


@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_opens_reports_exports_resumes_and_extends(root, expected, name):
    folder, stored = root / "runs" / name, expected[name]

    results = sweeps.status(folder)
    assert_finished_trials_are_kept(results, stored)
    assert (results.state, results.planned_trials) == (stored["state"], stored["planned_trials"])
    for trial, stored_trial in zip(results.to_dict()["trials"], stored["trials"], strict=True):
        assert trial["metrics"].get("objective") == stored_trial["metrics"].get("objective")
        assert bool(trial["weights"]) == bool(stored_trial["weights"])
    assert "Leaderboard" in Path(sweeps.report(folder)["report"]).read_text()
    exported = sweeps.export(folder, root / "new-export")
    assert_predicts_as(root / "new-export", root, results.trials.predictions[exported["trial"]])

    resumed = sweeps.run(root / f"{name}.yaml")
    assert list(resumed.trials.state) == ["complete"] * stored["planned_trials"]
    assert_finished_trials_are_kept(resumed, stored)
    for trial in stored["trials"]:
        if trial["weights"]:
            assert resumed.trials.weights[trial["number"]]

    extended = sweeps.resume(folder, trials=stored["planned_trials"] + 1)
    assert list(extended.trials.state) == ["complete"] * (stored["planned_trials"] + 1)
    assert_finished_trials_are_kept(extended, stored)
    assert list(extended.trials.run_id[:1]) == [stored["trials"][0]["run_id"]]


def test_an_interrupted_trial_continues_from_its_checkpoint(root, expected, monkeypatch):
    steps, train_step = [], Loop.train_step

    def counted_step(loop):
        steps.append(loop.step)
        return train_step(loop)

    monkeypatch.setattr(Loop, "train_step", counted_step)
    trial = sweeps.resume(root / "runs/interrupted").trials.loc[1]

    assert steps[0] >= 30
    undisturbed = expected["undisturbed"]["trials"][1]["metrics"]
    assert trial["test/hotels/loss"] == pytest.approx(undisturbed["test/hotels/loss"], rel=1e-3)


@pytest.mark.all_plots
def test_a_verdict_a_soup_and_an_estimate_are_kept(root, expected):
    folder, verdict = root / "runs/finished", expected["finished"]["confirmation"]
    stored = {key: verdict[key] for key in ("seeds", "finalists", "baseline", "comparisons")}

    assert_contains(sweeps.resume(folder).confirmation, stored)
    report = Path(sweeps.report(folder)["report"]).read_text()
    for section in ("Verdict", "Soup", "Estimates"):
        assert f"<h2>{section}</h2>" in report
    assert sweeps.export(folder, root / "soup", soup=True)["soup"] == expected["soup"]["trials"]
    assert_predicts_as(root / "soup", root, folder / "soup/predictions")

    assert "it had no matched control" in sweeps.status(folder).confirmation["notices"][0]
    again = sweeps.confirm(folder, seeds=2)
    assert (again["outdated"], len(again["method_effects"])) == (False, 1)
    assert again["seeds"] == verdict["seeds"]
    assert again["baseline"]["runs"] == verdict["baseline"]["runs"]


def test_a_sweep_resumes_without_its_data_files_and_refuses_changed_ones(root):
    write_csv(root / "films-train.csv", reviews("films", 48, "other rows"))
    with pytest.raises(InputError, match="films"):
        sweeps.run(root / "lora.yaml")

    for file in root.glob("*.csv"):
        file.unlink()
    assert list(sweeps.resume(root / "runs/lora", trials=3).trials.state) == ["complete"] * 3


def test_an_export_predicts_as_it_did(root):
    shutil.rmtree(root / "runs")
    sweeps.predict(root / "exported", root / "hotels-test.csv", root / "again.csv")

    stored = pd.read_csv(root / "predicted.csv")
    pd.testing.assert_frame_equal(pd.read_csv(root / "again.csv")[stored.columns], stored, atol=1e-4)


def test_a_registered_model_predicts_as_it_did(root):
    uri = sweeps.resume(root / "runs/finished").tracking_uri
    location = mlflow.MlflowClient(uri, uri).get_model_version_download_uri("reviews", "1")

    predictions = mlflow.pyfunc.load_model(location).predict(pd.read_csv(root / "hotels-test.csv")[["text"]])

    stored = pd.read_csv(root / "predicted.csv")
    assert list(predictions.prediction) == list(stored.prediction)
    assert list(predictions.prob_positive) == pytest.approx(list(stored.prob_positive), abs=1e-4)


def test_a_stored_sweep_takes_the_new_settings_and_exports(root, expected):
    folder, stored = root / "runs/lora", expected["lora"]
    wider = {
        "params.class_weights": {"choice": ["none", "balanced"]},
        "params.early_stopping.every": {"choice": [0, 1]},
        "search.trials": stored["planned_trials"] + 1,
    }
    trials = sweeps.run(root / "lora.yaml", overrides=wider).trials

    assert list(trials.state) == ["complete"] * len(trials)
    assert set(trials.class_weights[:-1]) == {"none"}
    assert sweeps.export(folder, root / "final", trial=0, refit=True, adapter=True)["adapter"]
    assert (root / "final/adapter_model.safetensors").exists()
