"""The names and values under which trials appear in MLflow."""

import math

import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps.store import ledger
from tests.support.commands import mlflow_runs
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv

pytestmark = pytest.mark.usefixtures("without_ray")


def test_a_table_sorted_by_objective_ranks_only_completed_trials(project):
    params = {"learning_rate": {"log_uniform": [1e-6, 1e-1]}, "epochs": 1}
    results = sweeps.run(project.write(params, search={"trials": 6, "objective": "loss"}))
    trials = results.trials
    client, _, runs = mlflow_runs(results.to_dict())
    assert set(trials.state) == {"complete", "pruned"}
    assert ["objective" in run.data.metrics for run in runs] == list(trials.state == "complete")
    assert [run.data.metrics["objective_curve"] for run in runs] == list(trials.objective)
    for run, rate in zip(runs, trials.learning_rate, strict=True):
        assert run.data.params["learning_rate"].startswith("0."), "an exponent would be cut off"
        assert float(run.data.params["learning_rate"]) == rate

    # An earlier version logged a pruned trial's curve as its objective.
    pruned = runs[trials.index[trials.state == "pruned"][0]].info.run_id
    client.log_metric(pruned, "objective", 0.0, step=3)
    client.set_tag(pruned, "shiftsweep.digest", "of that version")
    sweeps.resume(project.folder)
    ranked = client.search_runs([results.experiment_id], order_by=["metrics.objective ASC"])
    completed = trials[trials.state == "complete"].sort_values("objective")
    assert [run.info.run_id for run in ranked[: len(completed)]] == list(completed.run_id)


def test_a_tag_gives_the_real_name_of_a_metric_that_mlflow_would_refuse(project):
    domains = DOMAINS | {"Q&A, 2024": DOMAINS["hotels"], "Q+A, 2024": {"test": "food/validation.csv"}}
    results = sweeps.run(project.write({"epochs": 0.2}, domains=domains))
    (run,) = mlflow_runs(results.to_dict())[2]
    logged = {run.data.tags.get(f"name.{name}", name): value for name, value in run.data.metrics.items()}
    for name in ("test/Q&A, 2024/loss", "test/Q+A, 2024/loss"):
        assert logged[name] == results.trials[name][0]


def test_a_run_ends_with_the_scores_of_the_kept_weights(project, monkeypatch):
    flipped = {"negative": "positive", "positive": "negative"}
    for domain in ("films", "food"):  # Learning makes these scores worse, so the first epoch is kept.
        rows = [(text, flipped[label]) for text, label in reviews(domain, 20, "validation")]
        write_csv(project.root / domain / "validation.csv", rows)
    # MLflow breaks a tie of step and time by the higher value.
    monkeypatch.setattr(ledger, "now", lambda: 1_700_000_000_000)
    params = {"epochs": 6, "early_stopping": {"patience": None}}
    results = sweeps.run(project.write(params, search={"objective": "mcc"}))

    metrics = results.to_dict()["trials"][0]["metrics"]
    client, _, (run,) = mlflow_runs(results.to_dict())
    name = "validation/films/loss"
    assert max(point.value for point in client.get_metric_history(run.info.run_id, name)) > metrics[name]
    assert run.data.metrics[name] == metrics[name]
    assert "validation/films/mcc" not in metrics
    assert math.isnan(run.data.metrics.get("validation/films/mcc", math.nan))
