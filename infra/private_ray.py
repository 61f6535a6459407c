"""Starting a Ray instance for one launch: on loopback alone, and with no process that it does not need."""

import site
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from shiftsweep.infra.environment import REAL_HOME, environment
from shiftsweep.infra.machine import usable_cpus

_WORKERS_FLAG = "--num_prestart_python_workers="


@dataclass(frozen=True)
class PrivateRay:
    gpus: int = 0
    workers: int = 1  # These start at once. Ray starts further ones when they are needed.
    preload: str | None = None  # Every worker imports this module as it starts.

    def start(self, scratch: Path) -> None:
        import ray

        cpus, home = usable_cpus(), scratch / "home"
        home.mkdir()
        # Unless this file exists Ray queries the clouds' metadata addresses, even with statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        variables = {"HOME": str(home), REAL_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
        if self.preload:
            variables["RAY_preload_python_modules"] = self.preload
        with environment(variables), _only_needed_processes(min(self.workers, cpus)):
            ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=self.gpus,
                include_dashboard=False,
                _system_config={
                    # Ray would end idle workers once Tune has reserved the CPUs, just before it needs them.
                    "num_workers_soft_limit": cpus,
                    # At Ray's own 15, a trial gets 3% of a core that any other program wants too.
                    "worker_niceness": 0,
                },
                _node_ip_address="127.0.0.1",
                _temp_dir=str(scratch / "ray"),  # Ray opens this to all users, but its parent keeps them out.
            )


@contextmanager
def confined_to_loopback() -> Iterator[None]:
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


@contextmanager
def _only_needed_processes(workers: int) -> Iterator[None]:
    """Ray has no setting to do without its autoscaler and its dashboard, or without a worker for each CPU."""
    from ray._private import node, services

    start_process = services.start_ray_process

    def start_with_fewer_workers(command: list[str], *args: Any, **options: Any) -> Any:
        words = [f"{_WORKERS_FLAG}{workers}" if word.startswith(_WORKERS_FLAG) else word for word in command]
        return start_process(words, *args, **options)

    with (
        patch.object(node.Node, "start_monitor"),
        patch.object(services, "start_api_server", return_value=("", None)),
        patch.object(services, "start_ray_process", start_with_fewer_workers),
    ):
        yield
