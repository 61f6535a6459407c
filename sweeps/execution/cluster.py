"""Checks of whether a cluster's nodes can run a sweep's trials, and of how many at a time."""

import math
import time
from collections import defaultdict
from dataclasses import replace

from shiftsweep.infra.errors import InputError, Outage, listed
from shiftsweep.infra.nodes import probe_nodes
from shiftsweep.infra.ray_cluster import Cluster, joined_cluster
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import allocate, parallel_on
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.paths import storage_at

_MOST_NODES = 5
_SECONDS_BETWEEN_POLLS = 2.0


class Nodes:
    """The nodes of the connected cluster. Each is checked once: at the start, or when it joins."""

    def __init__(self, request: LaunchRequest, plan: Plan) -> None:
        cluster = joined_cluster()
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
        self._last_poll, cluster = time.monotonic(), joined_cluster()
        supervisor.parallel = parallel_on(cluster, self._plan, self.allocation)
        supervisor.lost_nodes = cluster.lost
        try:
            return self._check_new_nodes(cluster)
        except InputError as error:  # The node would otherwise fail one trial after another.
            raise Outage(f"A node that has joined cannot run trials. {error}") from error

    def _check_new_nodes(self, cluster: Cluster) -> list[str]:
        cpus, gpus = self.allocation.cpus, self.allocation.gpus
        suitable = [node for node in cluster.machines if node.cpus >= cpus and node.gpus >= gpus]
        new_nodes = [node for node in suitable if node.id not in self._checked]
        if not new_nodes:
            return []
        self._checked |= {node.id for node in new_nodes}
        (expected, _), probes = probe_nodes(new_nodes, self._storage)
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
