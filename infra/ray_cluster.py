"""The connection to Ray: a private instance on loopback, or a running cluster."""

import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from shiftsweep.infra import fingerprints
from shiftsweep.infra.environment import REAL_HOME, environment
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.ray_jobs import is_jobs_url

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Machine:
    cpus: float
    gpus: float
    memory: float  # In bytes.
    id: str = ""  # Only a cluster's nodes have an id and an address.
    address: str = ""


@dataclass(frozen=True)
class Cluster:
    machines: list[Machine]
    lost: int  # The number of nodes that have left.
    may_grow: bool


def this_machine() -> Machine:
    import joblib
    import torch

    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return Machine(joblib.cpu_count(), torch.cuda.device_count(), memory)


def is_connected() -> bool:
    """Return whether the caller has its own Ray connection, without importing Ray."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def joined_cluster() -> Cluster:
    import ray

    machines, lost, may_grow = [], 0, "SLURM_JOB_ID" in os.environ
    for node in ray.nodes():
        if not node["Alive"]:
            lost += 1
            continue
        cpus, gpus, memory = (node["Resources"].get(kind, 0) for kind in ("CPU", "GPU", "memory"))
        machines.append(Machine(cpus, gpus, memory, node["NodeID"], node["NodeManagerAddress"]))
        if node["Labels"].get("ray.io/node-group"):  # Ray's autoscaler and KubeRay label their nodes.
            may_grow = True
    return Cluster(machines, lost, may_grow)


@contextmanager
def scratch_folder(owner: Path) -> Iterator[Path]:
    """Yield a folder for one launch's temporary files, and remove those of `owner`'s killed launches."""
    # TMPDIR is often too long for the socket paths that Ray puts inside.
    parent = Path(os.environ.get("RAY_TMPDIR") or "/tmp")
    prefix = f"sweep-{fingerprints.of_value(str(owner))[:8]}-"
    for leftover in parent.glob(f"{prefix}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as scratch:
        yield Path(scratch)


@contextmanager
def connected(address: str | None, scratch: Path) -> Iterator[None]:
    """Use the caller's own Ray connection if there is one, else `address`, else a private Ray."""
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(environment({"RAY_USAGE_STATS_ENABLED": "0"}))
            stack.callback(ray.shutdown)
            if address is None:
                stack.enter_context(_confined_to_loopback())
                _start_private(scratch)
            else:
                _join(address)
        yield


@contextmanager
def _confined_to_loopback() -> Iterator[None]:
    """Keep Ray off the machine's routable address, on which it listens whatever `_node_ip_address` says."""
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Ray reads the variable on import, which may have happened, and caches the token of its last start.
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        with environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def _start_private(scratch: Path) -> None:
    import site

    import ray

    machine = this_machine()
    home = scratch / "home"
    home.mkdir()
    # Unless this file exists Ray queries the clouds' metadata addresses, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    private_home = {"HOME": str(home), REAL_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
    with environment(private_home):
        ray.init(
            address="local",
            num_cpus=int(machine.cpus),
            num_gpus=int(machine.gpus),
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=str(scratch / "ray"),  # Ray opens this to all users, but its parent keeps them out.
        )


def _join(address: str) -> None:
    import ray

    if is_jobs_url(address):
        raise InputError(
            f"--address {address} is a dashboard, which takes `submit`. Here, give the head's host:port."
        )
    try:
        host, _, port = address.rpartition(":")
        if port.isdecimal() and "://" not in host:
            # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address=address)
    except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"--address {address}: cannot join a Ray cluster there ({first_line(error)}). "
            "Give the head's host:port, from a machine that is one of its nodes. For a cluster with a "
            "token, set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN."
        ) from error
