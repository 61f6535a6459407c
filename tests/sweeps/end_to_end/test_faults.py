"""Trials that break under the real Ray fail alone."""

import pytest

from tests.support.commands import as_json, mlflow_runs, shiftsweep

pytestmark = pytest.mark.kills


def test_each_fault_ends_its_own_trial_and_can_be_retried(project):
    faults = ["none", "raise", "diverge", "memory", "die_once"]
    params = {"method": "plugins:Faulty", "faulty": {"fault": {"choice": faults}, "at": 20}}
    project.write(params, search={"sampler": "grid"})
    results = as_json("run", project.file)

    trials = {trial["params"]["faulty.fault"]: trial for trial in results["trials"]}
    assert [trials[fault]["state"] for fault in faults] == [
        "complete",
        "failed",
        "failed",
        "failed",
        "complete",
    ]
    assert trials["raise"]["reason"] == "ValueError: the method broke"
    assert trials["diverge"]["reason"].startswith("Diverged")
    assert trials["memory"]["reason"].startswith("Out of memory")
    assert trials["die_once"]["metrics"] == trials["none"]["metrics"]
    assert results["best"] == trials["none"]["number"]
    assert "objective" not in trials["raise"]["metrics"]
    _, _, runs = mlflow_runs(results)
    assert [run.info.status for run in runs] == ["FINISHED", "FAILED", "FAILED", "FAILED", "FINISHED"]
    assert runs[1].data.tags["reason"] == "ValueError: the method broke"
    assert "Trial 1 failed: ValueError: the method broke" in shiftsweep("status", project.folder).stdout

    (project.root / "cured").touch()
    retried = as_json("resume", project.folder, "--retry-failed")
    assert [trial["metrics"] for trial in retried["trials"]] == [trials["none"]["metrics"]] * 5
    _, _, runs = mlflow_runs(retried)
    assert [(run.info.status, run.data.tags.get("reason")) for run in runs] == [("FINISHED", None)] * 5
