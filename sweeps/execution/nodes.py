"""The nodes of a connected cluster: what they offer a trial, and whether they are fit to run one."""

import math
import time
from collections import defaultdict
from dataclasses import replace

from shiftsweep.infra import ray_autoscaler, ray_cluster
from shiftsweep.infra.errors import InputError, Outage, listed
from shiftsweep.infra.machine import Machine
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import Allocation, allocate, check_device, parallel_on
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.paths import storage_at

_MOST_NODES = 5
_SECONDS_BETWEEN_POLLS = 2.0


class Nodes:
    """Each node is checked once: at the start, or when it joins.

    With `may_start_nodes`, an autoscaler is asked for what no node has, and may start one in reply.
    """

    def __init__(self, request: LaunchRequest, plan: Plan, may_start_nodes: bool) -> None:
        cluster = ray_cluster.assembled_cluster()
        self._document, self._plan, self._last_poll = request.document, plan, -math.inf
        self._storage = storage_at(request.spec.storage, request.base, "", request.folder)
        self._checked: set[str] = set()
        self.notices: list[str] = []
        allocation = allocate(request.document, plan, cluster.machines, cluster.may_grow)
        if cluster.may_grow:
            allocation = self._with_autoscaler(cluster, allocation, may_start_nodes)
            if may_start_nodes:  # Only now is it known whether `gpus: auto` gets a GPU.
                check_device(request.document, plan, allocation.gpus, is_local=False)
        self.allocation = replace(allocation, parallel=parallel_on(cluster, plan, allocation))
        self.notices += self._check_new_nodes(cluster)
        if not self._checked:
            self.notices.append("No node can run a trial yet, so the sweep waits for one to join.")

    def _with_autoscaler(
        self, cluster: ray_cluster.Cluster, allocation: Allocation, may_ask: bool
    ) -> Allocation:
        """Give trials a GPU if one can be started, and refuse a request that no node will ever meet."""
        cpus, gpus = allocation.cpus, allocation.gpus
        if self._plan.spec.resources.gpus is None and not gpus:
            has_gpus = ray_autoscaler.can_supply(cpus, 1) if may_ask else None
            if has_gpus:
                return replace(allocation, gpus=1)
            if has_gpus is None and may_ask:
                advice = "If it has GPU nodes, set `resources.gpus`."
                self.notices.append(
                    f"Trials run on CPUs, as the autoscaler does not say what it has. {advice}"
                )
            elif has_gpus is None:
                self.notices.append(
                    "No node has a GPU now. `run` asks the autoscaler whether it can add one."
                )
        is_met = bool(_suitable(cluster, allocation))
        if may_ask and not is_met and ray_autoscaler.can_supply(cpus, gpus) is False:
            wanted = f"{cpus:g} CPU" + (f" and {gpus:g} GPU" if gpus else "")
            problem = f"asks for {wanted} for each trial, but the autoscaler can start no node with that."
            raise self._document.error(("resources",), f"{problem} Ask for less, or add such a node type.")
        return allocation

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
        new_nodes = [node for node in _suitable(cluster, self.allocation) if node.id not in self._checked]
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


def _suitable(cluster: ray_cluster.Cluster, allocation: Allocation) -> list[Machine]:
    return [
        node for node in cluster.machines if node.cpus >= allocation.cpus and node.gpus >= allocation.gpus
    ]
