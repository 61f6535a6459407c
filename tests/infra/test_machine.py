"""What a container, a Slurm job or a file system allows."""

import errno
import fcntl

import pytest

from shiftsweep.infra import machine
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.lock import driver_lock, is_held


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Gives a function that writes this process's control groups and their files."""
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)

    def write(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def test_the_tightest_limit_of_nested_control_groups_counts(groups):
    files = {"job/step/memory.max": "max", "job/memory.max": 2**29, "memory.max": 2**30}
    groups("0::/job/step", files | {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"})
    assert (machine.usable_cpus(), machine.usable_memory()) == (3, 2**29)


def test_a_container_of_version_1_sees_its_group_as_the_root(groups):
    groups("5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f", {"memory/memory.limit_in_bytes": 2**28})
    assert machine.usable_memory() == 2**28


@pytest.mark.parametrize("memory", [{"SLURM_MEM_PER_NODE": "512"}, {"SLURM_MEM_PER_CPU": "128"}])
def test_a_slurm_job_gets_what_it_was_granted(groups, monkeypatch, memory):
    for name, value in (memory | {"SLURM_CPUS_ON_NODE": "4"}).items():
        monkeypatch.setenv(name, value)
    assert (machine.usable_cpus(), machine.usable_memory()) == (4, 2**29)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_is_refused(tmp_path, monkeypatch, code):
    def unsupported(*_):
        raise OSError(code, "No locks")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    (lock := tmp_path / "driver.lock").touch()
    assert not is_held(lock)
    with pytest.raises(InputError, match="without file locks"):
        driver_lock(lock)
