"""The examples of a plug-in task and a plug-in metric, and the contracts on the built-in ones."""

import csv
import importlib
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from examples.kappa_metric import Kappa
from examples.rating_task import Rmse
from shiftsweep import InputError, Metric, sweeps
from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.builtin import (
    CALIBRATION_METRICS,
    CLASS_METRICS,
    IMBALANCE_METRICS,
    CrossEntropy,
)
from shiftsweep.analysis.metrics.classes import PerClass
from shiftsweep.sweeps.testing import MetricContract, TaskContract
from tests.support.project import DOMAINS

pytestmark = pytest.mark.usefixtures("without_ray")

ROOT = Path(__file__).parents[2]
GRID = {"sampler": "grid"}
RATES = {"learning_rate": {"choice": [1e-8, 0.01]}, "epochs": 5}


class PartialAuroc(Metric):
    name = "partial_auroc"

    def compute(self, predictions, rows):
        is_a, p_a = predictions["label"] == "a", predictions["prob_a"]
        return rows.apply(lambda weights: roc_auc_score(is_a, p_a, max_fpr=0.5, sample_weight=weights))


class TestMetricsOfClasses(MetricContract):
    @pytest.fixture(
        autouse=True,
        params=[
            Kappa(),
            PartialAuroc(),
            PerClass("f1", "b"),
            CrossEntropy(),
            *CLASS_METRICS,
            *IMBALANCE_METRICS,
            *CALIBRATION_METRICS,
        ],
        ids=lambda metric: metric.name,
    )
    def _each_metric(self, request):
        self.metric = request.param


class TestRmse(MetricContract):
    metric = Rmse()

    def predictions(self, rows):
        predicted, ratings = np.random.default_rng(0).normal(size=(2, 60))[:, rows]
        return Predictions(pa.table({"prediction": predicted, "rating": ratings}))


class TestRatingTask(TaskContract):
    task = "examples.rating_task:Rating"

    def row(self, text, is_positive):
        return {"text": text, "stars": 4.5 if is_positive else 1}


class TestClassificationTask(TaskContract):
    task = "classification"

    def row(self, text, is_positive):
        return {"text": text, "label": "positive" if is_positive else "negative"}


def test_the_contract_fails_a_metric_that_ignores_the_weights():
    class Unweighted(Metric):
        name = "unweighted"

        def compute(self, predictions, rows):
            return rows.apply(lambda _weights: np.mean(predictions["prediction"] == predictions["label"]))

    contract = MetricContract()
    contract.metric = Unweighted()
    with pytest.raises(AssertionError):
        contract.test_a_weight_counts_as_that_many_copies_of_a_row()


@pytest.mark.parametrize("name", ["kappa_metric.py", "rating_task.py"])
def test_the_manual_shows_the_example(name):
    pages = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    assert (ROOT / "examples" / name).read_text() in re.findall(r"```python\n(.*?)```", pages, re.S)


def test_a_plugin_metric_is_the_objective_and_gets_a_verdict(project):
    shutil.copy(ROOT / "examples/kappa_metric.py", project.root)
    results = sweeps.run(project.write(RATES, search=GRID | {"objective": "kappa_metric:Kappa"}))
    assert (results.objectives, results.best) == (["kappa"], 1)
    stored = pd.read_parquet(Path(results.trials.predictions[1], "test/hotels.parquet"))
    expected = cohen_kappa_score(stored.label, stored.prediction)
    assert results.trials["test/hotels/kappa"][1] == pytest.approx(expected)

    result = sweeps.confirm(project.folder, against=0, seeds=2)
    primary = result["comparisons"][0]
    assert (result["metric"], result["direction"]) == ("kappa", "maximize")
    assert -2 <= primary["low"] < primary["difference"] < primary["high"] <= 2
    assert sweeps.resume(project.folder).best == 1

    source = project.root / "kappa_metric.py"
    source.write_text(source.read_text().replace("maximize", "minimize"))
    with pytest.raises(InputError, match="kappa changed its direction"):
        sweeps.resume(project.folder)

    # Reading the results runs none of the user's code.
    (project.root / "kappa_metric.py").unlink()
    del sys.modules["kappa_metric"]
    assert "test kappa" in sweeps.report(project.folder)["answer"][0]


def test_a_plugin_metric_has_its_own_unit_and_may_be_undefined_on_a_resample(project):
    (source := project.root / "mine.py").write_text(
        METRIC + "    name, points = 'f1', 100\n    def compute(self, predictions, rows):\n"
        "        is_first = predictions['row_id'] == 0\n"
        "        return 0.5 * rows.sum(is_first) / rows.sum(is_first)\n"
    )
    sweeps.run(project.write(RATES | {"epochs": 0.1}, search=GRID | {"objective": "mine:Mine"}))
    assert "test f1 on the unseen domain is 50.0%" in sweeps.report(project.folder)["answer"][0]
    with pytest.raises(InputError, match=r"f1 is undefined on 3\d.\d% of the resamples of test/hotels"):
        sweeps.confirm(project.folder, against=1, seeds=2)
    source.write_text(source.read_text() + "    when_undefined = 0.5\n")
    sweeps.confirm(project.folder)
    assert "is 50.0% on hotels" in sweeps.report(project.folder)["answer"][0]


def add_ratings(project):
    for splits in DOMAINS.values():
        for path in splits.values():
            rows = pd.read_csv(project.root / path)
            rows.assign(rating=np.where(rows.label == "positive", 5, 1)).to_csv(project.root / path)


def test_a_plugin_task_travels_with_its_export_and_an_edit_renews_its_tokens(project, monkeypatch):
    source = Path(shutil.copy(ROOT / "examples/rating_task.py", project.root))
    add_ratings(project)
    keys = {"task": "rating_task:Rating", "labels": None}
    reordered = '{"prediction": predicted, "row_id": examples.row_ids}'
    source.write_text(
        source.read_text().replace('{"row_id": examples.row_ids, "prediction": predicted}', reordered)
    )
    source.write_text(source.read_text() + "\nfrom scale import HIGHEST\n")
    (project.root / "scale.py").write_text("HIGHEST = 5\n")
    (project.root / "credentials.py").write_text("TOKEN = 'private'\n")
    monkeypatch.syspath_prepend(project.root)
    importlib.import_module("credentials")
    sweeps.run(project.write(**keys))
    trained = source.read_text()

    shorter = "    def encode(self, rows, words, length):\n        return super().encode(rows, words, 4)\n\n"
    source.write_text(source.read_text().replace("    def examples(", shorter + "    def examples("))
    assert (
        project.plan(**keys).splits({"model": "model", "max_length": 64})["test"]["hotels"].lengths.max() == 4
    )

    with pytest.raises(InputError, match="task was edited"):
        sweeps.resume(project.folder)

    source.unlink()
    sweeps.export(project.folder, export := project.root / "export")
    assert {path.name for path in (export / "modules").iterdir()} == {"rating_task.py", "scale.py"}
    assert (export / "modules/rating_task.py").read_text() == trained
    del sys.modules["rating_task"]
    (new := project.root / "new.csv").write_text("text\nfilms1 good\n")
    with pytest.raises(InputError, match="--trust-remote-code"):
        sweeps.predict(export, new, project.root / "out.csv")
    sweeps.predict(export, new, project.root / "out.csv", trust_remote_code=True)
    (row,) = csv.DictReader((project.root / "out.csv").read_text("utf-8-sig").splitlines())
    assert 1 < float(row["prediction"]) < 6


METRIC = "from shiftsweep import Metric\n\nclass Mine(Metric):\n"
COMPUTE = "    def compute(self, predictions, rows):\n        return rows.mean(predictions['{}'] == 'x')\n"
TASK = "from shiftsweep import TaskSpec\nfrom shiftsweep.trainables import Task\n\nclass Half(Task): ...\n\n"
RETURNING = "    name = 'mine'\n    def compute(self, predictions, rows):\n        return {}\n"
RATING = (ROOT / "examples/rating_task.py").read_text().replace("class Rating(", "class Mine(")


@pytest.mark.parametrize(
    ("key", "source", "message"),
    [
        ("task", "def broken(:\n", r"line \d+: task: .*mine\.py, line 1"),
        ("task", "\nclass Mine: ...\n", r"mine\.py, line 2\) must be a subclass of shiftsweep's TaskSpec"),
        ("task", TASK + "class Mine(TaskSpec): ...\n", r"mine\.py, line 6\) must define `task_class`"),
        ("task", TASK + "class Mine(TaskSpec):\n    task_class = Half\n", r"line 4\) must define `metrics`"),
        ("metrics", "\n1 / 0\n", r"ZeroDivisionError.*mine\.py, line 2"),
        ("metrics", METRIC + "    name = 'mine'\n", r"mine\.py, line 3\) must define `compute`"),
        ("metrics", METRIC + "    name = 'Mine/2'\n" + COMPUTE.format("label"), "lower-case letters"),
        (
            "metrics",
            METRIC + "    name = 'accuracy'\n" + COMPUTE.format("label"),
            r"line 3\) has the name accuracy, which is taken",
        ),
        (
            "metrics",
            METRIC + "    name = 'mine'\n" + COMPUTE.format("lable"),
            r"column lable.*mine\.py, line 6",
        ),
        (
            "metrics",
            METRIC + "    name = 'mine'\n    def compute(self, predictions, rows):\n        return 1 / 0\n",
            r"ZeroDivisionError.*mine\.py, line 6",
        ),
        (
            "task",
            RATING.replace("super().choose_columns(picker, labelled)", "picker.mistake()"),
            r"AttributeError.*mine\.py, line 61",
        ),
        ("metrics", METRIC + RETURNING.format("0.5"), r"line 3\) returned the shape \(\)"),
        ("metrics", METRIC + RETURNING.format("[0.5]"), r"line 3\) returned the shape \(1,\)"),
        ("metrics", METRIC + RETURNING.format("predictions['row_id']"), r"returned the shape \(32,\)"),
        ("metrics", METRIC + RETURNING.format("rows.mean([1, 2])"), r"for each of the rows.*line 6"),
        ("task", RATING.replace("(Rmse(),)", "(Rmse,)"), "must hold instances of Metric"),
        ("task", RATING.replace('"minimize"', '"minimise"'), r"line 14\) has the direction 'minimise'"),
        ("task", RATING.replace("(text,)", "text"), "a tuple of texts.*the module mine"),
        ("task", RATING.replace("yield index, Row", "yield Row"), "the module mine"),
    ],
)
def test_a_broken_plugin_gets_one_message_with_its_file_and_line(project, key, source, message):
    (project.root / "mine.py").write_text(source)
    add_ratings(project)
    with pytest.raises(InputError, match=message):
        sweeps.check(project.write(**{key: "mine:Mine"}, labels=None))
