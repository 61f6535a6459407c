"""Commands on a damaged or read-only folder, on a full disk, and behind a locked ledger."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts

from shiftsweep import sweeps
from shiftsweep.infra import database
from shiftsweep.sweeps import InputError, WorkFailed
from shiftsweep.sweeps.execution import launch
from shiftsweep.sweeps.execution.supervisor import Supervisor
from tests.support.commands import as_json, mlflow_runs

pytestmark = pytest.mark.usefixtures("without_ray")

RATES = {"learning_rate": {"choice": [0.01, 0.003]}, "epochs": 0.2}
# Root may write anywhere, unless it gives that right up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def finished(project):
    sweeps.run(project.write({"epochs": 0.2}))
    return project.folder


def test_registered_models_outlive_mlflows_database(finished, tmp_path, capsys):
    for name in ("first", "second"):
        sweeps.export(finished, tmp_path / name, register="reviews")
    MlflowClient(sweeps.status(finished).tracking_uri).set_registered_model_alias("reviews", "live", "2")
    sweeps.resume(finished)

    folder = finished.rename(tmp_path / "moved")
    (folder / "mlflow.db").unlink()
    client = MlflowClient(sweeps.resume(folder).tracking_uri)
    version = client.get_model_version_by_alias("reviews", "live")
    assert (int(version.version), version.tags) == (2, {"trial": "0"})
    assert Path(download_artifacts(version.source), "data/model/model.safetensors").is_file()
    assert "registered" not in capsys.readouterr().err

    (folder / "mlflow.db").unlink()
    shutil.rmtree(folder / "artifacts")
    sweeps.resume(folder)
    assert "The registered model reviews, version 2, is lost" in capsys.readouterr().err
    assert sweeps.export(folder, tmp_path / "third", register="reviews")["model_uri"] == "models:/reviews/3"

    for name in ("mlflow.db", "mlflow-models.json"):
        (folder / name).unlink()
    sweeps.resume(folder)
    assert "no registered model names the files in" in capsys.readouterr().err


@pytest.mark.parametrize("size", [0, 20_000])
def test_a_truncated_mlflow_database_stops_no_report_and_is_rebuilt(finished, size):
    os.truncate(finished / "mlflow.db", size)
    (finished / "report.html").unlink()
    (notice,) = sweeps.report(finished)["notices"]
    assert "mlflow.db is damaged. `shiftsweep resume` builds it" in notice
    assert (finished / "report.html").is_file()
    with pytest.raises(InputError, match="is damaged"), sweeps.ui(finished):
        pass

    assert len(mlflow_runs(sweeps.resume(finished).to_dict())[2]) == 1
    assert sweeps.report(finished)["notices"] == []


def test_report_and_export_work_on_a_read_only_folder(finished, tmp_path):
    subprocess.run(["chmod", "-R", "a-w", finished], check=True)
    report = as_json("report", finished, prefix=AS_A_USER, cwd=tmp_path)
    assert Path(report["report"]) == tmp_path / "reviews-report.html"
    assert "Leaderboard" in Path(report["report"]).read_text()
    as_json("export", finished, tmp_path / "export", prefix=AS_A_USER)
    assert (tmp_path / "export/model.safetensors").is_file()


def test_an_export_that_was_killed_carries_on(finished, tmp_path):
    out = tmp_path / "export"
    (out / ".0123.partial").mkdir(parents=True)
    (out / ".0123.partial/config.json").write_text("{")
    (out / "tokenizer.json").write_text("moved before the kill")
    (out / "mine.txt").write_text("not the export's")
    with pytest.raises(InputError, match="exists already"):
        sweeps.export(finished, out)
    assert (out / "tokenizer.json").read_text() == "moved before the kill"

    (out / "mine.txt").unlink()
    (out / ".0123.partial").mkdir(exist_ok=True)
    sweeps.export(finished, out)
    sweeps.export(finished, tmp_path / "undisturbed")
    contents = [
        {file.name: file.read_bytes() for file in own.iterdir()} for own in (out, tmp_path / "undisturbed")
    ]
    assert contents[0] == contents[1]


def test_a_full_disk_is_no_mistake_of_the_users(finished, tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    commands = [
        lambda: sweeps.resume(finished),
        lambda: sweeps.report(finished),
        lambda: sweeps.export(finished, tmp_path / "export"),
    ]
    for command in commands:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            with pytest.raises(WorkFailed, match=r"A disk is full.*free some space"):
                command()
        command()


def test_the_driver_waits_for_a_reader_of_its_sqlite_ledger(project, monkeypatch, capsys):
    monkeypatch.setattr(database, "SQLITE_PATIENCE_SECONDS", 0.1, raising=False)
    monkeypatch.setattr(launch, "_PAUSE_SECONDS", 0.1)
    reader = sqlite3.connect(project.root / "ledger.db", check_same_thread=False)
    start_next, passes, waits = Supervisor.start_next, launch._wait_out, []

    def read_once_then_start(supervisor):
        if not waits:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM studies").fetchall()
        return start_next(supervisor)

    def end_reading_soon(*arguments):
        waits.append(threading.Timer(0.5, reader.close))
        waits[0].start()
        return passes(*arguments)

    monkeypatch.setattr(Supervisor, "start_next", read_once_then_start)
    monkeypatch.setattr(launch, "_wait_out", end_reading_soon)
    results = sweeps.run(project.write(RATES, search={"sampler": "grid"}, ledger="sqlite:///ledger.db"))
    assert list(results.trials.state) == ["complete"] * 2
    assert capsys.readouterr().err.count("is locked by another program. Waiting for it") == 1


@pytest.mark.parametrize("ending", ["os._exit(1)", "sys.exit(1)"])
def test_a_driver_that_dies_inside_a_library_names_its_log(project, ending):
    program = f"""
import os, sys, types
from shiftsweep.sweeps.cli.main import main

def die(*_):
    os.write(2, b"the last words of native code")
    {ending}

sys.modules["shiftsweep.sweeps.execution.driver"] = types.SimpleNamespace(open_driver=die)
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", program, "run", project.file], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert f"ended abruptly. The log is {project.folder / 'driver.log'}." in done.stderr
    assert "the last words of native code" in as_json("logs", project.folder)["log"]
