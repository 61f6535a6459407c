"""The executor that runs trials side by side on Ray Tune, on this machine or on a cluster."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from rich.console import Console

from shiftsweep.infra import ray_cluster
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.sweeps.execution.cluster import Nodes
from shiftsweep.sweeps.execution.executor import Executor
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import Allocation, allocate
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.trainables.libraries import import_libraries


class RayExecutor(Executor):
    """Ray is imported only once it is needed, since a resumed sweep may have no trial left."""

    def __init__(self, request: LaunchRequest, plan: Plan, console: Console, interrupts: Interrupts) -> None:
        self._request, self._console, self._interrupts = request, console, interrupts
        self._nodes: Nodes | None = None  # Only a cluster has nodes.
        self._preloading: list[Any] = []
        with ExitStack() as self._resources:
            self._scratch = self._resources.enter_context(ray_cluster.scratch_folder(request.folder))
            if request.address is not None or ray_cluster.is_connected():
                self.start()
                self._nodes = Nodes(request, plan)
                self._allocation, self.notices = self._nodes.allocation, self._nodes.notices
            else:
                self._allocation = allocate(request.document, plan, [ray_cluster.this_machine()])
            self._resources = self._resources.pop_all()

    def allocate(self, trials: int) -> Allocation:
        return self._allocation.for_at_most(trials)

    def start(self, preload: int = 0) -> None:
        with self._interrupts.deferred():  # If `ray.init` is cut short, it leaves its processes behind.
            self._resources.enter_context(ray_cluster.connected(self._request.address, self._scratch))
            self._interrupts.install()
        # With a GPU, a library could start CUDA before the worker is told which one is its own.
        if preload and not (self._allocation.gpus or self._nodes):
            import ray

            task = ray.remote(lambda: import_libraries())  # Ray does not accept a cached function.
            self._preloading = [task.remote() for _ in range(self.allocate(preload).parallel)]

    def run(
        self, supervisor: Supervisor, plan: Plan, allocation: Allocation, on_tick: Callable[[], None]
    ) -> None:
        import ray

        from shiftsweep.sweeps.execution.shipping import Shipper
        from shiftsweep.sweeps.execution.tuning import run_tune

        def tick() -> None:
            on_tick()
            if self._nodes:
                for notice in self._nodes.follow(supervisor):
                    self._console.print(f"Note: {notice}")

        shipper = Shipper(plan, supervisor.storage, self._request.module_roots, bool(self._nodes))
        # Tune would start more workers if it found these still busy.
        ray.wait(self._preloading, num_returns=len(self._preloading))
        with self._interrupts.deferred(), closing(shipper):
            run_tune(supervisor, shipper, allocation, self._scratch, self._interrupts, tick)

    def close(self) -> None:
        self._resources.close()
