"""The connection to Ray: a private instance on loopback, or a running cluster and probes of its nodes."""

import gc
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftsweep.infra import fingerprints
from shiftsweep.infra.environment import environment
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.machine import Machine, slurm_nodes
from shiftsweep.infra.private_ray import PrivateRay, confined_to_loopback
from shiftsweep.infra.ray_jobs import is_jobs_url
from shiftsweep.infra.storage import Storage, arrow_uri

_CONNECT_SECONDS = 10
_PROBE_SECONDS = 120
_JOINING_SECONDS = 40
# TMPDIR is often too long for the paths of Ray's sockets, which can have about 100 bytes.
_SHORT_FOLDER = Path("/tmp")
_LONGEST_SCRATCH = 35
_NO_CLIENT = (
    "Ray Client (ray://) cannot drive a sweep. From outside a cluster, use "
    "`shiftsweep submit FILE --address http://HEAD:8265`. On one of its nodes, give the head's host:port."
)

# The version of each package, or None if it is missing, and why the storage is out of reach, if it is.
Probe = tuple[dict[str, str | None], str | None]


@dataclass(frozen=True)
class Cluster:
    machines: list[Machine]
    lost: int  # The number of nodes that have left.
    may_grow: bool


def is_connected() -> bool:
    """Return whether the caller has its own Ray connection, without importing Ray."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def joined_cluster() -> Cluster:
    import ray

    machines, lost, may_grow = [], 0, False
    for node in ray.nodes():
        if not node["Alive"]:
            lost += 1
            continue
        cpus, gpus, memory = (node["Resources"].get(kind, 0) for kind in ("CPU", "GPU", "memory"))
        machines.append(Machine(cpus, gpus, memory, node["NodeID"], node["NodeManagerAddress"]))
        if node["Labels"].get("ray.io/node-group"):  # Ray's autoscaler and KubeRay label their nodes.
            may_grow = True
    return Cluster(machines, lost, may_grow)


def assembled_cluster() -> Cluster:
    """Return the cluster. In a Slurm job, first give the job's other nodes a little time to join."""
    deadline = time.monotonic() + _JOINING_SECONDS
    while len((cluster := joined_cluster()).machines) < slurm_nodes() and time.monotonic() < deadline:
        time.sleep(0.5)
    return cluster


@contextmanager
def scratch_folder(owner: Path) -> Iterator[Path]:
    """Yield a folder for one launch's temporary files, and remove those of `owner`'s killed launches."""
    parent = Path(os.environ.get("RAY_TMPDIR") or _SHORT_FOLDER)
    parent.mkdir(parents=True, exist_ok=True)
    prefix = f"sweep-{fingerprints.of_value(str(owner))[:8]}-"
    for leftover in parent.glob(f"{prefix}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    for link in filter(Path.is_symlink, _SHORT_FOLDER.glob(f"{prefix}*")):
        with suppress(OSError):
            link.unlink()
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as scratch:
        yield Path(scratch)


@contextmanager
def _short_path(scratch: Path) -> Iterator[Path]:
    """Yield a path to the folder that leaves room for Ray's sockets, however long RAY_TMPDIR is."""
    if len(os.fsencode(scratch)) <= _LONGEST_SCRATCH:
        yield scratch
        return
    link = _SHORT_FOLDER / scratch.name
    link.symlink_to(scratch.absolute())
    try:
        yield link
    finally:
        link.unlink(missing_ok=True)


@contextmanager
def connected(address: str | None, scratch: Path, private: PrivateRay | None = None) -> Iterator[None]:
    """Use the caller's own Ray connection if there is one, else `address`, else a private Ray."""
    import ray

    with ExitStack() as stack:
        if ray.util.client.ray.is_connected():
            raise InputError(_NO_CLIENT)
        if not ray.is_initialized():
            # Ray points `breakpoint()` at its own debugger, which fails once Ray has been shut down.
            debugger = os.environ.get("PYTHONBREAKPOINT", "")
            stack.enter_context(environment({"RAY_USAGE_STATS_ENABLED": "0", "PYTHONBREAKPOINT": debugger}))
            if address is None:
                scratch = stack.enter_context(_short_path(scratch))
            stack.callback(_shut_down)
            if address is None:
                stack.enter_context(confined_to_loopback())
                (private or PrivateRay()).start(scratch)
            else:
                _join(address)
        yield


def _shut_down() -> None:
    """Shut Ray down, with garbage collection paused.

    Tune leaves object references in cycles. If another thread frees one meanwhile, Ray ends the process.
    """
    import ray

    was_enabled = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if was_enabled:
            gc.enable()


def _join(address: str) -> None:
    import ray

    if is_jobs_url(address):
        raise InputError(
            f"--address {address} is a dashboard, which takes `submit`. Here, give the head's host:port."
        )
    if "://" in address or (address == "auto" and os.environ.get("RAY_ADDRESS", "").startswith("ray://")):
        raise InputError(_NO_CLIENT)
    try:
        host, _, port = address.rpartition(":")
        if port.isdecimal():
            # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address=address)
    except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"--address {address}: cannot join a Ray cluster there ({first_line(error)}). "
            "Give the head's host:port, from a machine that is one of its nodes. For a cluster with a "
            "token, set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN."
        ) from error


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
        finished, _ = ray.wait(list(addresses), num_returns=len(addresses), timeout=_PROBE_SECONDS)
        for call in finished:
            with suppress(ray.exceptions.RayError):  # A node that is leaving runs no trial.
                probes[addresses[call]] = ray.get(call)
        return probe(location, storage.is_local), probes
