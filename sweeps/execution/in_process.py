"""The executor that runs trials one by one in the driver's process, for debugging and tests."""

import math
import signal
import threading
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace

import torch
from rich.console import Console

from shiftsweep.infra.errors import Outage
from shiftsweep.infra.interrupts import Interrupted, Interrupts
from shiftsweep.infra.machine import this_machine
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.execution.executor import Executor
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import Allocation, allocate
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.trainables.config import TrialResult
from shiftsweep.trainables.examples import with_training
from shiftsweep.trainables.running.runner import best_device
from shiftsweep.trainables.trial import run_trial
from shiftsweep.trainables.worker import Worker


class _TimeIsUp(BaseException):
    """This is not an `Exception`, so that a trial's own handlers let it pass."""


class InProcessExecutor(Executor):
    def __init__(self, request: LaunchRequest, plan: Plan, console: Console, interrupts: Interrupts) -> None:
        self._console, self._interrupts = console, interrupts
        self._allocation = allocate(request.document, plan, [this_machine()])

    def allocate(self, trials: int) -> Allocation:
        # A trial gets as many threads as on Ray, since their number changes how sums are rounded.
        return replace(self._allocation.for_at_most(trials), parallel=1)

    def start(self, trials: int) -> None:
        """Do nothing, since this process is the worker."""

    def close(self) -> None:
        """Do nothing, since this process is the worker."""

    def run(
        self, supervisor: Supervisor, plan: Plan, allocation: Allocation, on_tick: Callable[[], None]
    ) -> None:
        self._console.show_cursor()  # The live table hides it, but a debugger's prompt needs it.
        with local_worker(allocation) as worker:
            while not supervisor.is_done:
                supervisor.clocks.tick()
                with self._interrupts.deferred():
                    record = supervisor.start_next()
                if not record:
                    continue
                with closing(start_trial(plan, record, supervisor.storage, worker)) as results:
                    supervisor.clocks.start(record.number)
                    while record.number in supervisor.running and not supervisor.clocks.is_out_of_time:
                        if not self._step(supervisor, record.number, results):
                            worker = Worker(worker.device)  # The error may have left it in any state.
                        on_tick()

    def _step(self, supervisor: Supervisor, number: int, results: Iterator[TrialResult]) -> bool:
        """Give the supervisor the trial's next result. Return False if there was an error instead."""
        try:
            # What a trial or its debugger prints goes to the user, and not to the log.
            with redirect_stdout(self._console.file), _time_limit(supervisor.clocks.seconds_left(number)):
                result = next(results)
        except BdbQuit:
            raise Interrupted(signal.SIGINT, self._interrupts.resumable) from None
        except Outage:
            raise
        except (Exception, SystemExit, _TimeIsUp) as error:
            with self._interrupts.deferred():
                if isinstance(error, Exception):
                    supervisor.on_exception(number, error, traceback.format_exc())
                elif isinstance(error, SystemExit):
                    supervisor.on_worker_death(number)
                elif number in supervisor.clocks.overdue():
                    supervisor.on_timeout(number)
                supervisor.clocks.tick()
            return False
        with self._interrupts.deferred():
            supervisor.on_report(number, result)
            supervisor.clocks.tick()
        return True


@contextmanager
def local_worker(allocation: Allocation) -> Iterator[Worker]:
    """Yield a worker in this process, which has the allocation's threads within the block."""
    previous_threads = torch.get_num_threads()
    torch.set_num_threads(allocation.threads)
    try:
        yield Worker(best_device() if allocation.gpus else torch.device("cpu"))
    finally:
        torch.set_num_threads(previous_threads)


def start_trial(
    plan: Plan, record: TrialRecord, storage: Storage, worker: Worker
) -> Generator[TrialResult, None, None]:
    config = plan.trial_config(record.number, record.params, storage)
    splits = with_training(plan.splits(record.params), plan.augmented(record.params))
    return run_trial(config, splits, worker)


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raise `_TimeIsUp` once the time has passed. Only in the main thread can this cut the block short."""

    def expire(*_: object) -> None:
        raise _TimeIsUp

    if seconds <= 0:
        expire()
    if seconds == math.inf or threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))  # A longer time overflows on macOS.
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
