"""The in-process executor treats trials as Ray does, and Ray's trials wait for no other trial's data."""

import os
import re
import signal
import threading

import pytest

from shiftsweep import sweeps
from shiftsweep.infra.errors import InputError, WorkFailed
from shiftsweep.infra.interrupts import Interrupted
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.plan import Plan
from tests.support.commands import shiftsweep

pytestmark = pytest.mark.usefixtures("without_ray")


def write_faulty(project, faults, **search):
    params = {"method": "plugins:Faulty", "faulty": {"fault": {"choice": faults}, "at": 3}, "epochs": 0.5}
    return project.write(params, search={"sampler": "grid", **search}, resources={"checkpoint_seconds": 0})


def trials_of(results):
    return results.to_dict()["trials"]


def test_each_fault_ends_its_own_trial_and_can_be_retried(project):
    file = write_faulty(project, ["none", "raise", "memory", "exit", "hang"], trial_time_limit=5)
    healthy, raised, memory, exited, hung = trials_of(sweeps.run(file))
    assert re.fullmatch(r"ValueError: the method broke \(plugins\.py, line \d+\)", raised["reason"])
    assert 'raise ValueError("the method broke")' in (project.folder / "trials/1/traceback.txt").read_text()
    assert memory["reason"].startswith("Out of memory. Try a smaller batch_size")
    assert exited["reason"].startswith("Its worker died each time")
    assert hung["reason"].startswith("It ran past `trial_time_limit`")

    (project.root / "cured").touch()
    retried = trials_of(sweeps.resume(project.folder, retry_failed=True))
    assert [trial["metrics"] for trial in retried] == [healthy["metrics"]] * 5


def test_the_sweeps_time_limit_stops_a_trial_without_failing_it(project):
    with pytest.raises(WorkFailed, match=r"No trial completed.*time_limit"):
        sweeps.run(write_faulty(project, ["hang", "none"], time_limit=1))
    assert list(sweeps.status(project.folder).trials.state) == ["waiting"]


def test_ctrl_c_leaves_a_sweep_that_resumes(project):
    with pytest.raises(Interrupted) as interruption:
        sweeps.run(write_faulty(project, ["none", "interrupt"]))
    assert (interruption.value.signal_number, interruption.value.folder) == (signal.SIGINT, project.folder)
    assert list(sweeps.status(project.folder).trials.state) == ["complete", "waiting"]
    (project.root / "cured").touch()
    undisturbed, resumed = trials_of(sweeps.resume(project.folder))
    assert resumed["metrics"] == undisturbed["metrics"]


def test_a_breakpoint_reaches_the_terminal_and_quitting_fails_no_trial(project):
    file = write_faulty(project, ["debug", "none"])
    variables = os.environ | {"SHIFTSWEEP_EXECUTOR": "ray"}
    keys = "p 'step', step.number\nquit\n"
    done = shiftsweep("run", file, "--executor", "in-process", input=keys, env=variables, expect=130)
    assert "(Pdb) ('step', 3)" in done.stderr
    assert re.search("To resume: shiftsweep resume .* --executor in-process", done.stderr)
    assert list(sweeps.status(project.folder).trials.state) == ["waiting"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"executor": "dask"}, "--executor is 'dask', which is no executor"),
        ({"executor": "in_process", "address": "127.0.0.1:1"}, "uses no cluster"),
    ],
)
def test_an_executor_that_cannot_run_is_refused(project, arguments, message):
    with pytest.raises(InputError, match=message):
        sweeps.run(project.file, **arguments)
    assert not project.folder.exists()


def test_ray_resumes_prepares_data_beside_its_trials_and_frees_it(project, monkeypatch):
    import ray

    first_has_ended, stored, still_stored = threading.Event(), [], []
    augmented, on_report, put = Plan.augmented, Supervisor.on_report, ray.put

    def augment_slowly(plan, params):
        if params["max_length"] == 17:
            assert first_has_ended.wait(120), "the first trial waited for the second one's data"
        return augmented(plan, params)

    def note_what_is_stored(value):
        reference = put(value)
        stored.append(reference.binary())
        return reference

    def note_ends(supervisor, number, result):
        if result.finished:
            first_has_ended.set()
            exists = ray._private.worker.global_worker.core_worker.object_exists
            still_stored[:] = [exists(ray.ObjectRef(identity)) for identity in stored]
        return on_report(supervisor, number, result)

    def interrupt(supervisor, number, result):
        if result.progress > 0.4:
            raise KeyboardInterrupt
        return on_report(supervisor, number, result)

    params = {"max_length": {"choice": [16, 17, 18]}, "augment": {"kind": "swap", "ratio": 0.5}}
    resources = {"parallel": 2, "checkpoint_seconds": 0}
    file = project.write(params, search={"sampler": "grid", "pruner": "median"}, resources=resources)
    with monkeypatch.context() as patch:
        patch.setattr(Supervisor, "on_report", interrupt)
        with pytest.raises(KeyboardInterrupt):
            sweeps.run(file)
    assert list(project.folder.glob("trials/0/checkpoints/*"))
    with monkeypatch.context() as patch:
        patch.setattr(Plan, "augmented", augment_slowly)
        patch.setattr(Supervisor, "on_report", note_ends)
        patch.setattr(ray, "put", note_what_is_stored)
        on_ray = trials_of(sweeps.resume(project.folder, executor="ray"))
    assert any(still_stored)
    first_tokens, _first_config, first_augmented = still_stored[:3]
    assert (first_tokens, first_augmented) == (False, False)
    in_process = trials_of(sweeps.run(file, dir=project.root / "here"))
    assert [trial["state"] for trial in on_ray] == ["complete"] * 3
    assert [trial["metrics"] for trial in on_ray] == [trial["metrics"] for trial in in_process]


def test_ray_client_is_refused_with_a_pointer_to_submit(project):
    with pytest.raises(InputError, match=r"Ray Client .* `shiftsweep submit"):
        sweeps.run(project.file, address="ray://127.0.0.1:10001")
