"""Whether a cluster's nodes can run a sweep's trials, found out before any starts."""

from collections import defaultdict
from dataclasses import replace

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.nodes import look_at
from shiftsweep.infra.ray_cluster import Cluster, joined_cluster
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.file.document import Document
from shiftsweep.sweeps.folder.places import storage_at
from shiftsweep.sweeps.launch.allocation import Allocation, allocate, parallel_on
from shiftsweep.sweeps.launch.request import Request
from shiftsweep.sweeps.plan import Plan

_MOST_NODES = 5


def allocated_on_cluster(request: Request, plan: Plan) -> tuple[Allocation, list[str]]:
    """With notices about its nodes."""
    cluster, written = joined_cluster(), request.spec.storage
    allocation = allocate(request.document, plan, cluster.machines, cluster.may_grow)
    storage = storage_at(written, request.base, "") if written else Storage(str(request.folder))
    notices = _checked_nodes(request.document, cluster, allocation, storage)
    return replace(allocation, parallel=parallel_on(cluster, plan, allocation)), notices


def _checked_nodes(
    document: Document, cluster: Cluster, allocation: Allocation, storage: Storage
) -> list[str]:
    """Notices, or an `InputError`."""
    able = [
        each for each in cluster.machines if each.cpus >= allocation.cpus and each.gpus >= allocation.gpus
    ]
    own, nodes = look_at(able, storage)
    differing: dict[str, list[str]] = defaultdict(list)
    for address, found in nodes.items():
        if missing := [name for name, version in found.versions.items() if not version]:
            raise InputError(f"The node {address} lacks {listed(missing)}. Install shiftsweep on every node.")
        for name in (name for name, version in found.versions.items() if version != own.versions.get(name)):
            differing[f"{name} {found.versions[name]}, and the driver {own.versions.get(name)}"].append(
                address
            )
    if faults := {address: found.storage_fault for address, found in nodes.items() if found.storage_fault}:
        fix = "Give a folder that all nodes share, or an s3:// URI."
        raise document.error(
            ("storage",),
            f"is {storage.root}, which is out of reach for {listed(sorted(faults), _MOST_NODES)} "
            f"({next(iter(faults.values()))}). "
            f"{fix if storage.is_local else 'Give every node the credentials for it.'}",
        )
    notices = [
        f"Versions differ, so results may too: {listed(sorted(addresses), _MOST_NODES)} has {what}."
        for what, addresses in differing.items()
    ]
    if not able:
        notices.append("No node can run a trial yet, so the sweep waits for one to join.")
    if cluster.may_grow and storage.is_local:
        notices.append(f"Nodes that join must share {storage.root}, which cannot be checked now.")
    if cluster.may_grow and able and not allocation.gpus:
        notices.append("Trials run on CPUs. To have the autoscaler start GPU nodes, set `resources.gpus`.")
    return notices
