"""Comparing sweeps on the test rows that they share."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import average_precision_score

from shiftsweep import InputError, sweeps
from shiftsweep.sweeps.api.comparing import compare, table
from shiftsweep.sweeps.commands.compare.matching import Entrant
from shiftsweep.sweeps.reporting import report
from shiftsweep.sweeps.tasks.registry import find_task
from tests.support.commands import shiftsweep
from tests.support.project import DOMAINS, Project
from tests.support.released import unpack_released
from tests.support.reviews import reviews, write_csv

SEEDS = {"seed": {"choice": [0, 1, 2]}, "epochs": 10, "learning_rate": 0.005}
TEST = reviews("films", 120, "test")  # A tiny model does well only on words that it knows.


def run(project, name, params=None, **keys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "_SECTIONS", ())  # Drawing would take most of the time.
        file = project.write(params, **{"name": name, "domains": DOMAINS} | keys)
        return Path(sweeps.run(file, executor="in_process", quiet=True).folder)


@pytest.fixture(scope="module")
def shared(tmp_path_factory, tiny):
    project = Project(tmp_path_factory.mktemp("compare") / "project", tiny("bert"))
    write_csv(project.root / "hotels/test.csv", TEST)
    return project


@pytest.fixture(scope="module")
def good(shared):
    return run(shared, "good", SEEDS)


@pytest.fixture(scope="module")
def poor(shared):
    """This hardly learns. It has other names for domain and classes, other orders, and fewer rows."""
    write_csv(shared.root / "inns.csv", [*TEST[:19:-1], *reviews("hotels", 7, "more")])
    renaming = {"label_map": {"positive": "up", "negative": "down"}}
    domains = {"films": DOMAINS["films"] | renaming, "inns": {"test": "inns.csv"} | renaming}
    params = {"learning_rate": 1e-8, "epochs": 0.2, "seed": {"choice": [5, 6, 7, 8]}}
    return run(shared, "poor", params, domains=domains, labels=["up", "down"])


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Only the sweeps' folders are kept, without their weights."""
    root = unpack_released(tmp_path_factory.mktemp("released"))
    runs = Path(shutil.move(root / "runs", root.parent))
    for folder in (root, *runs.glob("*/**/trials/*/model")):
        shutil.rmtree(folder)
    return runs


def test_rows_and_classes_match_by_their_content(good, poor):
    result = compare(good, poor, metric="average_precision")
    (domain,) = result["domains"]
    assert (domain["rows"], domain["names"]) == (100, [["hotels"], ["inns"]])
    expected = []
    for folder, name, kept, positive in (
        (good, "hotels", slice(20, None), "positive"),
        (poor, "inns", slice(100), "up"),
    ):
        tables = [
            pd.read_parquet(file)[kept] for file in folder.glob(f"trials/*/predictions/test/{name}.parquet")
        ]
        expected.append(
            np.mean([average_precision_score(t.label == positive, t[f"prob_{positive}"]) for t in tables])
        )
    assert domain["scores"] == pytest.approx(expected)
    assert result["comparisons"][0]["difference"] == pytest.approx(expected[1] - expected[0])


def test_a_clear_lead_gets_a_verdict_and_the_differences_are_named(good, poor):
    result = compare(poor, good)
    (comparison,) = result["comparisons"]
    assert (comparison["verdict"], comparison["covers_seeds"]) == ("better", True)
    assert 0 < comparison["low"] < comparison["difference"] < comparison["high"]
    assert compare(poor, good, metric="loss")["comparisons"][0]["verdict"] == "better"
    settings = {setting["name"]: setting["values"] for setting in result["settings"]}
    assert settings["learning_rate"] == [1e-8, 0.005]
    assert "batch_size" not in settings
    assert result["data"][0] == {
        "split": "train",
        "rows": [{"films": 48}, {"films": 48, "food": 48}],
        "also_in_first": [48, 48],
    }


def test_rows_that_a_sweep_has_seen_or_labels_otherwise_do_not_count(shared, good, monkeypatch):
    other = {"positive": "negative", "negative": "positive"}
    write_csv(shared.root / "fixed.csv", [*((text, other[label]) for text, label in TEST[:3]), *TEST[3:]])
    fixed = run(shared, "fixed", {"epochs": 0.2}, domains=DOMAINS | {"hotels": {"test": "fixed.csv"}})

    # Today no sweep keeps a test row in its other splits, but those of the first release could.
    def with_five_test_rows(entrant, split):
        leaked = [replace(part, rows=part.rows[-5:]) for part in parts(entrant, "test")]
        return parts(entrant, split) + (leaked if (entrant.name, split) == ("fixed", "validation") else [])

    parts = Entrant.parts
    monkeypatch.setattr(Entrant, "parts", with_five_test_rows)
    result = compare(good, fixed)
    assert result["domains"][0]["rows"] == 112
    assert "5 rows that a sweep has trained or selected on, 3 rows on whose label" in result["notices"][0]
    # However far one run is behind, it says nothing of its recipe.
    (comparison,) = result["comparisons"]
    assert (comparison["verdict"], comparison["covers_seeds"]) == ("inconclusive", False)
    assert comparison["high"] < 0


def test_released_sweeps_compare_without_their_data_files_or_weights(released):
    folders = [released / name for name in ("finished", "transfer", "lora")]
    result = compare(*folders, metric="mcc")
    assert [sweep["origin"] for sweep in result["sweeps"]] == ["confirmation", "search", "search"]
    assert result["level"] == 0.975
    three, two = compare(*folders), compare(*folders[:2])
    assert three["comparisons"][0]["low"] <= two["comparisons"][0]["low"]
    best = table(folders[0])["rows"][0]
    (hotels,) = (domain for domain in two["domains"] if domain["domain"] == "hotels")
    assert hotels["scores"][0] == pytest.approx(best["scores"]["hotels"]["mean"])
    assert "Seed noise is not covered" in shiftsweep("compare", *folders).stdout


def test_language_models_with_other_tokenisers_compare_by_bits_per_byte(project, good):
    keys = project.keys_for("language_model")
    folders = [
        run(project, f"v{size}", {"epochs": 0.2}, **keys | {"model": keys["model"] | {"vocabulary": size}})
        for size in (260, 300)
    ]
    result = compare(*folders)
    expected = [sweeps.status(folder).trials["test/hotels/bits_per_byte"][0] for folder in folders]
    assert (result["metric"], result["domains"][0]["scores"]) == ("bits_per_byte", pytest.approx(expected))
    with pytest.raises(InputError, match="a token is no common unit"):
        compare(*folders, metric="perplexity")
    with pytest.raises(InputError, match="Name sweeps of one task"):
        compare(good, folders[0])


@pytest.mark.parametrize("task", ["multiple_choice", "extractive_qa"])
def test_a_copy_of_a_sweep_has_its_scores_and_no_lead(project, task):
    folder = run(project, "one", {"epochs": 0.2}, **project.keys_for(task))
    copy = shutil.copytree(folder, folder.with_name("two"))
    for metric in (None, "ece"):
        result = compare(folder, copy, metric=metric)
        expected = sweeps.status(folder).trials[f"test/hotels/{result['metric']}"][0]
        assert result["domains"][0]["scores"] == pytest.approx([expected] * 2)
        assert (result["comparisons"][0]["difference"], result["data"], result["settings"]) == (0, [], [])


def test_the_order_of_a_questions_choices_does_not_matter():
    rows = pa.table({"choices": [["a", "b"], ["b", "a"], ["b", "a"]], "answer": [0, 1, 0]})
    assert find_task("multiple_choice").truths(rows) == ["a", "a", "b"]


def test_sweeps_that_share_no_rows_or_no_classes_are_refused(shared, good):
    write_csv(shared.root / "three.csv", [(text, "neutral") for text, _ in TEST[:9]] + TEST[9:])
    write_csv(shared.root / "new.csv", reviews("hotels", 20, "new"))
    domains = DOMAINS | {"hotels": {"test": "three.csv"}, "new": {"test": "new.csv"}}
    three = run(shared, "three", {"epochs": 0.2}, domains=domains, labels=["negative", "neutral", "positive"])
    with pytest.raises(InputError, match=r"share no test rows.*hotels is left out.*different classes"):
        compare(good, three)
    for folders, message in (([good], "from 2 to 20"), ([good, good], "named twice")):
        with pytest.raises(InputError, match=message):
            compare(*folders)
