"""The frame around a driver: signals, the folder's lock and the log. It loads before the heavy libraries."""

from shiftsweep.infra.chatter import user_stream
from shiftsweep.infra.interrupts import Interrupted, Interrupts
from shiftsweep.sweeps.folder.opening import taken
from shiftsweep.sweeps.folder.places import LOG
from shiftsweep.sweeps.launch.quiet import quietly
from shiftsweep.sweeps.launch.request import Request
from shiftsweep.sweeps.results import Results
from shiftsweep.sweeps.terminal import console_for


def launch(request: Request, quiet: bool) -> Results:
    driver = None
    try:
        with (
            Interrupts() as interrupts,
            user_stream() as stream,
            taken(request.folder),
            quietly(request.folder / LOG),
        ):
            console = console_for(stream, quiet)
            console.print("Reading the data and the model, which is downloaded if need be.")
            from shiftsweep.sweeps.launch.driver import Driver

            driver = Driver(request, console, interrupts)
            return driver.run()
    except Interrupted as interruption:
        if driver and driver.is_recorded:
            interruption.folder = request.folder
        raise
