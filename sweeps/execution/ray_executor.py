"""The executor that runs trials side by side on Ray Tune, on this machine or on a cluster."""

from collections.abc import Callable
from contextlib import closing, nullcontext

from rich.console import Console

from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.infra.machine import this_machine
from shiftsweep.sweeps.execution.executor import Executor
from shiftsweep.sweeps.execution.nodes import Nodes
from shiftsweep.sweeps.execution.ray_connection import RayConnection
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import Allocation, allocate
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.request import LaunchRequest


class RayExecutor(Executor):
    """Ray is imported only once it is needed, since a resumed sweep may have no trial left."""

    def __init__(
        self,
        request: LaunchRequest,
        plan: Plan,
        console: Console,
        interrupts: Interrupts,
        connection: RayConnection,
    ) -> None:
        self._request, self._console, self._interrupts = request, console, interrupts
        self._connection = connection
        self._nodes: Nodes | None = None  # Only a cluster has nodes.
        self._local_gpus = 0
        if connection.is_private:
            machine = this_machine()
            self._allocation = allocate(request.document, plan, [machine])
            self._local_gpus = int(machine.gpus) if self._allocation.gpus else 0
        else:
            connection.start()
            self._nodes = Nodes(request, plan, may_start_nodes=True)
            self._allocation, self.notices = self._nodes.allocation, self._nodes.notices

    def allocate(self, trials: int) -> Allocation:
        return self._allocation.for_at_most(trials)

    def start(self, trials: int) -> None:
        self._connection.start(self.allocate(trials).parallel, self._local_gpus)

    def run(
        self, supervisor: Supervisor, plan: Plan, allocation: Allocation, on_tick: Callable[[], None]
    ) -> None:
        from shiftsweep.sweeps.execution.shipping import Shipper
        from shiftsweep.sweeps.execution.tuning import run_tune, using_idle_workers

        def tick() -> None:
            on_tick()
            if self._nodes:
                for notice in self._nodes.follow(supervisor):
                    self._console.print(f"Note: {notice}")

        shipper = Shipper(plan, supervisor.storage, self._request.module_roots, bool(self._nodes))
        workers = using_idle_workers() if self._connection.is_private else nullcontext()
        with self._interrupts.deferred(), closing(shipper), workers:
            run_tune(supervisor, shipper, allocation, self._connection.scratch, self._interrupts, tick)

    def close(self) -> None:
        self._connection.close()
