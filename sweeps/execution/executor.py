"""The interface between the driver and whatever runs its trials."""

from collections.abc import Callable, Sequence
from typing import Protocol

from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import Allocation
from shiftsweep.sweeps.planning.plan import Plan


class Executor(Protocol):
    """Runs the trials that a supervisor hands out. See `RayExecutor` and `InProcessExecutor`."""

    notices: Sequence[str] = ()  # What the user should know about the machines that were found.

    def allocate(self, trials: int) -> Allocation:
        """Return what each of so many trials gets, and how many of them run at a time."""

    def start(self, trials: int) -> None:
        """Start the workers for so many trials, unless they run already."""

    def run(
        self, supervisor: Supervisor, plan: Plan, allocation: Allocation, on_tick: Callable[[], None]
    ) -> None:
        """Run trials until the supervisor is done, and call `on_tick` often meanwhile.

        A trial's results and errors go to the supervisor. An `Outage` is no trial's fault, and is raised.
        """

    def close(self) -> None:
        """Stop the workers. This may be called more than once."""
