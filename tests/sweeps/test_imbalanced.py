"""A sweep on a rare class: its objectives, and what the tables and the report show of each class."""

from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics

from shiftsweep import InputError, sweeps
from shiftsweep.analysis.report.page import Section
from shiftsweep.sweeps.formatting.leaderboard import score_table
from shiftsweep.sweeps.reporting import classes
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.reporting.report import redacted_sweep
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.tasks import classification
from tests.support.commands import mlflow_runs
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv

pytestmark = pytest.mark.usefixtures("without_ray")

RARE = "Good/Great: 100%"
ESCAPED = "Good%2FGreat: 100%25"
RATES = {"learning_rate": {"choice": [1e-8, 0.01]}, "epochs": 3}


def write_only(project, path, label):
    write_csv(project.root / path, [row for row in reviews("films", 20, path) if row[1] == label])


def test_one_class_of_any_name_is_the_objective_and_the_others_stay_out_of_sight(project):
    domains = {name: splits | {"label_map": {"positive": RARE}} for name, splits in DOMAINS.items()}
    search = {"sampler": "grid", "objective": f"Precision.{RARE.upper()}"}
    keys = {"labels": ["negative", RARE], "domains": domains, "search": search, "metrics": "f1.NEGATIVE"}
    results, objective = sweeps.run(project.write(RATES, **keys)), f"precision.{ESCAPED}"
    assert (results.objectives, results.best) == ([objective], 1)
    stored = pd.read_parquet(Path(results.trials.predictions[1], "test/hotels.parquet"))
    scores = results.scores.query("trial == 1 and domain == 'hotels'").set_index("metric").value
    expected = metrics.precision_score(stored.label, stored.prediction, pos_label=RARE)
    assert scores[objective] == scores["precision"] == pytest.approx(expected)
    assert scores["auroc"] == pytest.approx(
        metrics.roc_auc_score(stored.label == RARE, stored[f"prob_{RARE}"])
    )
    assert "recall.negative" in scores

    headings, _ = score_table(results.to_dict()["trials"][1]["metrics"], [], [], results.objectives)
    assert headings[3:] == [
        "accuracy",
        "macro_f1",
        "balanced_accuracy",
        "loss",
        "ece",
        objective,
        "scaled_ece",
    ]
    _, parent, runs = mlflow_runs(results.to_dict())
    for run, prefix in ((parent, "best/test/hotels/"), (runs[1], "test/hotels/")):
        assert len([name for name in run.data.metrics if name.startswith(prefix) and "." in name]) == 2

    assert sweeps.confirm(project.folder, against=0, seeds=2)["metric"] == objective
    assert sweeps.resume(project.folder).objectives == [objective]
    assert sweeps.soup(project.folder)["metric"] == objective


def test_with_many_classes_a_trial_keeps_only_those_named_and_predict_gives_all(project, monkeypatch):
    monkeypatch.setattr(classification, "MOST_DETAILED_CLASSES", 1)
    for path in ("films/train.csv", "food/train.csv", "hotels/test.csv"):
        write_only(project, path, "negative")
    results = sweeps.run(project.write(search={"objective": ["mcc", "recall.positive"]}))
    scores = results.scores.groupby("domain").metric.agg(set)
    assert {name for name in scores["films"] if "." in name} == {"recall.positive"}
    assert not scores["hotels"] & {"auroc", "average_precision", "mcc", "recall", "recall.positive"}
    # This model gives every row one class, which leaves its MCC undefined.
    assert "mcc" not in scores["films"]
    assert results.trials["objective/mcc"][0] == 0

    sweeps.export(project.folder, export := project.root / "export")
    predicted = sweeps.predict(export, project.root / "films/validation.csv", project.root / "out.csv")
    assert {"auroc", "balanced_accuracy", "recall.negative", "f1.positive"} <= set(predicted["metrics"])


@pytest.mark.parametrize(
    ("objective", "lack"),
    [
        ("auroc", "only rows of the class negative"),
        ("average_precision", "only rows of the class negative"),
        ("mcc", "only rows of the class negative"),
        ("precision", "no row of the positive class, positive"),
        ("f1.positive", "no row of the class positive"),
    ],
)
def test_an_objective_that_a_validation_split_leaves_undefined_is_refused(project, objective, lack):
    write_only(project, "films/validation.csv", "negative")
    with pytest.raises(InputError, match=rf"line \d+: .*{objective}, .* validation/films: that has {lack}"):
        project.plan(search={"objective": objective})
    project.plan(search={"objective": objective, "select_on": ["food"]})


def test_the_plan_names_the_positive_class_and_knows_the_merged_ones(project):
    notices = project.plan(search={"objective": "recall"}).notices
    assert "recall takes positive, the second class, as the positive one." in notices
    with pytest.raises(InputError, match=r"names positve, which is no class\. Did you mean positive"):
        project.plan(search={"objective": "recall.positve"})
    domains = DOMAINS | {"food": DOMAINS["food"] | {"merge": {"Other": ["neutral", "negative"]}}}
    keys = {"labels": ["negative", "neutral", "positive"], "domains": domains}
    with pytest.raises(InputError, match="validation/food: that has no class negative, because of `merge`"):
        project.plan(**keys, search={"objective": "recall.negative"})
    plan = project.plan(**keys, search={"objective": "recall.other", "select_on": ["food"]})
    assert plan.spec.search.objective == ["recall.Other"]


def test_the_report_has_a_confusion_matrix_and_shows_mistakes_only_where_text_may_be(project, monkeypatch):
    flipped = [
        (f"<b>zebra</b> {text}", "negative") for text, label in reviews("films", 30, 1) if label == "positive"
    ]
    write_csv(project.root / "hotels/test.csv", flipped + reviews("hotels", 20, "test"))
    results = sweeps.run(project.write({"epochs": 4}))
    stored = pd.read_parquet(Path(results.trials.predictions[0], "test/hotels.parquet"))
    sweep = ReportData(Sweep.open(project.folder), results)
    folds = classes.classes(sweep).folds
    assert [fold.title for fold in folds] == ["test/hotels", "validation/films", "validation/food"]
    counts = [[cell.value for cell in row[1:3]] for row in folds[0].table.cells]
    assert counts == metrics.confusion_matrix(stored.label, stored.prediction).tolist()

    stored["confidence"] = stored.filter(like="prob_").max(axis=1)
    expected = stored.query("label != prediction").sort_values("confidence", ascending=False, kind="stable")
    (table,) = classes.mistakes(sweep).tables
    assert [row[1].value for row in table.cells[:10]] == list(expected.row_id[:10])
    assert "&lt;b&gt;zebra&lt;/b&gt;" in Path(results.report).read_text()
    with redacted_sweep(sweep) as redacted:
        assert classes.classes(redacted).folds == folds
        assert classes.mistakes(redacted) == Section("Mistakes")

    monkeypatch.setattr(classes, "_MOST_IN_A_MATRIX", 1)
    weakest = classes.classes(sweep).folds[0].table.cells
    assert [row[4].value for row in weakest] == pytest.approx(
        sorted(metrics.f1_score(stored.label, stored.prediction, average=None))
    )
    assert "zebra" not in Path(sweeps.run(project.file, overrides={"text_sample": 0}).report).read_text()
