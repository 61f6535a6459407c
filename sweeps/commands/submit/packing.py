"""Validating a sweep here, and packing all that it names for a cluster's head."""

from pathlib import Path

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.recording import build_manifest, user_files
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.paths import URL_KEYS
from shiftsweep.sweeps.store.portable import copy_into
from shiftsweep.sweeps.wording import size

_MOST_BYTES = 100e6  # Ray's dashboard takes no more with a job.


def pack(request: LaunchRequest, folder: Path) -> list[str]:
    """Fill `folder` as a sweep's folder without trials, and return any notices."""
    for key in URL_KEYS:
        place = (getattr(request.spec, key) or "/").removeprefix("sqlite:///")
        if not ("://" in place or place.startswith(("/", "~", "databricks"))):
            problem = "is relative to a sweep file that the cluster does not have. Give its whole path there."
            raise request.document.error((key,), problem)
    with quietly():
        plan = plan_sweep(request, None)
    manifest = build_manifest(plan, request.file, folder, None, {})
    manifest.write(folder)
    copy_into(folder, user_files(plan, request.module_roots))
    if (total := sum(file.stat().st_size for file in folder.rglob("*"))) > _MOST_BYTES:
        raise InputError(
            f"The rows and local models come to {size(total)}, over the {size(_MOST_BYTES)} that a job can "
            "carry. Name a model of the hub, or use `run --address` on a node of the cluster."
        )
    return [
        f"The password in `{key}` stays here, as Ray would log it. The cluster needs it in its environment."
        for key in URL_KEYS
        if getattr(manifest.config, key) != getattr(request.spec, key)
    ]
