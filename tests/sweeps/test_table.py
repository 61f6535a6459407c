"""The table of recipes against domains, and its three formats."""

import csv
import shutil
import subprocess
from pathlib import Path
from statistics import fmean, stdev

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from sklearn.metrics import recall_score

from shiftsweep import InputError, sweeps
from shiftsweep.sweeps.api.comparing import table
from shiftsweep.sweeps.formatting.latex import latex_table, latex_text
from shiftsweep.sweeps.formatting.markdown import markdown_table
from shiftsweep.sweeps.store.sweep import Sweep
from tests.support.commands import shiftsweep
from tests.support.project import DOMAINS
from tests.support.released import unpack_released
from tests.support.reviews import reviews, write_csv

NAMES = [
    "[2pt] a_b",
    "*",
    "=1+1 & 50% #{$^~\\",
    "評価 😀 é ą",
    "a\n\nb | <i> `c`",
    "\\end{tabular}\\input{x}",
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return unpack_released(tmp_path_factory.mktemp("released")) / "runs"


def compile_latex(text, folder):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    document = (
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{text}\\end{{document}}"
    )
    (folder / "table.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "table.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Missing character" not in (folder / "table.log").read_text("latin-1")


def test_a_confirmed_recipe_has_only_its_fresh_seeds_and_validation_orders_the_rows(runs):
    sweep, result = Sweep.open(runs / "finished"), table(runs / "finished")
    searched = [row for row in result["rows"] if row["trial"] is not None]
    assert [row["trial"] for row in searched] == [record.number for record in sweep.completed]
    assert {row["origin"] for row in searched} == {"confirmation", "search"}
    for row in searched:
        trial = sweep.ledger.records[row["trial"]]
        fresh = [run for run in sweep.confirmation_ledger.records.values() if run.recipe == trial.recipe]
        values = [run.metrics["test/hotels/accuracy"] for run in fresh or [trial]]
        expected = {"mean": fmean(values), "std": stdev(values) if fresh else None, "seeds": len(values)}
        assert row["scores"]["hotels"] == pytest.approx(expected)
    assert "fresh seeds of the confirmation, or else runs of the search" in result["text"]


def test_by_gives_the_best_of_each_value_over_the_searchs_seeds(runs):
    trials = sweeps.status(runs / "transfer").trials
    result = table(runs / "transfer", by="Sources")
    assert sorted(row["settings"]["sources"] for row in result["rows"]) == [["films"], ["food"]]
    for row in result["rows"]:
        values = trials[trials.sources.map(row["trained_on"].__eq__)]["test/films/accuracy"]
        assert row["scores"]["films"] == pytest.approx(
            {"mean": values.mean(), "std": values.std(), "seeds": len(values)}
        )
    bests = sweeps.status(runs / "finished").trials.sort_values("rank").drop_duplicates("method")
    assert [row["trial"] for row in table(runs / "finished", by="method")["rows"]] == list(bests.index)


def test_a_metric_that_no_trial_has_logged_comes_from_the_predictions(runs):
    (row,) = table(runs / "lora", metric="Recall.Negative", top=1)["rows"]
    stored = pd.read_parquet(Path(runs, f"lora/trials/{row['trial']}/predictions/test/hotels.parquet"))
    expected = recall_score(stored.label, stored.prediction, pos_label="negative")
    assert row["scores"]["hotels"] == {"mean": pytest.approx(expected), "std": None, "seeds": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "methd"}, "Did you mean method"),
        ({"by": "seed"}, "mean over the seeds"),
        ({"format": "html"}, "Use one of: markdown, csv, latex"),
        ({"metric": "perplexity"}, "which this sweep does not have"),
        ({"metric": "f1.neutral"}, "which is no class"),
        ({"split": "held_out"}, "have no held_out scores"),
        ({"top": 0}, "at least 1"),
        ({"by": 3}, "The argument `by`"),
    ],
)
def test_wrong_arguments_are_refused(runs, arguments, message):
    with pytest.raises(InputError, match=message):
        table(runs / "finished", **arguments)


def test_the_command_prints_only_the_table_and_its_notes_go_elsewhere(runs):
    done = shiftsweep("table", runs / "interrupted", "--format", "csv")
    assert len(list(csv.DictReader(done.stdout.splitlines()))) == 1
    assert "The search is unfinished" in done.stderr


def test_without_a_test_split_it_has_validation_scores_and_any_name_stays_text(
    project, without_ray, tmp_path
):
    write_csv(project.root / "one.csv", [row for row in reviews("hotels", 20, 0) if row[1] == "positive"])
    domains = {"films": DOMAINS["films"]} | {name: {"validation": "one.csv"} for name in NAMES}
    sweeps.run(project.write({"epochs": 0.2, "seed": {"choice": [0, 1]}}, domains=domains))
    result = table(project.folder, metric="auroc")
    assert result["split"] == "validation"
    assert "no test split, so these are validation scores" in result["notices"][0]
    assert result["rows"][0]["scores"]["*"] == {"mean": None, "std": None, "seeds": 0}
    assert result["text"].count("±") == 2, "those of films and of the caption"
    assert "0.0" not in result["text"].splitlines()[2].partition("†")[2]

    headings, row = csv.reader(table(project.folder, metric="auroc", format="csv")["text"].splitlines(True))
    assert dict(zip(headings, row, strict=True))["validation/*/auroc mean"] == ""
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in (*headings, *row))
    compile_latex(table(project.folder, format="latex")["text"], tmp_path)


def test_a_confirmation_without_a_test_split_gives_the_scores_of_left_out_sources(project, without_ray):
    params = {"epochs": 0.2, "learning_rate": {"choice": [0.01, 0.02, 0.03]}}
    domains = {name: DOMAINS[name] for name in ("films", "food")}
    sweeps.run(project.write(params, domains=domains, search={"sampler": "grid", "objective": "loss"}))
    confirmed = sweeps.confirm(project.folder, trials=[0], against=1, seeds=2)
    result = table(project.folder)
    assert (result["split"], result["domains"]) == ("held_out", ["films", "food"])
    means = {row["trial"]: row["mean"]["mean"] for row in result["rows"]}
    primary = confirmed["comparisons"][0]
    assert means == pytest.approx({0: primary["score"], 1: primary["baseline_score"]})
    assert result["notices"][1].endswith("has such scores: trial 2.")


def test_latex_compiles_whatever_the_cells_hold(tmp_path):
    blocks = (
        range(0x250),
        range(0x300, 0x3D0),
        range(0x1E00, 0x1F00),
        range(0x2000, 0x2070),
        range(0xFE00, 0xFE10),
    )
    characters = [chr(code) for block in blocks for code in block]
    texts = [*NAMES, "", "😀" * 5000, "x" * 300_000, "^^5c", "\ud800", *characters]
    rows = [[text, f"a{text}{text}b"] for text in texts]
    compile_latex(latex_table(NAMES[:2], rows, 1, " ".join(texts)), tmp_path)
    assert latex_text("café -- 評") == r"caf\'{e} -{}- \otherscript{評}{(U+8A55)}"


@given(st.lists(st.text("a_*`[]()<>|\\&;#!~\n é-:", min_size=1), min_size=2, max_size=2))
def test_markdown_shows_each_cell_as_it_is(cells):
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown_table(cells, [cells], 1))
    )
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text"}
    shown = ["".join(child.content for child in children) for children in inline]
    assert shown == [" ".join(cell.split()) for cell in cells] * 2
