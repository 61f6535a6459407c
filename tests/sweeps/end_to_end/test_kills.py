"""The real driver, killed in every way at every stage, ends as one that was left alone."""

import os
import shutil
import signal
import stat
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from tests.support.commands import as_json, mlflow_runs, shiftsweep, start, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.long]

STEPS = 24  # of a trial
GRID = {
    "method": "plugins:Held",
    "learning_rate": {"choice": [0.01, 0.003]},
    "optimizer": {"choice": ["adamw", "sgd"]},
    "mixture": {"films": 0.7},
}


@pytest.fixture
def offspring():
    """The processes of killed drivers, which are left to disturb later launches and ended at the end."""
    processes = []
    yield processes
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def children(driver):
    return psutil.Process(driver.pid).children(recursive=True)


def is_starting_ray(driver):
    with suppress(psutil.NoSuchProcess):
        return any(child.name() == "gcs_server" for child in children(driver))


def assert_rays_folder_has_a_private_parent(driver):
    raylet = next(child for child in children(driver) if child.name() == "raylet")
    option = next(word for word in raylet.cmdline() if word.startswith("--temp_dir="))
    assert stat.S_IMODE(Path(option.partition("=")[2]).parent.stat().st_mode) == 0o700


def stop(driver, how, offspring):
    offspring += (own := children(driver))
    if how == signal.SIGINT:
        os.killpg(driver.pid, how)  # as Ctrl-C does
    else:
        driver.send_signal(how)
    if how == signal.SIGKILL:
        assert driver.wait() == -how
        return
    _, errors = driver.communicate(timeout=120)
    assert driver.returncode == 128 + how, errors
    assert "To resume: shiftsweep " in errors
    assert "Traceback" not in errors
    _, alive = psutil.wait_procs(own, timeout=5)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def steps_saved(folder, trials):
    def newest(number):
        files = folder.glob(f"trials/{number}/checkpoints/fit-*")
        return max((int(file.stem.rpartition("-")[2]) for file in files), default=0)

    return sum(STEPS if trial["state"] == "complete" else newest(trial["number"]) for trial in trials)


def test_killed_nine_times_and_moved_a_grid_equals_an_undisturbed_one(project, tmp_path, offspring):
    project.write(
        GRID, search={"sampler": "grid"}, resources={"checkpoint_seconds": 0, "parallel": 2}, keep=2
    )
    for how, has_come in (
        (signal.SIGINT, lambda driver: (project.folder / "driver.log").exists()),
        (signal.SIGKILL, lambda driver: (project.folder / "data").exists()),
        (signal.SIGTERM, is_starting_ray),
    ):
        driver = start("run", project.file)
        wait_until(lambda: has_come(driver), driver)  # noqa: B023
        stop(driver, how, offspring)

    saved = [0]
    for phase in ("training", "checkpoint"):
        for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
            sign = tmp_path / f"{phase}-{how}"
            driver = start("run", project.file, HOLD_IN=phase, HOLD_SIGN=str(sign))
            wait_until(sign.exists, driver)
            if (phase, how) == ("training", signal.SIGKILL):
                assert as_json("status", project.folder)["state"] == "running"
                assert "another driver" in shiftsweep("resume", project.folder, expect=2).stderr
                assert_rays_folder_has_a_private_parent(driver)
            stop(driver, how, offspring)
            sign.unlink()
            status = as_json("status", project.folder)
            assert status["state"] == "interrupted"
            assert {trial["state"] for trial in status["trials"]} <= {"waiting", "complete"}
            saved.append(steps_saved(project.folder, status["trials"]))
            assert saved[-1] > saved[-2], "a launch did not build on the one before"
    assert {run.info.status for run in mlflow_runs(status)[2]} <= {"KILLED", "FINISHED"}

    undisturbed = as_json(
        "run", project.file, "--dir", tmp_path / "calm", "--set", "resources.checkpoint_seconds=99"
    )
    moved = shutil.move(project.folder, tmp_path / "moved here")
    for domain in ("films", "food", "hotels"):
        shutil.rmtree(project.root / domain)
    resumed = as_json("resume", moved)

    def outcome(results):
        return results["best"], [
            (trial["state"], trial["params"], trial["metrics"]) for trial in results["trials"]
        ]

    assert resumed["state"] == "complete"
    assert outcome(resumed) == outcome(undisturbed)
    assert len(list(moved.glob("trials/*/model"))) == 2
    assert not list(moved.glob("trials/*/checkpoints"))

    client, parent, runs = mlflow_runs(resumed)
    calm_client, _, calm_runs = mlflow_runs(undisturbed)
    assert [run.info.run_id for run in runs] == [trial["run_id"] for trial in resumed["trials"]]
    assert [run.info.status for run in (parent, *runs)] == ["FINISHED"] * 5
    for run, calm_run in zip(runs, calm_runs, strict=True):
        curve = client.get_metric_history(run.info.run_id, "train/loss")
        calm_curve = calm_client.get_metric_history(calm_run.info.run_id, "train/loss")
        assert sorted((p.step, p.value) for p in curve) == sorted((p.step, p.value) for p in calm_curve)
        predictions = client.download_artifacts(
            run.info.run_id, "predictions/test/hotels.parquet", str(tmp_path)
        )
        assert len(pq.read_table(predictions)) == 20
