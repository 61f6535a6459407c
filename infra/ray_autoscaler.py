"""Asking Ray's autoscaler whether it can supply a kind of node."""

import time
from typing import Any

_PATIENCE_SECONDS, _PAUSE_SECONDS = 30, 0.5


def can_supply(cpus: float, gpus: float) -> bool | None:
    """Return whether a node with these resources can be had, or None if the autoscaler does not say.

    Ray does not publish its node types, so this asks for such a node, which the autoscaler may then start.
    Only version 2 of the autoscaler answers.
    """
    import ray
    from ray._private.worker import global_worker
    from ray.autoscaler.v2.sdk import get_cluster_resource_state
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]

    if not is_autoscaler_v2():
        return None
    client: Any = global_worker.gcs_client  # type: ignore[attr-defined]
    bundle = {name: amount for name, amount in {"CPU": cpus, "GPU": gpus}.items() if amount}
    group, deadline = ray.util.placement_group([bundle]), time.monotonic() + _PATIENCE_SECONDS
    try:
        asked_in: int | None = None  # This is the first version of the cluster's state that has the request.
        while time.monotonic() < deadline:
            if group.wait(_PAUSE_SECONDS):
                return True
            if asked_in is None:
                state = get_cluster_resource_state(client)
                if _lists(state.pending_gang_resource_requests, group):
                    asked_in = state.cluster_resource_state_version
                continue
            answer = GetClusterStatusReply.FromString(client.get_cluster_status()).autoscaling_state
            if answer.last_seen_cluster_resource_state_version >= asked_in:
                return not _lists(answer.infeasible_gang_resource_requests, group)
        return None
    finally:
        ray.util.remove_placement_group(group)


def _lists(requests: Any, group: Any) -> bool:
    return any(request.details.startswith(group.id.hex()) for request in requests)
