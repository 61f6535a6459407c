"""Exported models, in plain Transformers, in `predict` and in MLflow's registry."""

import csv
import json
import re
import shutil
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from tests.support.cards import predictor_of_the_card
from tests.support.reviews import reviews, write_csv

pytestmark = pytest.mark.usefixtures("without_ray")

ONE = {"trials": 1}


@pytest.mark.parametrize(
    ("task", "kind", "rank"),
    [
        ("classification", "bert", 0),
        ("classification", "gpt2", 2),
        ("multiple_choice", "bert", 2),
        ("extractive_qa", "roberta", 2),
        ("language_model", "llama", 2),
        ("language_model", None, 0),
    ],
)
def test_plain_transformers_and_predict_reproduce_the_trial(project, tiny, monkeypatch, task, kind, rank):
    keys = project.keys_for(task) | ({"model": str(tiny(kind))} if kind else {})
    results = sweeps.run(project.write({"lora": {"rank": rank}}, search=ONE, **keys))
    sweeps.export(project.folder, out := project.root / "my model")
    folders = [out]
    if rank:
        folders.append(Path(sweeps.export(project.folder, project.root / "adapter", adapter=True)["folder"]))
    expected = pd.read_parquet(project.folder / "trials/0/predictions/test/hotels.parquet")
    file = project.root / keys["domains"]["hotels"]["test"]
    rows = pd.read_csv(file) if task == "classification" else pd.read_json(file, lines=True)

    predictors = [predictor_of_the_card(folder, monkeypatch) for folder in folders]
    for predict, (row, own) in product(
        predictors, zip(rows.itertuples(), expected.itertuples(), strict=True)
    ):
        if task == "classification":
            wanted = {"negative": own.prob_negative, "positive": own.prob_positive}
            assert predict(row.text, calibrated=False) == pytest.approx(wanted, abs=1e-5)
        elif task == "multiple_choice":
            wanted = [getattr(own, f"prob_{letter}") for letter in "ABCD"[: len(row.choices)]]
            assert predict(row.question, row.choices, calibrated=False) == pytest.approx(wanted, abs=1e-5)
        elif task == "extractive_qa":
            assert predict(row.question, row.context) == own.prediction
        else:
            assert predict(row.text) == pytest.approx(own.nll, rel=1e-5)

    found = sweeps.predict(out, file, project.root / "again.parquet")
    columns = [name for name in expected if name != "candidates"]
    again = pd.read_parquet(project.root / "again.parquet")
    pd.testing.assert_frame_equal(again[columns], expected[columns], atol=1e-5)
    metric = results.objectives[0]
    score = results.trials[f"test/hotels/{metric}"][0]
    assert found["metrics"][metric] == pytest.approx(score, rel=1e-5)
    assert re.search(r"\| test +\| hotels +\| no +\| +\d", (out / "README.md").read_text())
    assert not [file for file in out.iterdir() if str(project.root).encode() in file.read_bytes()]


def test_predictions_feed_the_analyses_keep_other_columns_and_start_no_formula(project):
    results = sweeps.run(project.write(search=ONE))
    exported = sweeps.export(project.folder, out := project.root / "export")
    assert exported["temperature"] == results.trials["test/hotels/temperature"][0]
    rows = [(text, "=1+1" if at else "-3.5") for at, (text, _) in enumerate(reviews("food", 30, "new"))]
    write_csv(new := project.root / "new.csv", [*rows, ("@SUM(A1) good", "x")], header=("Body X", "note"))

    target, source = project.root / "target.csv", project.root / "source.jsonl"
    with pytest.raises(InputError, match=r"--set columns\.text="):
        sweeps.predict(out, new, target)
    found = sweeps.predict(out, new, target, overrides={"columns.text": "Body X"})
    assert (found["rows"], found["labelled_rows"], found["notices"]) == (31, 0, [])
    first, second, *_, last = csv.DictReader(target.read_text().splitlines())
    assert (first["note"], second["note"], last["text"]) == ("-3.5", "'=1+1", "'@SUM(A1) good")
    with pytest.raises(InputError, match="exists already"):
        sweeps.predict(out, new, target)

    sweeps.predict(out, project.root / "hotels/test.csv", source)
    accuracy = results.trials["test/hotels/accuracy"][0]
    assert sweeps.calibration(source, resamples=0)["accuracy"] == accuracy
    estimates = sweeps.estimate(source=source, target=target, resamples=0)["estimates"]
    assert estimates["source"]["value"] == pytest.approx(accuracy)


def test_a_registered_model_loads_after_its_sweep_has_moved(project):
    import mlflow
    from mlflow.pyfunc import scoring_server
    from mlflow.store._unity_catalog.registry.rest_store import UcModelRegistryStore

    sweeps.run(project.write(search=ONE))
    uris = [
        sweeps.export(project.folder, project.root / name, register="reviews")["model_uri"] for name in "ab"
    ]
    assert uris == ["models:/reviews/1", "models:/reviews/2"]
    moved = shutil.move(project.folder, project.root / "moved")
    client = mlflow.MlflowClient(uri := sweeps.resume(moved).tracking_uri, uri)
    model = mlflow.pyfunc.load_model(client.get_model_version_download_uri("reviews", "2"))
    texts = pd.read_csv(project.root / "hotels/test.csv").text
    found = model.predict(pd.DataFrame({"Review": texts, "shop": 7}))
    expected = pd.read_parquet(moved / "trials/0/predictions/test/hotels.parquet")
    assert list(found.prob_positive) == pytest.approx(list(expected.prob_positive), abs=1e-5)
    assert set(found.shop) == {7}

    text = texts[0]
    for inputs in (text, [text], {"text": text}, [{"review": text}], {"text": [text]}):
        reply = scoring_server.invocations(json.dumps({"inputs": inputs}), "application/json", model, None)
        (served,) = json.loads(reply.response)["predictions"]
        assert served["prob_positive"] == pytest.approx(expected.prob_positive[0], abs=1e-5)

    signature = model.metadata.signature
    assert signature.inputs.input_names() == ["text", "text_pair"]
    assert signature.outputs.input_names() == ["row_id", "prediction", "prob_negative", "prob_positive"]
    # This is the check that MLflow makes before it sends a model to Unity Catalog.
    location = client.get_model_version_download_uri("reviews", "2")
    UcModelRegistryStore._validate_model_signature(None, mlflow.artifacts.download_artifacts(location))


def test_only_kept_weights_are_exported_and_nothing_is_overwritten(project):
    params = {"learning_rate": {"choice": [1e-6, 0.01]}, "epochs": 1}
    results = sweeps.run(project.write(params, search={"sampler": "grid"}, keep=1))
    other, out = 1 - results.best, project.root / "export"
    with pytest.raises(InputError, match="exists already"):
        sweeps.export(project.folder, project.root / "films")
    with pytest.raises(InputError, match=f"has kept no weights. These trials have: {results.best}"):
        sweeps.export(project.folder, out, trial=other)
    with pytest.raises(InputError, match="is a sweep's folder"):
        sweeps.predict(project.folder, project.root / "hotels/test.csv", project.root / "out.csv")
    assert not out.exists()

    seeds = sweeps.confirm(project.folder, against=other, seeds=2)["seeds"]
    assert sweeps.export(project.folder, out, trial=other)["seed"] == seeds[0]
    assert json.loads((out / "config.json").read_text())["shiftsweep"]["trial"] == other
