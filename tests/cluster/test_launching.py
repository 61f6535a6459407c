"""The ways onto a cluster, and what is found out before a trial starts."""

import shutil
import time
from pathlib import Path

import pytest

from shiftsweep.trainables.testing.data import reviews
from tests.cluster.lab import DASHBOARD, WORKERS
from tests.support.commands import wait_until


@pytest.mark.short
def test_run_uses_both_workers_and_another_machine_sees_the_results(lab, undisturbed):
    assert [trial["state"] for trial in undisturbed["trials"]] == ["complete"] * 4
    assert set(lab.nodes_of(undisturbed)) == WORKERS
    seen = lab.results(lab.on_laptop("status", "s3://sweeps/all/undisturbed"))
    assert seen["trials"] == undisturbed["trials"]
    assert "holds no sweep" in lab.refusal(lab.on_laptop("status", "s3://sweeps/all/nothing"))


def test_a_submitted_sweep_is_watched_stopped_and_resumed_from_a_laptop(lab, undisturbed):
    def ask(*arguments, **variables):
        return lab.on_laptop(*arguments, "--address", DASHBOARD, **variables)

    name, head = lab.write("submitted", pause=0.5), lab.machine("head")
    assert "RAY_AUTH_TOKEN" in lab.refusal(ask("stop", "runs/submitted", RAY_AUTH_TOKEN="wrong"))
    head.run("mount", "-t", "tmpfs", "none", lab.project.root)
    try:
        job = lab.results(ask("submit", lab.project.file))
        folder = "runs/submitted"
        assert (job["job_state"], job["folder"]) == ("running", folder)
        assert "The password in `ledger` stays here" in job["notices"][0]
        assert lab.results(ask("status", folder))["state"] == "running"
        lab.wait_for_training(name, None)
        assert lab.results(ask("stop", folder))["job_state"] == "stopped"
        assert "Running 4 trials, 2 at a time" in lab.results(ask("logs", folder))["log"]
        assert lab.results(ask("status", folder))["state"] == "interrupted"
        lab.results(ask("resume", folder))
        while (log := lab.results(ask("logs", folder)))["job_state"] == "running":
            time.sleep(5)
        assert log["job_state"] == "succeeded", log["log"]
        results = lab.results(ask("status", folder))
    finally:
        head.run("umount", lab.project.root)
    lab.assert_as(results, undisturbed)
    assert set(lab.nodes_of(results)) == WORKERS


def test_a_plugin_task_and_metric_reach_workers_that_cannot_see_them(lab):
    root, examples = lab.project.root, Path(__file__).parents[2] / "examples"
    for name in ("rating_task.py", "kappa_metric.py"):
        shutil.copy(examples / name, root)
    rows = "".join(f"{text},{5 if label == 'positive' else 1}\n" for text, label in reviews("films", 120, 0))
    (root / "ratings.csv").write_text(f"text,rating\n{rows}")
    rating = {"task": "rating_task:Rating", "labels": None, "domains": {"films": {"data": "ratings.csv"}}}
    kappa = {"search": {"sampler": "grid", "objective": "kappa_metric:Kappa"}}
    for metric, keys in (("rmse", rating), ("kappa", kappa)):
        lab.write(metric, pause=None, params={"learning_rate": {"choice": [0.01, 1e-8]}}, **keys)
        results = lab.results(lab.run(metric))
        assert (results["state"], results["objectives"], results["best"]) == ("complete", [metric], 0)
        assert set(lab.nodes_of(results)) <= WORKERS
        flags = ["--against", "1", "--seeds", "2"]
        assert lab.results(lab.on_head("confirm", results["folder"], *flags))["metric"] == metric


def test_workers_get_a_teacher_and_share_its_stage_through_the_storage(lab, tiny):
    root = lab.project.root
    for name, kind in {"student": "bert", "teacher": "distilbert"}.items():
        shutil.copytree(tiny(kind, masked_lm=True), root / name)
    block = {
        "teachers": 1,
        "teacher_model": "teacher",
        "teacher_epochs": 6,
        "noise": {"choice": [0, 0.1, 0.2]},
    }
    params = {"method": "self_training", "self_training": block, "pretrain": {"epochs": 1}}
    keys = lab.project.keys_for("classification") | {"search": {"sampler": "grid", "select_on": "unlabelled"}}
    lab.write("adapted", pause=None, params=params, model="student", **keys)
    results = lab.results(lab.run("adapted"))
    assert [trial["adapted_to"] for trial in results["trials"]] == [["hotels"]] * 3
    assert results["trials"][results["best"]]["agreement"]
    assert len({trial["metrics"]["train/teacher_1/loss"] for trial in results["trials"]}) == 1
    assert set(lab.nodes_of(results)) <= WORKERS


def test_check_finds_a_storage_that_the_workers_do_not_share(lab):
    lab.write("unshared", storage=None, ledger=None)
    errors = lab.refusal(lab.on_head("check", lab.project.file))
    assert "out of reach for 10.77.0.11, 10.77.0.12" in errors
    lab.write("without-gpus", resources={"gpus": 1})
    assert "no GPU was found" in lab.refusal(lab.on_head("check", lab.project.file))


def test_a_slurm_job_waits_for_its_last_node_and_trials_share_its_gpu(lab, tmp_path):
    (other := tmp_path / "transformers-5.0.dist-info").mkdir()
    (other / "METADATA").write_text("Name: transformers\nVersion: 5.99.0\n")
    head = lab.machine("head")
    driver = lab.run(lab.write("growing", resources={"gpus": 0.5}), SLURM_JOB_NUM_NODES="4")
    time.sleep(15)  # The driver is connected by then.
    path = f"{tmp_path}:{head.variables.get('PYTHONPATH', '')}"
    lab.join("third", "--num-cpus=4", "--num-gpus=1", PYTHONPATH=path)
    try:
        wait_until(lambda: "1.0/1.0 GPU" in head.run("ray", "status"), driver)
        results = lab.results(driver)
        assert (results["state"], lab.nodes_of(results)) == ("complete", {"10.77.0.13": 4})
        assert any("torch cannot use its node's GPU" in notice for notice in results["notices"])
        preview = lab.results(lab.on_head("check", lab.project.file))
        assert preview["resources"] == {"cpus": 1, "gpus": 0.5, "parallel": 2}
        assert any("10.77.0.13 has transformers 5.99.0" in notice for notice in preview["notices"])
    finally:
        lab.machines["third"].run("ray", "stop")
        lab.machines["third"].pull_plug()


def test_a_hung_trial_fails_and_a_sweep_ends_on_time(lab):
    search = {"sampler": "grid", "trial_time_limit": "25 s", "time_limit": 45}
    name = lab.write(
        "limited", params={"slow": {"pause": {"choice": [1000, 0, 0.01, 999, 998]}}}, search=search
    )
    results = lab.results(lab.run(name))
    assert [trial["state"] for trial in results["trials"]][:3] == ["failed", "complete", "complete"]
    assert results["trials"][0]["reason"] == "It ran past `trial_time_limit`, 25 s."
    assert results["trials"][-1]["state"] == "waiting"
    assert results["state"] == "complete"
    assert any("has used up `search.time_limit`" in notice for notice in results["notices"])
