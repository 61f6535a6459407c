"""The driver, which holds what one launch knows about a sweep: its plan, ledger, storage and executor."""

import shlex
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from rich.console import Console

from shiftsweep.infra.database import DatabaseLock, is_postgresql
from shiftsweep.infra.errors import Outage, WorkFailed
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.execution.executor import Executor
from shiftsweep.sweeps.execution.in_process import InProcessExecutor
from shiftsweep.sweeps.execution.progress import Progress
from shiftsweep.sweeps.execution.ray_connection import RayConnection
from shiftsweep.sweeps.execution.ray_executor import RayExecutor
from shiftsweep.sweeps.execution.supervisor import Clocks, Queue, Supervisor
from shiftsweep.sweeps.planning.changes import changed_versions
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.planner import draft_plan, plan_versions, tokenise_plan
from shiftsweep.sweeps.planning.recording import record_plan, user_files
from shiftsweep.sweeps.planning.request import LaunchRequest, from_folder
from shiftsweep.sweeps.store.copies import record_owner, separate_copy
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import NAME, holds_sweep, read_manifest
from shiftsweep.sweeps.store.paths import RUN_IDS, home_of, shared_lock, storage_at
from shiftsweep.sweeps.store.portable import copy_into, publish, read_published, recover
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.sync import MlflowSync
from shiftsweep.sweeps.tracking.text_samples import record_requested_sample
from shiftsweep.trainables.config import USAGE_PARTS

_MOST_REASONS = 5


@dataclass
class Driver:
    request: LaunchRequest
    plan: Plan
    sweep: Sweep  # Its ledger is open for writing.
    storage: Storage  # This launch has claimed it, and so can commit to it.
    executor: Executor
    console: Console
    interrupts: Interrupts
    database_lock: DatabaseLock | None
    began: float  # When the launch began, on the monotonic clock.
    has_run_trials: bool = False

    @contextmanager
    def tracking(self, confirmation: Ledger | None = None) -> Iterator[MlflowSync]:
        """Keep MLflow equal to the ledger within this block. Give `confirmation` if that is what runs."""
        mlflow = MlflowSync(self.sweep, confirmation)
        try:
            yield mlflow
        finally:
            mlflow.close()
            self._print_notices(mlflow)
            if self.sweep.manifest.home and (run_ids := self.request.folder / RUN_IDS).exists():
                with suppress(Outage):  # Only `status` on another machine would miss them.
                    self.storage.put(RUN_IDS, run_ids)

    def run_trials(
        self, ledger: Ledger, storage: Storage, queue: Queue, progress: Progress, mlflow: MlflowSync
    ) -> Supervisor:
        """Run the queue's trials on the executor, and return the supervisor that followed them."""

        def on_change(record: TrialRecord) -> None:
            mlflow.update(record)
            progress.on_change(record)

        def on_tick() -> None:
            progress.tick(supervisor.running)
            self._print_notices(mlflow)
            if self.database_lock:
                self.database_lock.check()

        allocation = self.executor.allocate(progress.planned)
        search = self.plan.spec.search
        clocks = Clocks(
            ledger, search.time_limit if ledger is self.sweep.ledger else None, search.trial_time_limit
        )
        versions = plan_versions(self.plan)
        supervisor = Supervisor(queue, ledger, storage, allocation.parallel, clocks, versions, on_change)
        if supervisor.is_done:
            return supervisor
        self.console.print(f"{progress.headline()}, {allocation}, in {self.request.folder}")
        self.executor.start(progress.planned)
        mlflow.start()  # Its thread must not run sooner, since Ray forks and changes HOME while it starts.
        start_up = time.monotonic() - self.began
        self.has_run_trials = True
        with progress.display():
            self.executor.run(supervisor, self.plan, allocation, on_tick)
        clocks.save()
        self._record_time(ledger, start_up, allocation.parallel)
        with self.interrupts.deferred():
            self.executor.close()  # MLflow takes the last runs meanwhile.
        return supervisor

    def failure(self, what: str, ledger: Ledger, command: str) -> WorkFailed:
        """Return the error for a launch whose trials failed, with their reasons and what to do next."""
        folder = shlex.quote(str(self.request.folder))
        failed = [record for record in ledger.records.values() if record.outcome == "failed"]
        first_by_reason = {record.reason: record.number for record in reversed(failed)}
        noun = "trial" if ledger is self.sweep.ledger else "run"
        reasons = [f"\n  {noun} {number}: {reason}" for reason, number in first_by_reason.items()]
        return WorkFailed(
            f"{what}.{''.join(reasons[:_MOST_REASONS])}\n"
            f"For the log and the tracebacks: shiftsweep logs {folder}\n"
            f"Once the cause is gone: shiftsweep {command} {folder} --retry-failed"
        )

    def check_reachable(self) -> None:
        """Raise `Unreachable` unless the ledger and the storage answer."""
        if self.database_lock:
            self.database_lock.is_held()
        self.sweep.storage.has(NAME)

    def _print_notices(self, mlflow: MlflowSync) -> None:
        for notice in mlflow.take_notices():
            self.console.print(f"Note: {notice}")

    def _record_time(self, ledger: Ledger, start_up: float, parallel: int) -> None:
        """Record where the launch's time went. Trials that ran side by side share their seconds."""
        usages = [record.usage for record in ledger.records.values() if record.launch == ledger.launch]
        seconds = {"start": start_up}
        for part in USAGE_PARTS:
            seconds[part] = sum(usage.get(f"{part}_seconds", 0) for usage in usages) / parallel
        seconds["waiting"] = max(time.monotonic() - self.began - sum(seconds.values()), 0)
        ledger.record_time(seconds)


@contextmanager
def open_driver(
    request: LaunchRequest, ray: RayConnection | None, console: Console, interrupts: Interrupts, began: float
) -> Iterator[Driver]:
    """Plan the sweep, start its executor and record the plan in the folder, whose lock the caller holds.

    Without `ray`, the trials run in this process.
    """
    with _lock_and_fetch(request, console) as (request, lock):
        folder = request.folder
        stored = read_manifest(folder) if holds_sweep(folder) else None
        plan = draft_plan(request, stored)
        executor: Executor
        if ray:
            executor = RayExecutor(request, plan, console, interrupts, ray)
        else:
            executor = InProcessExecutor(request, plan, console, interrupts)
        with closing(executor):
            if not stored:  # A new sweep has trials to run, so its workers start while the data is tokenised.
                executor.start(plan.trials)
            plan, versions = tokenise_plan(plan), plan_versions(plan)
            notices = [*plan.notices, *executor.notices]
            if stored:
                notices += changed_versions(stored, versions)
            if request.from_folder and request.file_is_newer:
                notices.append(f"{request.file} has been edited, which counts only with `shiftsweep run`.")
            for notice in notices:
                console.print(f"Note: {notice}")
            with interrupts.deferred():
                if lock:  # It may have been lost, since planning can take long.
                    lock.check()
                if stored:
                    for notice in separate_copy(folder, plan.config):
                        console.print(f"Note: {notice}")
                    stored = read_manifest(folder)
                manifest, paths, storage = record_plan(
                    request.document, plan, request.file, folder, stored, versions
                )
                sweep = Sweep(manifest, paths)
                ledger = sweep.ledger = Ledger.open(paths.ledger, manifest.id, writing=True)
                record_owner(ledger, paths, storage)
                if not request.from_folder:
                    record_requested_sample(ledger, request.spec.text_sample)
                if request.packed:  # The packed folder disappears with its job.
                    copy_into(folder, user_files(plan, request.module_roots))
                if manifest.home:
                    publish(folder, manifest, user_files(plan, request.module_roots), storage)
                interrupts.resumable = folder
            yield Driver(request, plan, sweep, storage, executor, console, interrupts, lock, began)


@contextmanager
def _lock_and_fetch(
    request: LaunchRequest, console: Console
) -> Iterator[tuple[LaunchRequest, DatabaseLock | None]]:
    """Lock a PostgreSQL ledger, fetch what other machines have done, and yield the updated request."""
    ledger, root, folder = request.spec.ledger, request.spec.storage, request.folder
    if not (ledger and is_postgresql(ledger)):
        yield request, None
        return
    is_stored = holds_sweep(folder)
    home = read_manifest(folder).home if is_stored else home_of(ledger, root, folder)
    # If only the folder has the sweep, the lock just shows that the server is there.
    place = (root, home) if root and home else (socket.gethostname(), str(folder))
    lock = shared_lock(ledger, *place)
    with lock.held():
        if root and home:
            storage = storage_at(root, request.base, home, folder)
            if manifest := read_published(storage):
                recover(manifest, storage, folder, with_models=request.from_folder)
                if not is_stored:
                    console.print(f"Carrying on the sweep that {without_passwords(storage.root)} holds.")
            if request.from_folder:
                request = from_folder(folder, request.trials, request.retry_failed, request.address)
        yield request, lock
