"""A connection pooler before PostgreSQL, and MLflow's artifacts in an S3 store."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from pyarrow import fs

from shiftsweep import sweeps
from shiftsweep.infra.cache import cache_folder
from shiftsweep.infra.database import DatabaseLock
from shiftsweep.infra.errors import InputError
from tests.cluster.machines import HERE
from tests.cluster.servers import Server
from tests.support.commands import mlflow_runs, wait_until

pytestmark = pytest.mark.usefixtures("without_ray")
PARAMS = {"learning_rate": {"choice": [0.01, 0.003, 0.001]}, "epochs": 0.3}


@pytest.fixture
def pooled(servers, tmp_path):
    """The ledger's URL through PgBouncer in transaction mode."""
    if not shutil.which("pgbouncer"):
        pytest.skip("needs PgBouncer")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "users").write_text(f'"sweeps" "{servers.passwords["database"]}"\n')
        (folder / "ini").write_text(
            f"[databases]\npostgres = host={HERE}\n[pgbouncer]\nlisten_addr = {HERE}\nlisten_port = 6432\n"
            f"pool_mode = transaction\nauth_type = scram-sha-256\nauth_file = {folder}/users\n"
            "unix_socket_dir =\n"
        )
        pooler = Server(["pgbouncer", folder / "ini"], 6432, tmp_path / "pooler.log", user="nobody").start()
        try:
            pooler.wait()
            yield servers.ledger.replace(HERE, f"{HERE}:6432")
        finally:
            pooler.stop()


def test_behind_a_pooler_one_driver_is_admitted_and_a_killed_one_frees_the_lock(pooled):
    code = (
        "import sys; from shiftsweep.infra.database import DatabaseLock\n"
        "with DatabaseLock(sys.argv[1], 'sweep').held(): print(flush=True); input()"
    )
    lock, pipes = DatabaseLock(pooled, "sweep"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, pooled], **pipes) as first:
        assert first.stdout.readline()
        assert lock.is_held()
        with pytest.raises(InputError, match="another driver"), lock.held():
            pass
        first.kill()
    wait_until(lambda: not lock.is_held(), None)
    with lock.held():
        lock.check()


def test_a_ledger_works_behind_a_pooler(project, pooled):
    results = sweeps.run(project.write(PARAMS, ledger=pooled))
    assert list(results.trials.state) == ["complete"] * 3


def test_the_labels_of_a_portable_sweep_outlive_its_folder(project, servers, monkeypatch):
    for name, value in servers.variables.items():
        monkeypatch.setenv(name, value)
    keys = {"ledger": servers.ledger, "storage": "s3://sweeps/labelled", **project.keys_for("regression")}
    sweeps.run(project.write(PARAMS, **keys))
    sweeps.estimate(project.folder, sample=20, out=(todo := project.root / "todo.csv"))
    shutil.rmtree(project.folder)
    sweep = "s3://sweeps/labelled/reviews"
    labelled = sweeps.estimate(sweep, labels=pd.read_csv(todo).assign(label=range(20)))
    shutil.rmtree(cache_folder() / "sweeps")
    assert labelled["labels"][0]["labelled"] == 20
    assert sweeps.estimate(sweep)["labels"] == labelled["labels"]


@pytest.mark.parametrize("how", ["direct", "proxied"])
def test_mlflow_keeps_its_artifacts_in_s3(project, servers, tmp_path, monkeypatch, how):
    for name, value in servers.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    place = (
        ["--no-serve-artifacts", "--default-artifact-root"]
        if how == "direct"
        else ["--artifacts-destination"]
    )
    flags = [f"--host={HERE}", "--port=5001", "--workers=1", f"--backend-store-uri=sqlite:///{tmp_path}/db"]
    command = [sys.executable, "-m", "mlflow", "server", *flags, *place, f"s3://sweeps/{how}"]
    server, url = Server(command, 5001, tmp_path / "mlflow.log").start(), f"http://{HERE}:5001"
    try:
        server.wait()
        results = sweeps.run(project.write(PARAMS, tracking=url))
        runs = mlflow_runs(results.to_dict())[2]
        assert [run.data.metrics["objective"] for run in runs] == list(results.trials.objective)
        sweeps.export(project.folder, project.root / "out", register="reviews")
        assert MlflowClient(url, registry_uri=url).get_model_version("reviews", "1")
    finally:
        server.stop()
    stored = [
        file.base_name
        for file in servers.store.get_file_info(fs.FileSelector(f"sweeps/{how}", recursive=True))
    ]
    assert (stored.count("hotels.parquet"), stored.count("report.html"), stored.count("MLmodel")) == (3, 1, 1)
