"""`debug`, and `status --trial`."""

import json
import re
import shutil
import sys

import pytest
from typer.testing import CliRunner

import shiftsweep
from shiftsweep import InputError, debug
from shiftsweep.infra.lock import driver_lock
from shiftsweep.sweeps.cli.commands import app
from tests.support import commands
from tests.support.project import Project

COMPLETE, PRUNED, RAISES, DIVERGES = range(4)


@pytest.fixture(scope="module")
def swept(tmp_path_factory, tiny):
    """A project whose sweep has a trial with each ending."""
    from shiftsweep.sweeps.search.searcher import Searcher

    project = Project(tmp_path_factory.mktemp("debugging"), tiny("bert"))
    faults = ["none", "none", "raise", "diverge"]
    params = {
        "method": "plugins:Faulty",
        "faulty": {"fault": {"choice": [*faults[1:], "debug"]}},
        "learning_rate": {"log_uniform": [0.003, 0.01]},
    }
    project.write(params, search={"trials": 4, "first": [{"faulty": {"fault": fault}} for fault in faults]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Searcher, "should_prune", lambda _, number, rung, __: (number, rung) == (PRUNED, 50))
        shiftsweep.run(project.file, executor="in_process", quiet=True)
    return project


def content_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("number", "state"), [(COMPLETE, "complete"), (PRUNED, "pruned"), (DIVERGES, "failed")]
)
def test_a_trial_gets_its_metrics_again_and_the_sweep_stays_as_it_is(swept, number, state):
    before = content_of(swept.folder)
    with driver_lock(swept.folder / "driver.lock"):  # This is what a running sweep holds.
        again = debug(swept.folder, trial=number)
    assert content_of(swept.folder) == before
    stored = shiftsweep.status(swept.folder, trial=number)
    assert again["state"] == stored["state"] == state
    assert (again["params"], again["metrics"]) == (stored["params"], stored["metrics"])


def test_a_file_gives_the_first_trial_of_its_sweep(swept):
    before = content_of(swept.root)
    printed = json.loads(invoke("debug", swept.file, "--set", "name=other", "--json").stdout)
    assert content_of(swept.root) == before
    assert printed["metrics"] == shiftsweep.status(swept.folder, trial=0)["metrics"]


def test_an_exception_shows_its_own_traceback(swept):
    with pytest.raises(ValueError, match="the method broke") as raised:
        debug(swept.folder)
    assert raised.traceback[-1].name == "loss"
    done = invoke("debug", swept.folder, "--trial", RAISES)
    assert done.exit_code == 1
    assert re.search(r'plugins.py", line \d+, in loss\n +raise ValueError', done.stderr)
    assert invoke("debug", swept.folder, "--trial", DIVERGES).exit_code == 1


def test_a_breakpoint_has_the_input_and_output_of_the_command(swept):
    first = "search.first={faulty: {fault: debug}}"
    done = commands.shiftsweep("debug", swept.file, "--set", first, input="p step.number + 41\ncontinue\n")
    assert "(Pdb) 42" in done.stdout
    assert "Trial 0 complete" in done.stdout
    assert not done.stderr


def test_an_edited_task_can_be_debugged_and_leaves_no_bytecode(project, without_ray, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    source = project.root / "own_task.py"
    source.write_text(
        "from shiftsweep.sweeps.tasks.classification.spec import ClassificationSpec\n"
        "class Own(ClassificationSpec): ...\n"
    )
    results = shiftsweep.run(project.write(task="own_task:Own"), quiet=True)
    folder = project.folder.rename(project.root / "moved")
    before = content_of(folder)
    source.write_text(source.read_text() + "# Here a breakpoint would go.\n")
    again = debug(folder)
    assert again["metrics"] == results.to_dict()["trials"][0]["metrics"]
    assert "Since the last launch, code" in again["notices"][0]
    source.unlink()
    shutil.rmtree(project.root / "films")
    del sys.modules["own_task"]
    assert debug(folder)["metrics"] == again["metrics"]
    assert content_of(folder) == before


def test_status_shows_one_trial_in_full(swept):
    entry = shiftsweep.status(swept.folder).to_dict()["trials"][COMPLETE]
    trial = json.loads(invoke("status", swept.folder, "--trial", COMPLETE, "--json").stdout)
    assert {key: trial[key] for key in entry} == entry
    assert trial["traceback"] is None
    assert str(swept.folder / "trials/0/predictions/test/hotels.parquet") in trial["files"]
    text = invoke("status", swept.folder, "--trial", COMPLETE).stdout
    for name, value in trial["metrics"].items():
        assert re.search(rf"{re.escape(name.rpartition('/')[2])} .*{str(round(value, 4))[:4]}", text), name
    assert re.search(rf"learning_rate +{trial['params']['learning_rate']}\n", text)
    assert re.search(r"\n24 +100% ", text)
    assert "usage.training_seconds" in text

    failed = invoke("status", swept.folder, "--trial", RAISES).stdout
    assert failed.startswith("Trial 2 failed: ValueError: the method broke (plugins.py")
    assert 'raise ValueError("the method broke")' in failed


def test_wrong_input_is_refused(swept):
    for call, message in [
        (lambda: shiftsweep.status(swept.folder, trial=-1), "has the trials 0 to 3"),
        (lambda: debug(swept.folder, trial=4), "--trial is 4, but"),
        (lambda: debug(swept.folder, overrides={"keep": 1}), "--set is for a sweep file"),
        (lambda: debug(swept.file, trial=1), "needs the folder of a sweep"),
        (lambda: debug(swept.root), "holds no sweep"),
        (lambda: invoke("debug", swept.file, "--set", "params.epochs=-1"), "params.epochs is -1"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
