"""The executor that runs trials side by side on Ray Tune, on this machine or on a cluster."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import replace

from rich.console import Console

from shiftsweep.infra import ray_cluster
from shiftsweep.infra.errors import InputError, Outage, listed
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.sweeps.execution.executor import Executor
from shiftsweep.sweeps.execution.ray_connection import RayConnection
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import Allocation, allocate, parallel_on
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.paths import storage_at

_MOST_NODES = 5
_SECONDS_BETWEEN_POLLS = 2.0


class RayExecutor(Executor):
    """Ray is imported only once it is needed, since a resumed sweep may have no trial left."""

    def __init__(
        self,
        request: LaunchRequest,
        plan: Plan,
        console: Console,
        interrupts: Interrupts,
        connection: RayConnection,
    ) -> None:
        self._request, self._console, self._interrupts = request, console, interrupts
        self._connection = connection
        self._nodes: Nodes | None = None  # Only a cluster has nodes.
        self._local_gpus = 0
        if connection.is_private:
            machine = ray_cluster.this_machine()
            self._allocation = allocate(request.document, plan, [machine])
            self._local_gpus = int(machine.gpus) if self._allocation.gpus else 0
        else:
            connection.start()
            self._nodes = Nodes(request, plan)
            self._allocation, self.notices = self._nodes.allocation, self._nodes.notices

    def allocate(self, trials: int) -> Allocation:
        return self._allocation.for_at_most(trials)

    def start(self, trials: int) -> None:
        self._connection.start(self.allocate(trials).parallel, self._local_gpus)

    def run(
        self, supervisor: Supervisor, plan: Plan, allocation: Allocation, on_tick: Callable[[], None]
    ) -> None:
        from shiftsweep.sweeps.execution.shipping import Shipper
        from shiftsweep.sweeps.execution.tuning import run_tune, using_idle_workers

        def tick() -> None:
            on_tick()
            if self._nodes:
                for notice in self._nodes.follow(supervisor):
                    self._console.print(f"Note: {notice}")

        shipper = Shipper(plan, supervisor.storage, self._request.module_roots, bool(self._nodes))
        workers = using_idle_workers() if self._connection.is_private else nullcontext()
        with self._interrupts.deferred(), closing(shipper), workers:
            run_tune(supervisor, shipper, allocation, self._connection.scratch, self._interrupts, tick)

    def close(self) -> None:
        self._connection.close()


class Nodes:
    """The nodes of the connected cluster. Each is checked once: at the start, or when it joins."""

    def __init__(self, request: LaunchRequest, plan: Plan) -> None:
        cluster = ray_cluster.joined_cluster()
        self._document, self._plan, self._last_poll = request.document, plan, -math.inf
        self._storage = storage_at(request.spec.storage, request.base, "", request.folder)
        self._checked: set[str] = set()
        allocation = allocate(request.document, plan, cluster.machines, cluster.may_grow)
        self.allocation = replace(allocation, parallel=parallel_on(cluster, plan, allocation))
        self.notices = self._check_new_nodes(cluster)
        if not self._checked:
            self.notices.append("No node can run a trial yet, so the sweep waits for one to join.")
        elif cluster.may_grow and not self.allocation.gpus:
            advice = "To have an autoscaler start GPU nodes, set `resources.gpus`."
            self.notices.append(f"Trials run on CPUs. {advice}")

    def follow(self, supervisor: Supervisor) -> list[str]:
        """Tell the supervisor how the cluster has changed, and return notices about new nodes."""
        if time.monotonic() - self._last_poll < _SECONDS_BETWEEN_POLLS:
            return []
        self._last_poll, cluster = time.monotonic(), ray_cluster.joined_cluster()
        supervisor.parallel = parallel_on(cluster, self._plan, self.allocation)
        supervisor.lost_nodes = cluster.lost
        try:
            return self._check_new_nodes(cluster)
        except InputError as error:  # The node would otherwise fail one trial after another.
            raise Outage(f"A node that has joined cannot run trials. {error}") from error

    def _check_new_nodes(self, cluster: ray_cluster.Cluster) -> list[str]:
        cpus, gpus = self.allocation.cpus, self.allocation.gpus
        suitable = [node for node in cluster.machines if node.cpus >= cpus and node.gpus >= gpus]
        new_nodes = [node for node in suitable if node.id not in self._checked]
        if not new_nodes:
            return []
        self._checked |= {node.id for node in new_nodes}
        (expected, _), probes = ray_cluster.probe_nodes(new_nodes, self._storage)
        differences: dict[str, list[str]] = defaultdict(list)
        for address, (versions, _) in sorted(probes.items()):
            if missing := [name for name, version in versions.items() if not version]:
                raise InputError(
                    f"The node {address} lacks {listed(missing)}. Install shiftsweep on every node."
                )
            for name, version in versions.items():
                if version != expected.get(name):
                    differences[f"{name} {version}, and the driver {expected.get(name)}"].append(address)
        if faults := {address: fault for address, (_, fault) in probes.items() if fault}:
            fix = "Give a folder that all nodes share, or an s3:// URI."
            raise self._document.error(
                ("storage",),
                f"is {self._storage.root}, which is out of reach for {listed(sorted(faults), _MOST_NODES)} "
                f"({next(iter(faults.values()))}). "
                f"{fix if self._storage.is_local else 'Give every node the credentials for it.'}",
            )
        return [
            f"Versions differ, so results may too: {listed(addresses, _MOST_NODES)} has {difference}."
            for difference, addresses in differences.items()
        ]
