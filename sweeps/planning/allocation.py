"""What each trial gets, and how many run at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shiftsweep.infra.ray_cluster import Cluster, Machine
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.planning.plan import Plan

# A rough figure for a worker on a CPU: libraries and activations, then weights, gradients, the
# optimiser's two moments and room to load and save them.
_WORKER_BYTES = 2e9
_COPIES_OF_WEIGHTS = 6
_MOST_THREADS = 8  # a step's matrices are too small to share among more


@dataclass(frozen=True)
class Allocation:
    cpus: float
    gpus: float
    parallel: int
    shared_cores: int = 0  # that the trials may divide among themselves

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    def for_at_most(self, trials: int) -> "Allocation":
        """Trials side by side use cores better than threads do, so threads only take what is left."""
        parallel = min(self.parallel, trials)
        cpus = min(self.shared_cores // parallel, _MOST_THREADS) or self.cpus
        return replace(self, parallel=parallel, cpus=cpus)

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.parallel} at a time, each on {self.cpus:g} CPU{'s' * (self.cpus > 1)}{gpus}"


def allocate(
    document: Document, plan: Plan, machines: Sequence[Machine], may_grow: bool = False
) -> Allocation:
    """Where an autoscaler or a batch queue may supply machines, it is no mistake that none suits yet."""
    asked = plan.spec.resources
    cpus, most_gpus = asked.cpus or 1, max(machine.gpus for machine in machines)
    gpus = min(most_gpus, 1) if asked.gpus is None else asked.gpus
    if gpus and not (most_gpus or may_grow):
        problem = f"is {gpus:g}, but no GPU was found. Use `auto`, or --address for a cluster that has one."
        raise document.error(("resources", "gpus"), problem)
    if gpus > 1:
        problem = f"is {gpus:g}, but a trial uses at most one. Use 1; trials then run side by side."
        raise document.error(("resources", "gpus"), problem)
    if not (slots := _places(plan, cpus, gpus, machines)) and not may_grow:
        most = max((machine.cpus for machine in machines if machine.gpus >= gpus), default=0)
        problem = f"is {cpus:g}, but no machine that could run a trial has more than {most:g}. Lower it."
        raise document.error(("resources", "cpus"), problem)
    is_free = not (asked.cpus or asked.parallel or gpus or machines[0].id)
    parallel = min(asked.parallel or slots, slots) or 1
    return Allocation(cpus, gpus, parallel, shared_cores=int(machines[0].cpus) if is_free else 0)


def parallel_on(cluster: Cluster, plan: Plan, allocation: Allocation) -> int:
    """It follows the nodes. Trials beyond their places wait in Ray, where an autoscaler sees them."""
    places, asked = (
        _places(plan, allocation.cpus, allocation.gpus, cluster.machines),
        plan.spec.resources.parallel,
    )
    if cluster.may_grow:
        return asked or places + 1
    return max(1, min(asked or places, places))


def _places(plan: Plan, cpus: float, gpus: float, machines: Sequence[Machine]) -> int:
    slots = [_slots(machine, cpus, gpus) for machine in machines]
    if plan.spec.resources.parallel or gpus:
        return sum(slots)
    need = _WORKER_BYTES + _COPIES_OF_WEIGHTS * max(model.weight_bytes for model in plan.models.values())
    return sum(min(n, max(1, int(each.memory // need))) for n, each in zip(slots, machines, strict=True))


def _slots(machine: Machine, cpus: float, gpus: float) -> int:
    by_cpu = _times(cpus, machine.cpus)
    # A trial's fraction comes from one GPU.
    return min(by_cpu, int(machine.gpus) * _times(gpus, 1)) if gpus else by_cpu


def _times(part: float, whole: float) -> int:
    return math.floor(round(whole / part, 6))
