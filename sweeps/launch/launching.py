"""The frame around a driver: signals, the folder's lock and the log. It loads before the heavy libraries."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.chatter import user_stream
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.sweeps.confirming.choices import Choices
from shiftsweep.sweeps.folder.opening import taken
from shiftsweep.sweeps.folder.places import LOG
from shiftsweep.sweeps.launch.quiet import quietly
from shiftsweep.sweeps.launch.request import Request
from shiftsweep.sweeps.results import Results
from shiftsweep.sweeps.terminal import console_for

if TYPE_CHECKING:
    from shiftsweep.sweeps.launch.driver import Driver


def launch_search(request: Request, quiet: bool) -> Results:
    with _driving(request, quiet) as driver:
        from shiftsweep.sweeps.launch.searching import search

        return search(driver)


def launch_confirmation(request: Request, choices: Choices, quiet: bool) -> dict[str, Any]:
    with _driving(request, quiet) as driver:
        from shiftsweep.sweeps.confirming.running import confirm

        return confirm(driver, choices)


@contextmanager
def _driving(request: Request, quiet: bool) -> Iterator["Driver"]:
    began = time.monotonic()
    with (
        Interrupts() as interrupts,
        user_stream() as stream,
        taken(request.folder),
        quietly(request.folder / LOG),
    ):
        console = console_for(stream, quiet)
        console.print("Reading the data and the model, which is downloaded if need be.")
        from shiftsweep.sweeps.launch.driver import Driver

        driver = Driver(request, console, interrupts, began)
        with driver.started():
            yield driver
