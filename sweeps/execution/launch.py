"""The entry point of every command that runs trials. It loads before the heavy libraries."""

import os
import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from rich.console import Console

from shiftsweep.infra.database import Locked, noticing_locks
from shiftsweep.infra.errors import InputError, Outage, Unreachable, WorkFailed, reporting_full_disk
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.infra.log_redirection import quietly, user_stream
from shiftsweep.sweeps.execution.ray_connection import RayConnection
from shiftsweep.sweeps.formatting.terminal import console_for
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.paths import LOG, anchor_url, lock_folder

if TYPE_CHECKING:
    from shiftsweep.sweeps.execution.driver import Driver

T = TypeVar("T")

_OUTAGE_SECONDS = 600
_PAUSE_SECONDS = 3
_MOST_OUTAGES_AN_HOUR = 5


def launch(request: LaunchRequest, work: Callable[["Driver"], T], executor: str | None, quiet: bool) -> T:
    """Lock the sweep's folder, send the libraries' output to its log, and call `work` with a driver.

    If the ledger or the storage goes away and comes back, `work` is called again, as in an ordinary resume.
    """
    began = time.monotonic()
    executor = _executor_name(executor, request.address)
    with (
        Interrupts() as interrupts,
        reporting_full_disk(),
        user_stream() as stream,
        lock_folder(request.folder),
        quietly(request.folder / LOG),
        closing(RayConnection(request, interrupts)) if executor == "ray" else nullcontext() as ray,
    ):
        console = console_for(stream, quiet)
        console.print("Reading the data and the model, which is downloaded if need be.")
        if ray:
            ray.start_early()
        from shiftsweep.sweeps.execution.driver import open_driver

        ledger = anchor_url(request.spec.ledger or "", request.base)
        driver: Driver | None = None
        outage_times: list[float] = []
        while True:
            try:
                opening = open_driver(request, ray, console, interrupts, began)
                with noticing_locks(ledger), opening as driver:
                    return work(driver)
            except Outage as outage:
                probe = outage.reach if isinstance(outage, Locked) else driver and driver.check_reachable
                if not probe:  # Nothing has run yet, so the likely cause is in the sweep file.
                    advice = "Check its address, its server and the credentials."
                    raise InputError(f"{outage} {advice}") from outage
                if not (isinstance(outage, Unreachable) and _wait_out(outage, probe, outage_times, console)):
                    advice = "Nothing is lost: put that right, and run this again."
                    raise WorkFailed(f"{outage} {advice}") from outage
            if driver and driver.has_run_trials:  # Trials that failed during this launch are not retried.
                request = replace(request, retry_failed=False)
            began = time.monotonic()


def _executor_name(given: str | None, address: str | None) -> str:
    default = None if address else os.environ.get("SHIFTSWEEP_EXECUTOR")
    name = str(given or default or "ray").strip().lower().replace("-", "_")
    if name not in ("ray", "in_process"):
        source = "--executor" if given else "SHIFTSWEEP_EXECUTOR"
        raise InputError(f"{source} is {given or default!r}, which is no executor. Use ray or in-process.")
    if address and name != "ray":
        raise InputError("--executor in-process uses no cluster. Remove it, or remove --address.")
    return name


def _wait_out(outage: Outage, probe: Callable[[], object], times: list[float], console: Console) -> bool:
    """Wait until `probe` succeeds. Return False if that takes too long, or if outages keep happening."""
    began = time.monotonic()
    times.append(began)
    if sum(began - earlier < 3600 for earlier in times) > _MOST_OUTAGES_AN_HOUR:
        return False
    console.print(f"{outage} Waiting for it, for up to {_OUTAGE_SECONDS // 60} minutes.")
    while time.monotonic() - began < _OUTAGE_SECONDS:
        time.sleep(_PAUSE_SECONDS)
        with suppress(Unreachable):
            probe()
            return True
    return False
