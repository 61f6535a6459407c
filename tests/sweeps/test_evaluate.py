"""`evaluate`: a test split that comes after the search."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.cli.target_text import print_evaluation
from tests.support.commands import mlflow_runs
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import TASKS_MOSTLY_SLOW

pytestmark = pytest.mark.usefixtures("without_ray")

RATES = {"learning_rate": {"choice": [0.002, 0.01]}}
GRID = {"sampler": "grid"}


def scores_on(results, domain):
    return results.trials.filter(like=f"test/{domain}/").rename(columns=lambda name: name.split("/")[-1])


@pytest.mark.parametrize("task", TASKS_MOSTLY_SLOW)
def test_scores_are_those_of_a_sweep_that_had_the_split_from_the_start(project, task):
    keys = project.keys_for(task)
    domains, file = keys.pop("domains"), project.root / project.keys_for(task)["domains"]["hotels"]["test"]
    expected = sweeps.run(
        project.write(RATES, search=GRID, domains=domains, **keys), dir=project.root / "first"
    )
    expected = scores_on(expected, "hotels")
    for origin, split in [("weights", domains["hotels"]["unlabelled"]), ("predictions", str(file))]:
        later = domains | {"hotels": {"unlabelled": split}}
        before = sweeps.run(
            project.write(RATES, search=GRID, domains=later, **keys), dir=project.root / origin
        )

        result = sweeps.evaluate(before.folder, domain="Hotels", test=file)

        after = sweeps.status(before.folder)
        is_stored = origin == "predictions" and task not in ("language_model", "token_classification")
        assert {trial["from"] for trial in result["trials"]} == {origin if is_stored else "weights"}
        if is_stored and task == "extractive_qa":
            expected = expected.drop(columns="loss")
        pd.testing.assert_frame_equal(scores_on(after, "hotels"), expected, check_like=True, rtol=1e-9)
        assert after.trials[["rank", "objective"]].equals(before.trials[["rank", "objective"]])


def test_later_labels_reach_every_result_and_outlast_a_resume(project, capsys):
    labelled = reviews("hotels", 40, "later")
    write_csv(project.root / "hotels/unlabelled.csv", labelled)
    write_csv(project.root / "later.csv", [*labelled[::-2], reviews("films", 48, "train")[0]])
    domains = DOMAINS | {"hotels": {"unlabelled": "hotels/unlabelled.csv"}}
    before = sweeps.run(project.write(RATES, search=GRID, domains=domains, keep=0))
    estimated = sweeps.estimate(project.folder, embedding="none", resamples=0)
    lead = estimated["estimates"][estimated["lead"]]

    result = sweeps.evaluate(project.folder, domain="hotels", test=project.root / "later.csv")

    accuracy = result["trials"][0]["metrics"]["accuracy"]
    assert result["rows"] == {"hotels": 20}
    assert "test/hotels: rows left out: 1 also in training or validation." in result["notices"]
    assert result["estimates"][0]["error"] == pytest.approx(lead["value"] - accuracy)
    print_evaluation(result)
    assert "Before hotels had a test split" in capsys.readouterr().out
    assert "Before hotels had a test split" in Path(result["report"]).read_text()
    children = mlflow_runs(before.to_dict())[2]
    assert children[before.best].data.metrics["test/hotels/accuracy"] == accuracy
    again = sweeps.estimate(project.folder, embedding="none", resamples=0)
    assert (again["earlier"], again["errors"]["source"]["n"]) == (result["estimates"], 2)
    assert sweeps.evaluate(project.folder, domain="hotels", test=project.root / "later.csv") == result

    # A file that is saved anew is read again, and still lacks the added split.
    train = project.root / "films/train.csv"
    train.write_bytes(train.read_bytes() + b"\n")
    rates = {"learning_rate": {"choice": [0.002, 0.01, 0.02]}}
    extended = sweeps.run(project.write(rates, search=GRID, domains=domains, keep=0))
    assert extended.trials["test"].notna().tolist() == [True] * 3
    assert result["notices"][0] in extended.notices


def test_runs_without_weights_go_unscored_until_confirm_trains_them_again(project):
    write_csv(project.root / "new.csv", reviews("hotels", 30, "new"))
    results = sweeps.run(project.write(RATES, search=GRID, keep=1))
    other = 1 - results.best
    first = sweeps.confirm(project.folder, trials=[results.best], against=other, seeds=2)

    result = sweeps.evaluate(project.folder, domain="inns, 2024", test=pd.read_csv(project.root / "new.csv"))

    assert [trial["from"] for trial in result["trials"]] == ["weights", None]
    assert f"no predictions of those rows: trial {other}." in result["notices"][-1]
    assert (
        "has since got a test split of inns, 2024" in sweeps.status(project.folder).confirmation["notices"][0]
    )
    assert "inns, 2024" in sweeps.table(project.folder)["domains"]
    assert len(sweeps.estimate(project.folder, embedding="none", resamples=0)["targets"]) == 3
    twin = shutil.copytree(project.folder, project.root / "twin")
    assert sweeps.compare(project.folder, twin)["targets"] == ["hotels"]
    second = sweeps.confirm(project.folder, trials=[results.best], against=other, seeds=2)
    assert (second["domains"], second["outdated"]) == (["hotels", "inns, 2024"], False)
    assert second["finalists"][0]["runs"] == first["finalists"][0]["runs"]
    assert second["finalists"][0]["fresh_objective"] == first["finalists"][0]["fresh_objective"]
    assert sweeps.export(project.folder, project.root / "exported", trial=other)["trial"] == other


def test_what_cannot_be_a_test_split_is_refused_and_changes_nothing(project):
    sweeps.run(project.write({"epochs": 0.1}))
    manifest, new = (project.folder / "sweep.json").read_text(), reviews("hotels", 9, "new")
    pd.DataFrame(new, columns=["body", "stars"]).to_csv(project.root / "renamed.csv", index=False)
    pd.DataFrame({"premise": ["a"], "hypothesis": ["b"], "label": ["positive"]}).to_csv(
        project.root / "pairs.csv"
    )
    write_csv(project.root / "other.csv", [*new, ("so so", "neutral")])
    for domain, file, message in [
        ("hotels", "hotels/test.csv", "hotels has a test split already.*such as hotels-2"),
        ("new", "films/train.csv", "among the sweep's training or validation rows"),
        ("new", "other.csv", r"line 11.*neutral"),
        ("new", "pairs.csv", "has pairs of texts, but the sweep has single texts"),
        ("new", "renamed.csv", "Give such a key with --set"),
        ("new", "missing.csv", "missing.csv"),
        (" ", "other.csv", "--domain is empty"),
    ]:
        with pytest.raises(InputError, match=message):
            sweeps.evaluate(project.folder, domain=domain, test=project.root / file)
    assert (project.folder / "sweep.json").read_text() == manifest
    columns = {"columns.text": "body", "columns.label": "stars"}
    result = sweeps.evaluate(
        project.folder, domain="a.b", test=project.root / "renamed.csv", overrides=columns
    )
    assert result["rows"] == {"a.b": 9}
