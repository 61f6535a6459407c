"""`predict` and a registered model give one row for each row, and keep the input's columns."""

import json
import re
import shutil
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.exporting import registry
from shiftsweep.sweeps.exporting.description import Description
from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa
from shiftsweep.trainables.tasks.multiple_choice import MultipleChoice
from tests.support.reviews import choice_questions, questions, reviews, write_csv, write_jsonl

LABELS = ["negative", "positive"]
TEMPERATURE = 2.5


def export(tiny, folder, task="classification", temperature=TEMPERATURE):
    """Write a folder as `export` does, with an untrained model."""
    shutil.copytree(tiny("bert", LABELS if task == "classification" else None), folder)
    if task != "classification":
        model = (MultipleChoice() if task == "multiple_choice" else ExtractiveQa([])).load_model(tiny("bert"))
        model.save_pretrained(folder)
    Description(
        task=task,
        labels=LABELS if task == "classification" else [],
        merges={},
        temperature=temperature,
        may_abstain=False,
        max_length=32,
        batch_size=8,
        precision="fp32",
        trained_on=["films"],
        sweep="reviews",
        trial=0,
        params={},
    ).add_to(folder)
    return folder


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    return export(tiny, tmp_path_factory.mktemp("export") / "model")


def read_jsonl(path):
    return list(map(json.loads, path.read_text().splitlines()))


def test_json_lines_keep_every_row_column_and_type(model, tmp_path):
    records = [
        {"body": "good " * 500, "n": 1, "flag": True, "tags": ["a"], "meta": {"stars": 5}, "any": 1},
        {"body": None, "n": 2, "flag": False, "tags": [], "meta": {}, "any": True},
        {"body": "bad", "n": None, "flag": None, "tags": None, "meta": {"by": None}, "any": "x"},
    ]
    write_jsonl(tmp_path / "in.jsonl", [*records, {}])
    found = sweeps.predict(model, tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    rows = read_jsonl(tmp_path / "out.jsonl")
    assert json.dumps([{name: row[name] for name in records[0]} for row in rows[:3]]) == json.dumps(records)
    assert [(row["row_id"], row["prediction"] in LABELS) for row in rows] == list(
        enumerate([True, False] * 2)
    )
    assert (found["rows"], rows[0]["text"]) == (4, records[0]["body"])
    assert found["notices"] == [
        "Rows that get no prediction: 2 without text.",
        "in.jsonl has 1 of its 2 texts (50%) cut at max_length 32.",
    ]
    sweeps.predict(model, tmp_path / "in.jsonl", tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert (list(table["tags"][0]), list(table["any"][:3])) == (["a"], ["1", "true", '"x"'])


def test_parquet_keeps_its_types(model, tmp_path):
    frame = pd.DataFrame(
        {"text": ["good", ""], "at": pd.to_datetime(["2024-01-02"] * 2), "n": np.int8([1, 2])}
    )
    frame.to_parquet(tmp_path / "in.parquet")
    sweeps.predict(model, tmp_path / "in.parquet", tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[list(frame)], frame)
    sweeps.predict(model, tmp_path / "in.parquet", tmp_path / "out.jsonl")
    assert read_jsonl(tmp_path / "out.jsonl")[0]["at"].startswith("2024-01-02")


def test_a_column_whose_name_is_taken_is_kept_under_another(model, tmp_path):
    own = {
        "row_id": "r7",
        "confidence": 0.2,
        "temperature": 38.5,
        "correct": "no",
        "prob_rain": 0.1,
        "label": 1,
    }
    write_jsonl(tmp_path / "in.jsonl", [{"text": "good", "input_correct": "x", **own}])
    found = sweeps.predict(model, tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    (row,) = read_jsonl(tmp_path / "out.jsonl")
    renamed = dict(re.findall(r"(\w+) is now (\w+)", found["notices"][0]))
    assert {name: row[renamed[name]] for name in own} == own
    assert (row["row_id"], row["temperature"], row["label"], row["input_correct"]) == (
        0,
        2.5,
        "positive",
        "x",
    )


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_analyses_skip_rows_without_a_prediction(model, tmp_path, suffix):
    write_csv(tmp_path / "in.csv", [("", "positive"), *reviews("films", 20, 0)])
    found = sweeps.predict(model, tmp_path / "in.csv", out := tmp_path / f"out.{suffix}")
    summary = sweeps.calibration(out, resamples=0)
    assert (found["rows"], summary["rows"], summary["accuracy"]) == (21, 20, found["metrics"]["accuracy"])


def test_a_missing_text_in_a_file_of_one_column_is_a_row(model, tmp_path):
    pd.DataFrame({"text": ["good", None, "bad"]}).to_csv(tmp_path / "in.csv", index=False)
    sweeps.predict(model, tmp_path / "in.csv", tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv").prediction.isna()) == [False, True, False]


def test_a_rejected_label_is_not_scored_but_its_row_is_predicted(model, tmp_path):
    write_jsonl(
        tmp_path / "in.jsonl",
        [{"text": "good", "label": "positive", "answer": a} for a in ("accept", "reject")],
    )
    found = sweeps.predict(model, tmp_path / "in.jsonl", out := tmp_path / "out.jsonl")
    assert (found["rows"], found["labelled_rows"], sweeps.calibration(out, resamples=0)["rows"]) == (2, 1, 1)


def test_a_registered_model_gives_a_row_for_each_row_under_its_index(model):
    served = registry._load_pyfunc(str(model))
    frame = pd.DataFrame({"text": ["good", "", None, "bad"], "n": [1, 2, 3, 4]}, index=["d", "c", "c", "a"])
    found = served.predict(frame)
    assert list(found.prediction.isna()) == [False, True, True, False]
    pd.testing.assert_frame_equal(found[list(frame)], frame)
    for part in (frame[1:3], frame[:0]):
        assert list(served.predict(part).prob_positive.isna().items()) == [(at, True) for at in part.index]


@pytest.mark.parametrize("task", ["classification", "multiple_choice", "extractive_qa"])
def test_calibrated_predictions_are_scaled_once(tiny, tmp_path, task):
    folder = export(tiny, tmp_path / "model", task)
    labelled = [{"text": text, "label": label} for text, label in reviews("films", 12, 0)]
    others = {"multiple_choice": choice_questions("films", 12, 0), "extractive_qa": questions("films", 12, 0)}
    write_jsonl(file := tmp_path / "in.jsonl", others.get(task, labelled))
    sweeps.predict(folder, file, tmp_path / "raw.parquet")
    found = sweeps.predict(folder, file, tmp_path / "scaled.parquet", calibrated=True)
    raw, scaled = (
        sweeps.calibration(tmp_path / f"{name}.parquet", resamples=0) for name in ("raw", "scaled")
    )
    assert scaled["log_loss"] == pytest.approx(raw["scaled"]["log_loss"])
    assert scaled["log_loss"] != pytest.approx(raw["log_loss"])
    assert scaled["scaled"] is None
    if task != "extractive_qa":
        assert found["metrics"]["loss"] == pytest.approx(scaled["log_loss"])


def test_a_model_without_a_temperature_cannot_be_calibrated(tiny, tmp_path):
    write_csv(tmp_path / "in.csv", reviews("films", 2, 0))
    folder = export(tiny, tmp_path / "model", temperature=None)
    with pytest.raises(InputError, match="Leave out --calibrated"):
        sweeps.predict(folder, tmp_path / "in.csv", tmp_path / "out.csv", calibrated=True)
    assert sweeps.predict(folder, tmp_path / "in.csv", tmp_path / "out.csv")["rows"] == 2


def test_the_cards_code_divides_by_the_temperature(model):
    network, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(model),
        AutoTokenizer.from_pretrained(model),
    )
    code = files("shiftsweep.sweeps.tasks.classification").joinpath("usage.txt").read_text()
    exec(code, scope := {"model": network, "tokenizer": tokenizer})
    with torch.no_grad():
        logits = network(**tokenizer("good", return_tensors="pt")).logits[0]
    assert list(scope["predict"]("good").values()) == pytest.approx(
        (logits / TEMPERATURE).softmax(-1).tolist()
    )
    assert list(scope["predict"]("good", calibrated=False).values()) == pytest.approx(
        logits.softmax(-1).tolist()
    )
