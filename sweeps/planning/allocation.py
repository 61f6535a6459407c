"""The CPUs and GPUs of each trial, and how many trials run at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.gpu import probe_gpu
from shiftsweep.infra.machine import Machine
from shiftsweep.infra.ray_cluster import Cluster
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.planning.plan import Plan

# A worker on a CPU needs about this much for libraries and activations. The copies of the weights are for
# the gradients, the optimiser's two moments, and loading and saving.
_WORKER_BYTES = 2e9
_COPIES_OF_WEIGHTS = 6
_MOST_THREADS = 8  # A step's matrices are too small to share among more.


@dataclass(frozen=True)
class Allocation:
    cpus: float
    gpus: float
    parallel: int
    shared_cores: int = 0  # The trials may divide these among themselves.

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    def for_at_most(self, trials: int) -> "Allocation":
        """Return the allocation for so many trials. Threads get only the cores that no trial could use."""
        parallel = min(self.parallel, trials)
        cpus = min(self.shared_cores // parallel, _MOST_THREADS) or self.cpus
        return replace(self, parallel=parallel, cpus=cpus)

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.parallel} at a time, each on {self.cpus:g} CPU{'s' if self.cpus > 1 else ''}{gpus}"


def allocate(
    document: Document, plan: Plan, machines: Sequence[Machine], may_grow: bool = False
) -> Allocation:
    """Return the allocation. With `may_grow`, an autoscaler or a batch queue may yet supply a machine."""
    asked = plan.spec.resources
    cpus, most_gpus = asked.cpus or 1, max(machine.gpus for machine in machines)
    gpus = min(most_gpus, 1) if asked.gpus is None else asked.gpus
    if gpus and not (most_gpus or may_grow):
        problem = f"is {gpus:g}, but no GPU was found. Use `auto`, or --address for a cluster that has one."
        raise document.error(("resources", "gpus"), problem)
    if gpus > 1:
        problem = f"is {gpus:g}, but a trial uses at most one. Use 1; trials then run side by side."
        raise document.error(("resources", "gpus"), problem)
    if not (slots := _total_slots(plan, cpus, gpus, machines)) and not may_grow:
        most = max((machine.cpus for machine in machines if machine.gpus >= gpus), default=0)
        problem = f"is {cpus:g}, but no machine that could run a trial has more than {most:g}. Lower it."
        raise document.error(("resources", "cpus"), problem)
    may_get_gpu = may_grow and asked.gpus is None
    check_device(document, plan, gpus or may_get_gpu, is_local=bool(most_gpus) and not machines[0].id)
    is_free = not (asked.cpus or asked.parallel or gpus or machines[0].id)
    parallel = min(asked.parallel or slots, slots) or 1
    return Allocation(cpus, gpus, parallel, shared_cores=int(machines[0].cpus) if is_free else 0)


def check_device(document: Document, plan: Plan, gpus: float, is_local: bool) -> None:
    """Refuse a precision that the trials' device lacks, and a GPU of this machine that torch cannot use."""
    precisions, keys = plan.space.candidates("precision"), ("params", "precision")
    if not gpus and "fp16" in precisions:
        raise document.error(keys, "is fp16, which needs a GPU, but trials run on CPUs. Use `auto`.")
    if not (gpus and is_local):
        return
    fault, has_bf16 = probe_gpu()
    if fault:
        raise InputError(
            f"This machine has a GPU, but torch cannot use it ({fault}). Install a build of torch for its "
            "driver and card, or set `resources: {gpus: 0}` to train on CPUs."
        )
    if "bf16" in precisions and not has_bf16:
        raise document.error(keys, "is bf16, which this GPU does not have. Use fp16 or `auto`.")


def parallel_on(cluster: Cluster, plan: Plan, allocation: Allocation) -> int:
    """Return how many trials to start now. Those that do not fit wait in Ray, for an autoscaler to see."""
    slots = _total_slots(plan, allocation.cpus, allocation.gpus, cluster.machines)
    asked = plan.spec.resources.parallel
    if cluster.may_grow:
        # Ray does not count a trial's memory, so it would start one more wherever a CPU is free.
        would_wait = slots == sum(_slots(node, allocation.cpus, allocation.gpus) for node in cluster.machines)
        return asked or (slots + 1 if would_wait else slots)
    return max(1, min(asked or slots, slots))


def _total_slots(plan: Plan, cpus: float, gpus: float, machines: Sequence[Machine]) -> int:
    slots = [_slots(machine, cpus, gpus) for machine in machines]
    if plan.spec.resources.parallel or gpus:
        return sum(slots)
    need = _WORKER_BYTES + _COPIES_OF_WEIGHTS * max(model.weight_bytes for model in plan.models.values())
    return sum(
        min(count, max(1, int(machine.memory // need)))
        for count, machine in zip(slots, machines, strict=True)
    )


def _slots(machine: Machine, cpus: float, gpus: float) -> int:
    by_cpu = _times(cpus, machine.cpus)
    # A trial's fraction comes from one GPU.
    return min(by_cpu, int(machine.gpus) * _times(gpus, 1)) if gpus else by_cpu


def _times(part: float, whole: float) -> int:
    return math.floor(round(whole / part, 6))
