"""Limits, deaths and outages, as the driver meets them."""

from types import SimpleNamespace

import pytest

from shiftsweep import sweeps
from shiftsweep.infra.errors import InputError, WorkFailed
from shiftsweep.infra.machine import Machine
from shiftsweep.infra.ray_cluster import Cluster
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.execution.supervisor import Clocks, Supervisor
from shiftsweep.sweeps.planning.allocation import allocate, parallel_on
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.ledger import Ledger

RATES = {"learning_rate": {"choice": [0.01, 0.003, 0.001]}, "epochs": 0.2}


@pytest.mark.parametrize(
    ("written", "seconds"), [(90, 90), ("90", 90), ("45 min", 2700), ("1H 30m", 5400), ("0.5 days", 43200)]
)
def test_a_time_is_read_as_people_write_it(project, written, seconds):
    assert project.plan(search={"time_limit": written}).spec.search.time_limit == seconds


@pytest.mark.parametrize("written", ["1:30", "soon", "5 months", True, 0])
def test_an_unclear_time_is_refused(project, written):
    with pytest.raises(InputError, match=r"search\.time_limit is"):
        project.plan(search={"time_limit": written})


def test_a_sweep_out_of_time_is_complete_until_its_limit_is_raised(project, without_ray, monkeypatch):
    def take_a_minute(supervisor, number, result):
        now[0] += 60 * result.finished
        return on_report(supervisor, number, result)

    now, on_report = [1.0], Supervisor.on_report
    monkeypatch.setattr(Supervisor, "on_report", take_a_minute)
    monkeypatch.setattr(f"{Supervisor.__module__}.time", SimpleNamespace(monotonic=lambda: now[0]))
    file = project.write(RATES, search={"sampler": "grid", "time_limit": 100})
    for results in (sweeps.run(file), sweeps.resume(project.folder)):
        assert (results.state, len(results.trials)) == ("complete", 2)
        assert any("time_limit" in notice for notice in results.notices)
    results = sweeps.run(file, overrides={"search.time_limit": "1h"})
    assert list(results.trials.state) == ["complete"] * 3
    assert not any("time_limit" in notice for notice in results.notices)


def test_a_lost_node_excuses_a_workers_death(project, tmp_path):
    plan = project.plan()
    Ledger.create(tmp_path / "ledger", "id", plan.directions)
    ledger = Ledger.open(tmp_path / "ledger", "id", writing=True)
    queue, storage = Searcher(ledger, plan.space, plan.spec.search, 0), Storage(str(tmp_path))
    supervisor = Supervisor(queue, ledger, storage, 1, Clocks(ledger, None, None), {}, lambda _: None)
    outcomes = []
    for is_lost in (1, 1, 1, 1, 0, 0, 0):
        number = supervisor.start_next().number
        supervisor.on_worker_death(number)
        supervisor.lost_nodes += is_lost  # which Ray says only later
        outcomes.append(ledger.records[number].outcome)
    assert outcomes == [None] * 6 + ["failed"]


@pytest.mark.parametrize(
    ("resources", "nodes", "may_grow", "expected"),
    [
        ({}, 3, False, 3),
        ({}, 3, True, 4),
        ({}, 0, False, 1),
        ({"parallel": 8}, 1, True, 8),
        ({"parallel": 8}, 1, False, 1),
    ],
)
def test_as_many_trials_run_as_the_nodes_hold_and_an_autoscaler_sees_more(
    project, resources, nodes, may_grow, expected
):
    plan, node = project.plan(resources=resources), Machine(8, 1, 64e9, "id")
    assert parallel_on(Cluster([node] * nodes, 0, may_grow), plan, allocate(None, plan, [node])) == expected


def test_an_autoscaled_node_gets_no_more_trials_than_its_memory_holds(project):
    plan, node = project.plan(), Machine(16, 0, 9e9, "id")
    assert parallel_on(Cluster([node], 0, may_grow=True), plan, allocate(None, plan, [node])) == 4


def test_a_full_disk_fails_no_trial(project, without_ray, monkeypatch):
    def full(_path):
        raise OSError(28, "No space left on device")

    file = project.write(RATES, search={"sampler": "grid"})
    with monkeypatch.context() as patch:
        patch.setattr("shiftsweep.infra.storage.flush_to_disk", full)
        with pytest.raises(WorkFailed, match=r"No space left on device.*Nothing is lost"):
            sweeps.run(file)
    assert list(sweeps.status(project.folder).trials.state) == ["waiting"]
    assert list(sweeps.run(file).trials.state) == ["complete"] * 3
