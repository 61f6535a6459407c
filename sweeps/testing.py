"""Contract suites for plug-in metrics and tasks. `trainables.testing` has the one for methods."""

import json
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.forecasts import ClassForecasts
from shiftsweep.analysis.metrics.rows import Resamples, WeightedRows
from shiftsweep.analysis.predictions import stored_table
from shiftsweep.sweeps import api
from shiftsweep.sweeps.store.results import Results
from shiftsweep.trainables.testing.data import reviews
from shiftsweep.trainables.testing.tiny import save_tiny_model


class MetricContract:
    """Subclass this in a test file, with a name that starts with `Test`, and set `metric` to an instance."""

    metric: Metric
    classes: Sequence[str] = ("a", "b", "c")

    def predictions(self, rows: Any) -> Predictions:
        """Return these rows out of 60, which may repeat. Override it unless the metric scores classes."""
        generator, classes = np.random.default_rng(0), np.array(self.classes)
        p_NC = generator.dirichlet(np.ones(len(classes)), 60)[rows]
        labels_N = generator.integers(len(classes), size=60)[rows]
        columns = {"prediction": classes[p_NC.argmax(axis=1)], "label": classes[labels_N]}
        columns |= {f"prob_{name}": p_N for name, p_N in zip(classes, p_NC.T, strict=True)}
        return Predictions(pa.table(columns), lambda: ClassForecasts(np.log(p_NC), labels_N))

    def test_the_value_is_within_bounds_in_any_order_and_on_a_worker(self) -> None:
        value = self.metric.value(self.predictions(np.arange(60)))
        assert self.metric.bounds[0] <= value <= self.metric.bounds[1], "The value is out of `bounds`."
        on_worker = pickle.loads(pickle.dumps(self.metric))
        assert on_worker.value(self.predictions(np.arange(60)[::-1])) == pytest.approx(value)

    def test_a_weight_counts_as_that_many_copies_of_a_row(self) -> None:
        resamples = Resamples(np.arange(60), seed=0)
        rows = WeightedRows(resamples.groups_N, resamples.weights_RG[:5])
        copies = [np.arange(60).repeat(weights[rows.groups_N].astype(int)) for weights in rows.weights_RG]
        expected = [self.metric.value(self.predictions(indices)) for indices in copies]
        assert self.metric.scores(self.predictions(np.arange(60)), rows) == pytest.approx(expected)


class TaskContract:
    """Subclass this in a test file, with a name that starts with `Test`. Set `task`, and define `row`.

    Attributes:
        task: The task as a sweep file names it, such as `rating_task:Rating`.
        model_type: The architecture of the tiny model.
    """

    task: str
    model_type = "bert"

    def row(self, text: str, is_positive: bool) -> dict[str, Any]:
        """Return a labelled record of a JSON Lines file, for a short review with this sentiment."""
        raise NotImplementedError

    @pytest.fixture(scope="class")
    @classmethod
    def results(cls, tmp_path_factory: pytest.TempPathFactory) -> Results:
        """Run a sweep in which trial 0 hardly learns, and trial 1 does."""
        folder = tmp_path_factory.mktemp("task")
        save_tiny_model(folder / "model", cls.model_type)
        for domain, count in (("films", 120), ("hotels", 30)):
            rows = [cls().row(text, label == "positive") for text, label in reviews(domain, count, 0)]
            (folder / f"{domain}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        domains = {"films": {"data": "films.jsonl"}, "hotels": {"test": "hotels.jsonl"}}
        params = {
            "learning_rate": {"choice": [1e-8, 0.01]},
            "epochs": 3,
            "batch_size": 8,
            "precision": "fp32",
        }
        keys = {"task": cls.task, "model": "model", "domains": domains, "params": params}
        (folder / "sweep.yaml").write_text(json.dumps(keys | {"search": {"sampler": "grid"}}))
        return api.run(folder / "sweep.yaml", executor="in_process", quiet=True)

    def test_the_model_learns_and_predicts_each_row_in_order(self, results: Results) -> None:
        assert results.best == 1, "A learning rate of 0.01 did not beat one of 1e-8."
        table = stored_table(Path(results.trials.predictions[1], "test/hotels.parquet"))
        assert table["row_id"].to_pylist() == list(range(30))

    def test_it_gets_a_verdict_and_a_report(self, results: Results) -> None:
        result = api.confirm(results.folder, against=0, seeds=2, executor="in_process", quiet=True)
        assert np.isfinite([comparison["difference"] for comparison in result["comparisons"]]).all()
        assert results.objectives[0] in api.report(results.folder)["answer"][0]

    def test_an_export_scores_as_its_trial_did(self, results: Results, tmp_path: Path) -> None:
        api.export(results.folder, tmp_path / "export")
        file, metric = Path(results.folder).parents[1] / "hotels.jsonl", results.objectives[0]
        result = api.predict(tmp_path / "export", file, tmp_path / "out.parquet", trust_remote_code=True)
        assert result["metrics"][metric] == pytest.approx(
            results.trials[f"test/hotels/{metric}"][1], rel=1e-4
        )
