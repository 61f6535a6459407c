"""The `check` command: all that `run` checks before its first trial, and a forecast."""

import shutil
import tempfile
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from shiftsweep.infra import ray_cluster
from shiftsweep.infra.errors import WorkFailed
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.machine import this_machine
from shiftsweep.infra.tracebacks import reason_for, with_place
from shiftsweep.sweeps.planning.preview import Preview
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.manifest import holds_sweep, read_manifest
from shiftsweep.sweeps.store.paths import refuse_foreign
from shiftsweep.sweeps.wording import size

if TYPE_CHECKING:
    from shiftsweep.sweeps.planning.allocation import Allocation
    from shiftsweep.sweeps.planning.plan import Plan


def preview(request: LaunchRequest) -> Preview:
    refuse_foreign(request.folder)
    with tempfile.TemporaryDirectory() as scratch, quietly(Path(scratch, "log")):
        return _preview(request, Path(scratch))


def _preview(request: LaunchRequest, scratch: Path) -> Preview:
    from shiftsweep.sweeps.planning.forecast import forecast_bytes, forecast_seconds
    from shiftsweep.sweeps.planning.planner import plan_sweep
    from shiftsweep.sweeps.planning.rate_advice import rate_advice

    resumes = holds_sweep(request.folder)
    plan = plan_sweep(request, read_manifest(request.folder) if resumes else None)
    allocation, remarks = _allocation(request, plan, scratch)
    allocation = allocation.for_at_most(plan.trials)
    try:
        seconds = forecast_seconds(plan, allocation)
    except Exception as error:  # It comes from the model's code or from a plug-in.
        reason = with_place(reason_for(error), traceback.format_exc())
        raise WorkFailed(f"A few steps of a trial were tried, and failed: {reason}") from error
    disk_bytes = forecast_bytes(plan, allocation)
    free = shutil.disk_usage(next(path for path in request.folder.parents if path.exists())).free
    notices = [*plan.notices, *remarks, *rate_advice(plan.space, plan.prior)]
    if disk_bytes > free and not plan.spec.storage:
        notices.append(f"Only {size(free)} of disk is free. Lower `keep` or `resources.parallel`.")
    data = [
        {
            "domain": part.domain,
            "split": part.split,
            "rows": len(part.rows),
            "classes": part.class_counts(),
            "origin": part.origin,
            "example": part.rows.slice(0, 1).to_pylist()[0],
        }
        for part in plan.corpus.parts
    ]
    return Preview(
        name=plan.spec.name,
        folder=str(request.folder),
        resumes=resumes,
        labels=list(plan.corpus.classes.names),
        params={name: distribution.written() for name, distribution in plan.space.dimensions.items()},
        searched=plan.space.searched,
        search=plan.spec.search.model_dump(),
        resources={"cpus": allocation.cpus, "gpus": allocation.gpus, "parallel": allocation.parallel},
        seconds=seconds,
        disk_bytes=disk_bytes,
        notices=notices,
        _data=data,
    )


def _allocation(request: LaunchRequest, plan: "Plan", scratch: Path) -> tuple["Allocation", list[str]]:
    from shiftsweep.sweeps.execution.nodes import Nodes
    from shiftsweep.sweeps.planning.allocation import allocate

    machine = this_machine()
    if request.address or ray_cluster.is_connected():
        with ray_cluster.connected(request.address, scratch):
            nodes = Nodes(request, plan, may_start_nodes=False)
        notice = "Trials run on GPUs, but this machine has none, so the forecast is for its CPU."
        return nodes.allocation, nodes.notices + (
            [notice] if nodes.allocation.gpus and not machine.gpus else []
        )
    is_queued = bool(plan.spec.resources.gpus and not machine.gpus and shutil.which("sbatch"))
    notice = "This machine has no GPU, so the batch queue must supply one. The forecast is for a CPU."
    return allocate(request.document, plan, [machine], may_grow=is_queued), [notice] if is_queued else []
