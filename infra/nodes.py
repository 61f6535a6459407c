"""Probes of what a cluster's nodes have installed, and of whether they reach the storage."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from shiftsweep.infra.ray_cluster import Machine
from shiftsweep.infra.storage import Storage, arrow_uri

_TIMEOUT_SECONDS = 120

# The version of each package, or None if it is missing, and why the storage is out of reach, if it is.
Probe = tuple[dict[str, str | None], str | None]


def probe_nodes(machines: Sequence[Machine], storage: Storage) -> tuple[Probe, dict[str, Probe]]:
    """Return the probe of this process, and by address that of each machine that answers in time."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # This is nested and self-contained so that Ray can send it to a node that lacks this package.
    def probe(location: str, is_local: bool) -> Any:
        from hashlib import sha256
        from importlib import metadata, util

        versions: dict[str, str | None] = {}
        for name in ("shiftsweep", "torch", "transformers", "numpy", "pyarrow"):
            versions[name] = next((package.version for package in metadata.distributions(name=name)), None)
        if not all(versions.values()):
            return versions, None
        package = util.find_spec("shiftsweep.trainables")
        files = sorted(Path(str(package and package.origin)).parent.rglob("*.py"))
        versions["code"] = sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]
        if is_local:
            return versions, None if Path(location).exists() else "its disk is another"
        from pyarrow import fs

        try:
            filesystem, path = fs.FileSystem.from_uri(location)
            filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        except (OSError, ValueError) as error:
            return versions, str(error)
        return versions, None

    with ExitStack() as stack:
        location = storage.root if storage.is_local else arrow_uri(storage.root)
        if storage.is_local:  # The same path can be another disk on a node, so each looks for a new file.
            folder = next(path for path in (Path(location), *Path(location).parents) if path.is_dir())
            location = stack.enter_context(tempfile.NamedTemporaryFile(dir=folder, prefix=".shared-")).name
        task = ray.remote(num_cpus=0, max_retries=0)(probe)
        addresses, probes = {}, {}
        for machine in machines:
            on_node = task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(machine.id, False))
            addresses[on_node.remote(location, storage.is_local)] = machine.address
        finished, _ = ray.wait(list(addresses), num_returns=len(addresses), timeout=_TIMEOUT_SECONDS)
        for call in finished:
            with suppress(ray.exceptions.RayError):  # A node that is leaving runs no trial.
                probes[addresses[call]] = ray.get(call)
        return probe(location, storage.is_local), probes
