"""What users and other versions of MLflow do to a store between two launches."""

import sqlite3
import sys
from contextlib import closing

import pytest
from alembic import command
from mlflow.store.db import utils

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.store.manifest import read_manifest
from shiftsweep.sweeps.store.paths import Paths
from tests.support.commands import mlflow_runs

pytestmark = pytest.mark.usefixtures("without_ray")
PARAMS = {"learning_rate": {"choice": [0.01, 0.003]}, "epochs": 0.2}


def whole_runs(results):
    client, parent, runs = mlflow_runs(results.to_dict())
    assert [run.data.metrics["objective"] for run in runs] == list(results.trials.objective)
    assert [run.info.run_id for run in runs] == list(results.trials.run_id)
    assert {run.data.tags["mlflow.parentRunId"] for run in runs} == {parent.info.run_id}
    return client, parent, runs


def test_deleted_runs_and_experiments_are_replaced(project, capsys):
    client, parent, runs = whole_runs(first := sweeps.run(project.write(PARAMS, experiment="Team/reviews")))
    for run in (parent, runs[0]):
        client.delete_run(run.info.run_id)
    assert whole_runs(sweeps.resume(project.folder))[2][1].info.run_id == runs[1].info.run_id

    client.delete_experiment(first.experiment_id)
    whole_runs(second := sweeps.resume(project.folder))
    assert "Team/reviews is deleted, so the runs are in Team/reviews (2)" in capsys.readouterr().err
    assert client.get_experiment(first.experiment_id).lifecycle_stage == "deleted"
    assert client.get_experiment(second.experiment_id).name == "Team/reviews (2)"
    assert not sweeps.report(project.folder)["notices"]


def test_numbers_arrive_without_the_library_for_the_artifact_store(project, monkeypatch, capsys):
    from mlflow import MlflowClient

    monkeypatch.setitem(sys.modules, "boto3", None)
    tracking = f"sqlite:///{project.root.parent}/shared.db"
    MlflowClient(tracking).create_experiment("reviews", "s3://bucket/artifacts")
    whole_runs(sweeps.run(project.write(PARAMS, tracking=tracking)))
    assert "not all artifacts (its artifact store needs the package boto3" in capsys.readouterr().err
    assert "boto3" in sweeps.report(project.folder)["notices"][0]


def test_a_store_of_an_older_mlflow_is_upgraded_and_one_of_a_newer_is_rebuilt(project, capsys):
    client, parent, _ = whole_runs(results := sweeps.run(project.write(PARAMS)))
    client.set_tag(parent.info.run_id, "mine", "kept")
    command.downgrade(utils._get_alembic_config(results.tracking_uri), "-1")
    sweeps.export(project.folder, project.root / "out", register="reviews")
    with closing(sqlite3.connect(project.folder / "mlflow.db")) as connection, connection:
        found = connection.execute("SELECT version_num FROM alembic_version").fetchone()
        assert found == (utils._get_latest_schema_revision(),)
        assert client.get_run(parent.info.run_id).data.tags["mine"] == "kept"
        connection.execute("UPDATE alembic_version SET version_num = 'of_next_year'")

    assert "of a newer MLflow" in sweeps.report(project.folder)["notices"][0]
    client = whole_runs(sweeps.resume(project.folder))[0]
    assert "MLflow's database is of a newer MLflow, so it was rebuilt" in capsys.readouterr().err
    assert len(list(project.folder.glob("mlflow.db.newer-*"))) == 1
    assert client.get_model_version("reviews", "1").tags["trial"] == str(results.best)


def test_a_submitted_sweep_keeps_its_artifacts_on_the_head(project):
    sweeps.run(project.write({"epochs": 0.1}, tracking=f"sqlite:///{project.root}/shared.db"))
    elsewhere = {"file": "/laptop/sweep.yaml", "file_from_folder": "../../../laptop/sweep.yaml"}
    manifest = read_manifest(project.folder).model_copy(update=elsewhere)
    assert Paths.of(project.folder, manifest).artifact_root == (project.folder / "mlartifacts").as_uri()


def test_databricks_needs_a_path_for_the_experiment(project):
    with pytest.raises(InputError, match="`experiment: /Shared/reviews`"):
        project.plan(tracking="databricks")
