"""One launch on a sweep's folder: its plan, ledger and Ray, and the trials of a search or a confirmation."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console

from shiftsweep.infra import ray_cluster
from shiftsweep.infra.errors import WorkFailed
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.confirming.design import CONFIRM
from shiftsweep.sweeps.folder.changes import changed_versions
from shiftsweep.sweeps.folder.manifest import Manifest, holds_sweep, read_manifest
from shiftsweep.sweeps.folder.places import LOG
from shiftsweep.sweeps.folder.recording import record_plan
from shiftsweep.sweeps.launch.allocation import Allocation, allocate
from shiftsweep.sweeps.launch.planning import tokenised, untokenised_plan, versions_for
from shiftsweep.sweeps.launch.progress import Progress
from shiftsweep.sweeps.launch.projection import Projection
from shiftsweep.sweeps.launch.request import Request
from shiftsweep.sweeps.launch.supervisor import Queue, Supervisor
from shiftsweep.sweeps.launch.timing import time_spent
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.trainables.libraries import import_libraries

_MOST_REASONS = 5


class Driver:
    """The caller holds the folder's lock."""

    def __init__(self, request: Request, console: Console, interrupts: Interrupts, began: float) -> None:
        self.request, self.console, self._interrupts = request, console, interrupts
        self._began = began  # on the monotonic clock
        self._importing: Callable[[], object] = tuple  # waits until the workers have their libraries

    @contextmanager
    def started(self) -> Iterator[None]:
        request = self.request
        stored = read_manifest(request.folder) if holds_sweep(request.folder) else None
        plan = untokenised_plan(request, stored)
        with ray_cluster.scratch_folder(request.folder) as self._scratch, ExitStack() as self._ray:
            self._on_cluster = request.address is not None or ray_cluster.is_connected()
            if self._on_cluster:
                self._connect()
            machines = ray_cluster.cluster_machines() if self._on_cluster else [ray_cluster.this_machine()]
            self._allocation = allocate(request.document, plan, machines)
            if not stored:  # so there will be trials, whose workers can start while the data is tokenised
                self._start_workers(self._allocation.for_at_most(plan.trials))
            self.plan, self._versions = tokenised(plan), versions_for(plan)
            self._print_notices(stored)
            with self._interrupts.deferred():
                self._record(stored)
            yield

    @contextmanager
    def mirrored(self, confirmation: Ledger | None = None) -> Iterator[None]:
        """MLflow follows the ledger within this block. `confirmation` is given if that is what runs."""
        others = confirmation or self.ledger.sibling(CONFIRM)
        self._projection = Projection(self.manifest, self.places, self.ledger, others, bool(confirmation))
        try:
            yield
        finally:
            self._tracking_error = self._projection.close()
            if self._tracking_error:
                self.console.print(
                    f"Note: MLflow is behind ({self._tracking_error}). `shiftsweep resume` updates it."
                )

    def work_through(self, ledger: Ledger, storage: Storage, queue: Queue, progress: Progress) -> Supervisor:
        def on_change(record: TrialRecord) -> None:
            self._projection.update(record)
            progress.on_change(record)

        allocation = self._allocation.for_at_most(progress.planned)
        supervisor = Supervisor(queue, ledger, storage, allocation.parallel, self._versions, on_change)
        if not supervisor.is_done:
            self.console.print(f"{progress.headline()}, {allocation}, in {self.request.folder}")
            self._connect()
            self._projection.start()  # not sooner: Ray forks, and changes HOME, while it starts
            start = time.monotonic() - self._began
            with progress:
                self._run_trials(supervisor, storage, allocation, progress)
            own = (record for record in ledger.records.values() if record.launch == ledger.launch)
            ledger.note_time(time_spent(start, time.monotonic() - self._began, own, allocation.parallel))
            with self._interrupts.deferred():
                self._ray.close()  # while MLflow takes the last runs
        return supervisor

    def write_report(self) -> str | None:
        """Its path. The trials' work is done, so a report that fails is only a note."""
        from shiftsweep.sweeps.reporting.writing import report_after_launch

        path, notices = report_after_launch(self.manifest, self.places, to_mlflow=not self._tracking_error)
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
            f"{what}.{''.join(reasons[:_MOST_REASONS])}\nThe log is {folder / LOG}. "
            f"Once the cause is gone: shiftsweep {command} {shlex.quote(str(folder))} --retry-failed"
        )

    def _print_notices(self, stored: Manifest | None) -> None:
        for notice in (*self.plan.notices, *(changed_versions(stored, self._versions) if stored else ())):
            self.console.print(f"Note: {notice}")
        if self.request.from_folder and self.request.file_is_newer:
            self.console.print(
                f"Note: {self.request.file} has been edited, which counts only with `shiftsweep run`."
            )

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
        self.manifest, self.places, self.storage = record_plan(
            request.document, self.plan, request.file, request.folder, stored, self._versions
        )
        self.ledger = Ledger.open(self.places.ledger, self.manifest.id, writing=True)
        self._interrupts.resumable = request.folder

    def _run_trials(
        self, supervisor: Supervisor, storage: Storage, allocation: Allocation, progress: Progress
    ) -> None:
        from shiftsweep.sweeps.launch.shipping import Shipper
        from shiftsweep.sweeps.launch.tuning import run_trials

        shipper = Shipper(self.plan, storage, self.request.base, allocation.threads, self._on_cluster)
        self._importing()  # or Tune would start other workers beside them
        with self._interrupts.deferred():
            run_trials(
                supervisor,
                shipper.config_for,
                allocation,
                self._scratch,
                self._interrupts,
                on_tick=lambda: progress.tick(supervisor.running),
            )
