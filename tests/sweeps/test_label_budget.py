"""`estimate --sample` and `--labels`, on files and on a sweep."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.cli.target_text import print_estimates
from tests.support.commands import shiftsweep
from tests.support.project import DOMAINS
from tests.support.reviews import choice_questions, reviews, write_csv, write_jsonl

QUICK = {"embedding": "none", "resamples": 0}


def predictions(seed, rows=400):
    chance = np.random.default_rng(seed)
    p = expit(2 * chance.normal(size=rows))
    texts = [f"=review {number}" for number in range(rows)]
    labels = np.where(chance.random(rows) < p, "Good", "Bad")
    return pd.DataFrame({"text": texts, "prob_Bad": 1 - p, "prob_Good": p, "label": labels}).rename_axis(
        "row_id"
    )


class Files:
    def __init__(self, folder):
        self.folder, self.truth = folder, predictions(1).label
        self.paths = {"source": folder / "source.csv", "target": folder / "target.csv"}
        predictions(0).to_csv(self.paths["source"])
        predictions(1).drop(columns="label").to_csv(self.paths["target"])

    def estimate(self, **options):
        return sweeps.estimate(**self.paths, **QUICK, **options)

    def draw(self, name, count=60, **options):
        self.estimate(sample=count, out=self.folder / name, **options)
        todo = pd.read_csv(self.folder / name)
        return todo.assign(label=self.truth[todo.row_id].to_numpy())


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def test_the_command_writes_rows_without_a_guess_and_reads_their_labels(files):
    flags = ["--source", files.paths["source"], "--target", files.paths["target"], "--embedding", "none"]
    todo = files.folder / "todo.csv"
    assert "one of: Bad, Good" in shiftsweep("estimate", *flags, "--sample", 100, "--out", todo).stdout
    rows = pd.read_csv(todo)
    assert list(rows.columns) == ["row_id", "text", "label"]
    assert rows.label.isna().all()
    assert rows.text.tolist() == [f"'=review {row}" for row in sorted(rows.row_id)]
    rows.assign(label=files.truth[rows.row_id].to_numpy()).to_csv(todo, index=False)
    shown = shiftsweep("estimate", *flags, "--labels", todo, "--resamples", 0).stdout
    assert "by ppi" in shown
    assert "From 100 labels" in shown


def test_a_spreadsheets_copy_gives_the_clean_files_result(files):
    filled = files.draw("todo.csv")
    clean = files.estimate(labels=filled)
    assert (clean["lead"], clean["labels"][0]["labelled"]) == ("ppi", 60)
    json.dumps(clean, allow_nan=False)
    saved = filled.sample(frac=1, random_state=0).assign(note="seen", text=lambda rows: rows.text.str[1:])
    saved = saved.assign(label=saved.label.str.upper() + " ", row_id=saved.row_id.astype(float))
    saved = saved[["note", "label", "text", "row_id"]].rename(columns=str.title)
    saved.to_csv(files.folder / "saved.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    saved.to_excel(files.folder / "saved.xlsx", index=False)
    pd.read_csv(files.paths["target"], dtype=str)[::-1].to_csv(files.paths["target"], index=False)
    for name in ("saved.csv", "saved.xlsx"):
        assert files.estimate(labels=files.folder / name)["labels"] == clean["labels"]


def test_a_second_round_adds_to_the_first_and_blank_or_deleted_rows_widen(files):
    first = files.draw("first.csv")
    second = files.draw("second.csv", 100, labels=first)
    assert not set(first.row_id) & set(second.row_id)

    def width(*rounds):
        estimate = files.estimate(labels=list(rounds))["estimates"]["ppi"]
        return estimate["high"] - estimate["low"]

    blanked = first.assign(label=first.label.where(first.index >= 10))
    assert width(first, second) < width(first) < width(blanked) - 0.1
    assert width(first[10:], second) == width(blanked, second)
    assert files.estimate(labels=[first, second], metric="macro_f1")["lead"] == "ppi"
    with pytest.raises(InputError, match="Give the file of every round"):
        width(second)


def test_bad_labels_are_refused_with_their_row(files):
    filled, path = files.draw("todo.csv"), files.folder / "bad.csv"
    own = predictions(1).reset_index().sample(60, random_state=0)
    flipped = filled[:1].assign(label="Good" if filled.label[0] == "Bad" else "Bad")
    for rows, message in [
        (filled.assign(row_id=filled.row_id.where(filled.index != 3, 999)), "line 5: `row_id` is '999'"),
        (filled.assign(label=filled.label.where(filled.index != 3, "god")), "line 5: .*Did you mean Good"),
        (pd.concat([filled, flipped]), "line 62: .* here, but .* line 2"),
        (filled.assign(row_id=filled.row_id.to_numpy()[::-1]), "no column was sorted alone"),
        (filled.assign(label=""), "Only 0 rows have a label"),
        (filled.drop(columns="row_id"), "has no column `row_id`"),
        (own, "line .* add --random-sample"),
    ]:
        rows.to_csv(path, index=False)
        with pytest.raises(InputError, match=message):
            files.estimate(labels=path)
    assert files.estimate(labels=path, random_sample=True)["lead"] == "ppi"
    for options, message in [
        ({"sample": 50, "out": path}, "may hold labels"),
        ({"sample": 50}, "go together"),
        ({"sample": 5, "out": files.folder / "new.csv"}, "from 20 to"),
        ({"labels": path, "metric": "brier"}, "estimates accuracy and macro_f1"),
    ]:
        with pytest.raises(InputError, match=message):
            files.estimate(**options)


def test_a_sweep_keeps_its_labels_and_its_report_and_card_give_the_estimate(project, without_ray, capsys):
    rows = reviews("hotels", 120, "pool")
    write_csv(project.root / "pool.csv", rows)
    domains = DOMAINS | {"hotels": {"unlabelled": "pool.csv"}, "inns": {"unlabelled": "hotels/test.csv"}}
    params = {"learning_rate": {"choice": [1e-4, 0.003, 0.01]}}
    results = sweeps.run(project.write(params, domains=domains, search={"sampler": "grid"}))
    assert "combined, without labels" in Path(results.report).read_text()

    def draw(name):
        sweeps.estimate(project.folder, sample=30, out=project.root / name, domain="HOTELS")
        todo = pd.read_csv(project.root / name)
        return todo.assign(label=[rows[row][1] for row in todo.row_id])

    with pytest.raises(InputError, match="Name one with --domain"):
        sweeps.estimate(project.folder, sample=30, out=project.root / "todo.csv")
    first, lost, second = draw("first.csv"), draw("lost.csv"), draw("second.csv")
    sweeps.estimate(project.folder, labels=first, domain="hotels", **QUICK)
    result = sweeps.estimate(project.folder, labels=second, domain="hotels", **QUICK)

    (summary,) = result["labels"]
    assert (result["lead"], summary["labelled"], summary["blank"]) == ("ppi", 60, 0)
    assert [gap["against"] for gap in summary["differences"]] == [results.best] * 2
    for scores in summary["scores"]:
        file = Path(results.trials.predictions[scores["trial"]], "unlabelled/hotels.parquet")
        truth = np.mean(pd.read_parquet(file).prediction == [label for _, label in rows])
        assert scores["accuracy"]["low"] <= truth <= scores["accuracy"]["high"]
    assert sweeps.estimate(project.folder, **QUICK) == result
    print_estimates(result)
    assert f"accuracy less trial {results.best}'s" in capsys.readouterr().out
    assert "ppi, from 60 labels" in Path(sweeps.report(project.folder)["report"]).read_text()
    sweeps.export(project.folder, project.root / "exported")
    card = (project.root / "exported/README.md").read_text()
    assert f"{result['estimates']['ppi']['low']:.4f} to" in card
    assert "combined, without labels" in card

    drawn = {*first.row_id, *lost.row_id, *second.row_id}
    own = pd.DataFrame([{"row_id": row, "label": rows[row][1]} for row in range(120) if row not in drawn])
    with pytest.raises(InputError, match="was not drawn by --sample"):
        sweeps.estimate(project.folder, labels=own, domain="hotels")
    with pytest.raises(InputError, match="favours the hard ones"):
        sweeps.evaluate(project.folder, domain="hotels", test=first)

    inns = pd.read_csv(project.root / "hotels/test.csv").rename_axis("row_id").reset_index()
    sweeps.estimate(project.folder, labels=inns, domain="inns", random_sample=True, **QUICK)
    assert sweeps.evaluate(project.folder, domain="inns", test=inns)["rows"] == {"inns": 20}


def test_questions_are_written_with_their_choices(project, without_ray):
    keys, questions = project.keys_for("multiple_choice"), choice_questions("hotels", 40, "pool")
    write_jsonl(project.root / "hotels/unlabelled.jsonl", questions)
    sweeps.run(project.write({"epochs": 0.5}, **keys))
    sweeps.estimate(project.folder, sample=40, out=project.root / "todo.csv")
    todo = pd.read_csv(project.root / "todo.csv")
    assert todo.choice_B.tolist() == [question["choices"][1] for question in questions]
    result = sweeps.estimate(
        project.folder, labels=todo.assign(label=[q["label"].lower() for q in questions]), **QUICK
    )
    predicted = pd.read_parquet(project.folder / "trials/0/predictions/unlabelled/hotels.parquet").prediction
    assert result["estimates"]["ppi"]["value"] == pytest.approx(
        np.mean(predicted == [q["label"] for q in questions])
    )
