"""The frame around a driver: signals, the folder's lock and the log. It loads before the heavy libraries."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from shiftsweep.infra.database import Locked, noticing_locks
from shiftsweep.infra.errors import InputError, Outage, Unreachable, WorkFailed, reporting_full_disk
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.infra.log_redirection import user_stream
from shiftsweep.infra.quiet import quietly
from shiftsweep.sweeps.commands.confirm.options import ConfirmOptions
from shiftsweep.sweeps.execution.outages import Outages
from shiftsweep.sweeps.formatting.terminal import console_for
from shiftsweep.sweeps.planning.request import Request
from shiftsweep.sweeps.store.locking import taken
from shiftsweep.sweeps.store.paths import LOG, anchored
from shiftsweep.sweeps.store.results import Results

if TYPE_CHECKING:
    from shiftsweep.sweeps.execution.driver import Driver

T = TypeVar("T")


def launch_search(request: Request, quiet: bool) -> Results:
    def work(driver: "Driver") -> Results:
        from shiftsweep.sweeps.commands.run import search

        return search(driver)

    return _launch(request, quiet, work)


def launch_confirmation(request: Request, choices: ConfirmOptions, quiet: bool) -> dict[str, Any]:
    def work(driver: "Driver") -> dict[str, Any]:
        from shiftsweep.sweeps.commands.confirm.command import confirm

        return confirm(driver, choices)

    return _launch(request, quiet, work)


def _launch(request: Request, quiet: bool, work: Callable[["Driver"], T]) -> T:
    began = time.monotonic()
    with (
        Interrupts() as interrupts,
        reporting_full_disk(),
        user_stream() as stream,
        taken(request.folder),
        quietly(request.folder / LOG),
    ):
        console = console_for(stream, quiet)
        console.print("Reading the data and the model, which is downloaded if need be.")
        from shiftsweep.sweeps.execution.driver import Driver

        outages, reach = Outages(console), None
        ledger = anchored(request.spec.ledger or "", request.base)
        while True:
            driver = Driver(request, console, interrupts, began)
            try:
                with noticing_locks(ledger), driver.started():
                    reach = driver.reach
                    return work(driver)
            except Outage as outage:
                probe = outage.reach if isinstance(outage, Locked) else reach
                if not probe:  # nothing has run, so the likely cause is in the sweep file
                    raise InputError(
                        f"{outage} Check its address, its server and the credentials."
                    ) from outage
                if not (isinstance(outage, Unreachable) and outages.passes(outage, probe)):
                    raise WorkFailed(
                        f"{outage} Nothing is lost: put that right, and run this again."
                    ) from outage
            if driver.has_run_trials:  # those that have failed since are not retried
                request = replace(request, retry_failed=False)
            began = time.monotonic()
