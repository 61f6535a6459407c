"""Whether a cluster's nodes can run a sweep's trials, and how many."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from shiftsweep.infra.errors import InputError, Outage, listed
from shiftsweep.infra.nodes import Found, look_at
from shiftsweep.infra.ray_cluster import Cluster, joined_cluster
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import allocate, parallel_on
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.request import Request
from shiftsweep.sweeps.store.paths import storage_at

_MOST_NODES = 5
_SECONDS_BETWEEN_LOOKS = 2.0


class Nodes:
    """Ray must be connected. Each node is checked once: at the start, or when it joins."""

    def __init__(self, request: Request, plan: Plan) -> None:
        cluster = joined_cluster()
        self._document, self._plan, self._looked = request.document, plan, -math.inf
        self._storage = storage_at(request.spec.storage, request.base, "", request.folder)
        self._seen: set[str] = set()
        self.allocation = allocate(request.document, plan, cluster.machines, cluster.may_grow)
        self.allocation = replace(self.allocation, parallel=parallel_on(cluster, plan, self.allocation))
        self.notices = self._checked(cluster)
        if not self._seen:
            self.notices.append("No node can run a trial yet, so the sweep waits for one to join.")
        elif cluster.may_grow and not self.allocation.gpus:
            self.notices.append(
                "Trials run on CPUs. To have an autoscaler start GPU nodes, set `resources.gpus`."
            )

    def follow(self, supervisor: Supervisor) -> list[str]:
        """Tells it how the cluster has changed, and returns notices about new nodes."""
        if time.monotonic() - self._looked < _SECONDS_BETWEEN_LOOKS:
            return []
        self._looked, cluster = time.monotonic(), joined_cluster()
        supervisor.parallel, supervisor.lost_nodes = (
            parallel_on(cluster, self._plan, self.allocation),
            cluster.lost,
        )
        try:
            return self._checked(cluster)
        except InputError as error:  # before it fails one trial after another
            raise Outage(f"A node that has joined cannot run trials. {error}") from error

    def _checked(self, cluster: Cluster) -> list[str]:
        cpus, gpus = self.allocation.cpus, self.allocation.gpus
        able = (each for each in cluster.machines if each.cpus >= cpus and each.gpus >= gpus)
        if not (new := [each for each in able if each.id not in self._seen]):
            return []
        self._seen |= {each.id for each in new}
        own, nodes = look_at(new, self._storage)
        self._refuse_unfit(nodes)
        differing: dict[str, list[str]] = defaultdict(list)
        for address, found in sorted(nodes.items()):
            for name, version in found.versions.items():
                if version != own.versions.get(name):
                    differing[f"{name} {version}, and the driver {own.versions.get(name)}"].append(address)
        return [
            f"Versions differ, so results may too: {listed(addresses, _MOST_NODES)} has {what}."
            for what, addresses in differing.items()
        ]

    def _refuse_unfit(self, nodes: Mapping[str, Found]) -> None:
        for address, found in nodes.items():
            if missing := [name for name, version in found.versions.items() if not version]:
                raise InputError(
                    f"The node {address} lacks {listed(missing)}. Install shiftsweep on every node."
                )
        if faults := {
            address: found.storage_fault for address, found in nodes.items() if found.storage_fault
        }:
            fix = "Give a folder that all nodes share, or an s3:// URI."
            raise self._document.error(
                ("storage",),
                f"is {self._storage.root}, which is out of reach for {listed(sorted(faults), _MOST_NODES)} "
                f"({next(iter(faults.values()))}). "
                f"{fix if self._storage.is_local else 'Give every node the credentials for it.'}",
            )
