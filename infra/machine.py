"""A machine's CPUs, GPUs and memory, as far as a container or a Slurm job lets this process use them."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEGABYTE = 2**20


@dataclass(frozen=True)
class Machine:
    cpus: float
    gpus: float
    memory: float  # In bytes.
    id: str = ""  # Only a cluster's nodes have an id and an address.
    address: str = ""


def this_machine() -> Machine:
    import torch

    return Machine(usable_cpus(), torch.cuda.device_count(), usable_memory())


def usable_cpus() -> int:
    import joblib

    limits = [
        int(joblib.cpu_count())
    ]  # It knows the affinity and a container's quota, but no nested group's.
    for text in _group_limits("", "cpu.max"):
        quota, period = text.split()
        if quota != "max":
            limits.append(math.ceil(int(quota) / int(period)))
    if granted := _slurm("CPUS_ON_NODE"):
        limits.append(granted)
    return min(limits)


def usable_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for text in (*_group_limits("", "memory.max"), *_group_limits("memory", "memory.limit_in_bytes")):
        if text != "max":
            limits.append(int(text))
    if granted := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        limits.append(granted * _MEGABYTE)
    return min(limits)


def slurm_nodes() -> int:
    """Return how many nodes this Slurm job has, or 0 outside of one."""
    return _slurm("JOB_NUM_NODES")


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _group_limits(controller: str, file: str) -> Iterator[str]:
    """Yield a limit of this process's control group and of those above it. Version 2 has no controller."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                if os.access(limit := _GROUPS / controller / folder / file, os.R_OK):
                    yield limit.read_text().strip()
