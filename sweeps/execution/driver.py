"""One launch on a sweep's folder: its plan, ledger and Ray, and the trials of a search or a confirmation."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from rich.console import Console

from shiftsweep.infra import ray_cluster
from shiftsweep.infra.errors import Outage, WorkFailed
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.execution.cluster import Nodes
from shiftsweep.sweeps.execution.progress import Progress
from shiftsweep.sweeps.execution.supervisor import Queue, Supervisor
from shiftsweep.sweeps.execution.taking_over import taken_over
from shiftsweep.sweeps.execution.time_limits import Clocks
from shiftsweep.sweeps.execution.timing import time_spent
from shiftsweep.sweeps.planning.allocation import Allocation, allocate
from shiftsweep.sweeps.planning.changes import changed_versions
from shiftsweep.sweeps.planning.planner import tokenised, untokenised_plan, versions_for
from shiftsweep.sweeps.planning.recording import record_plan
from shiftsweep.sweeps.planning.request import Request
from shiftsweep.sweeps.planning.user_files import own_files
from shiftsweep.sweeps.store.confirmations import CONFIRM
from shiftsweep.sweeps.store.copies import note_owner, separate_copy
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import NAME, Manifest, holds_sweep, read_manifest
from shiftsweep.sweeps.store.paths import RUN_IDS
from shiftsweep.sweeps.store.portable import copy_into, publish
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.tracking.sync import MlflowSync
from shiftsweep.sweeps.tracking.text_samples import note_requested_sample
from shiftsweep.trainables.libraries import import_libraries

_MOST_REASONS = 5


class Driver:
    """The caller holds the folder's lock."""

    def __init__(self, request: Request, console: Console, interrupts: Interrupts, began: float) -> None:
        self.request, self.console, self._interrupts = request, console, interrupts
        self._began = began  # on the monotonic clock
        self.has_run_trials = False
        self._importing: Callable[[], object] = tuple  # waits until the workers have their libraries

    @contextmanager
    def started(self) -> Iterator[None]:
        with ExitStack() as stack:
            self.request, self._shared_lock = stack.enter_context(taken_over(self.request, self.console))
            request = self.request
            stored = read_manifest(request.folder) if holds_sweep(request.folder) else None
            plan = untokenised_plan(request, stored)
            self._scratch = stack.enter_context(ray_cluster.scratch_folder(request.folder))
            self._ray = stack.enter_context(ExitStack())
            self._on_cluster = request.address is not None or ray_cluster.is_connected()
            if self._on_cluster:
                self._connect()
                self._nodes = Nodes(request, plan)
                self._allocation, remarks = self._nodes.allocation, self._nodes.notices
            else:
                self._allocation, remarks = allocate(request.document, plan, [ray_cluster.this_machine()]), []
            if not stored:  # so there will be trials, whose workers can start while the data is tokenised
                self._start_workers(self._allocation.for_at_most(plan.trials))
            self.plan, self._versions = tokenised(plan), versions_for(plan)
            self._print_notices(stored, remarks)
            with self._interrupts.deferred():
                self._record(stored)
            yield

    @contextmanager
    def mirrored(self, confirmation: Ledger | None = None) -> Iterator[None]:
        """MLflow follows the ledger within this block. `confirmation` is given if that is what runs."""
        others = confirmation or self.ledger.sibling(CONFIRM)
        self._mlflow = MlflowSync(self.manifest, self.paths, self.ledger, others, bool(confirmation))
        try:
            yield
        finally:
            self._tracking_error = self._mlflow.close()
            for notice in self._mlflow.notices:
                self.console.print(f"Note: {notice}")
            if self.manifest.home and (run_ids := self.request.folder / RUN_IDS).exists():
                with suppress(Outage):  # only `status` on another machine misses them
                    self.storage.put(RUN_IDS, run_ids)
            if self._tracking_error:
                self.console.print(
                    f"Note: MLflow is behind ({self._tracking_error}). `shiftsweep resume` updates it."
                )

    def work_through(self, ledger: Ledger, storage: Storage, queue: Queue, progress: Progress) -> Supervisor:
        def on_change(record: TrialRecord) -> None:
            self._mlflow.update(record)
            progress.on_change(record)

        allocation = self._allocation.for_at_most(progress.planned)
        search = self.plan.spec.search
        clocks = Clocks(ledger, search.time_limit if ledger is self.ledger else None, search.trial_time_limit)
        supervisor = Supervisor(
            queue, ledger, storage, allocation.parallel, clocks, self._versions, on_change
        )
        if not supervisor.is_done:
            self.console.print(f"{progress.headline()}, {allocation}, in {self.request.folder}")
            self._connect()
            self._mlflow.start()  # not sooner: Ray forks, and changes HOME, while it starts
            start = time.monotonic() - self._began
            self.has_run_trials = True
            with progress:
                self._run_trials(supervisor, storage, allocation, progress)
            clocks.note()
            own = (record for record in ledger.records.values() if record.launch == ledger.launch)
            ledger.note_time(time_spent(start, time.monotonic() - self._began, own, allocation.parallel))
            with self._interrupts.deferred():
                self._ray.close()  # while MLflow takes the last runs
        return supervisor

    def write_report(self) -> str | None:
        """Its path. The trials' work is done, so a report that fails is only a note."""
        from shiftsweep.sweeps.reporting.report import report_after_launch

        path, notices = report_after_launch(self.manifest, self.paths, to_mlflow=not self._tracking_error)
        for notice in notices:
            self.console.print(f"Note: {notice}")
        return path

    def failure(self, what: str, ledger: Ledger, command: str) -> WorkFailed:
        folder = self.request.folder
        failed = [record for record in ledger.records.values() if record.outcome == "failed"]
        first_with = {record.reason: record.number for record in reversed(failed)}
        noun = "trial" if ledger is self.ledger else "run"
        reasons = [f"\n  {noun} {number}: {reason}" for reason, number in first_with.items()]
        return WorkFailed(
            f"{what}.{''.join(reasons[:_MOST_REASONS])}\n"
            f"For the log and the tracebacks: shiftsweep logs {shlex.quote(str(folder))}\n"
            f"Once the cause is gone: shiftsweep {command} {shlex.quote(str(folder))} --retry-failed"
        )

    def _print_notices(self, stored: Manifest | None, remarks: list[str]) -> None:
        for notice in (
            *self.plan.notices,
            *remarks,
            *(changed_versions(stored, self._versions) if stored else ()),
        ):
            self.console.print(f"Note: {notice}")
        if self.request.from_folder and self.request.file_is_newer:
            self.console.print(
                f"Note: {self.request.file} has been edited, which counts only with `shiftsweep run`."
            )

    def reach(self) -> None:
        """Raises `Unreachable` unless ledger and storage answer."""
        if self._shared_lock:
            self._shared_lock.is_held()
        self.paths.storage.has(NAME)

    def _start_workers(self, allocation: Allocation) -> None:
        self._connect()
        # A library could start CUDA before the worker is told which GPU is its own.
        if not (allocation.gpus or self._on_cluster):
            self._importing = ray_cluster.on_idle_workers(import_libraries, allocation.parallel)

    def _connect(self) -> None:
        # Cut short, `ray.init` would leave its processes behind.
        with self._interrupts.deferred():
            self._ray.enter_context(ray_cluster.connected(self.request.address, self._scratch))
            self._interrupts.install()

    def _record(self, stored: Manifest | None) -> None:
        request = self.request
        if self._shared_lock:  # planning can take long
            self._shared_lock.check()
        if stored:
            for notice in separate_copy(request.folder, self.plan.config):
                self.console.print(f"Note: {notice}")
            stored = read_manifest(request.folder)
        self.manifest, self.paths, self.storage = record_plan(
            request.document, self.plan, request.file, request.folder, stored, self._versions
        )
        self.ledger = Ledger.open(self.paths.ledger, self.manifest.id, writing=True)
        note_owner(self.ledger, self.paths, self.storage)
        if not request.from_folder:
            note_requested_sample(self.ledger, request.spec.text_sample)
        if request.packed:  # which goes with its job
            copy_into(request.folder, own_files(self.plan, request.module_roots))
        if self.manifest.home:
            publish(request.folder, self.manifest, own_files(self.plan, request.module_roots), self.storage)
        self._interrupts.resumable = request.folder

    def _run_trials(
        self, supervisor: Supervisor, storage: Storage, allocation: Allocation, progress: Progress
    ) -> None:
        from shiftsweep.sweeps.execution.shipping import Shipper
        from shiftsweep.sweeps.execution.tuning import run_trials

        shipper = Shipper(self.plan, storage, self.request.module_roots, allocation.threads, self._on_cluster)

        def on_tick() -> None:
            progress.tick(supervisor.running)
            if self._shared_lock:
                self._shared_lock.check()
            for notice in self._nodes.follow(supervisor) if self._on_cluster else ():
                self.console.print(f"Note: {notice}")

        self._importing()  # or Tune would start other workers beside them
        with self._interrupts.deferred():
            run_trials(supervisor, shipper.config_for, allocation, self._scratch, self._interrupts, on_tick)
