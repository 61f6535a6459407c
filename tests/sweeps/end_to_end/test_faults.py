"""Trials that break under the real Ray fail alone."""

import re
from pathlib import Path

import pytest

from tests.support.commands import as_json, mlflow_runs, shiftsweep

pytestmark = [pytest.mark.slow, pytest.mark.long]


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
    reason = trials["raise"]["reason"]
    line = int(re.fullmatch(r"ValueError: the method broke \(plugins\.py, line (\d+)\)", reason)[1])
    source = (project.root / "plugins.py").read_text().splitlines()[line - 1].strip()
    assert source == 'raise ValueError("the method broke")'
    assert source in (project.folder / "trials/1/traceback.txt").read_text()
    assert source in shiftsweep("logs", project.folder).stdout.partition("Trial 1 failed")[2]
    assert trials["diverge"]["reason"].startswith("Diverged")
    assert trials["memory"]["reason"].startswith("Out of memory. Try a smaller batch_size or max_length")
    assert trials["die_once"]["metrics"] == trials["none"]["metrics"]
    assert results["best"] == trials["none"]["number"]
    assert "objective" not in trials["raise"]["metrics"]
    client, _, runs = mlflow_runs(results)
    assert [run.info.status for run in runs] == ["FINISHED", "FAILED", "FAILED", "FAILED", "FINISHED"]
    assert runs[1].data.tags["reason"] == reason
    assert source in Path(client.download_artifacts(runs[1].info.run_id, "traceback.txt")).read_text()
    status = shiftsweep("status", project.folder).stdout
    assert f"Trial 1 failed: {reason}" in status
    assert trials["memory"]["reason"] in status

    (project.root / "cured").touch()
    retried = as_json("resume", project.folder, "--retry-failed")
    assert [trial["metrics"] for trial in retried["trials"]] == [trials["none"]["metrics"]] * 5
    assert not list(project.folder.glob("trials/*/traceback.txt"))
    _, _, runs = mlflow_runs(retried)
    assert [(run.info.status, run.data.tags.get("reason")) for run in runs] == [("FINISHED", None)] * 5
