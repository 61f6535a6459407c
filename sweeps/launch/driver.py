"""One launch of a sweep, from its plan to its last trial or an interruption."""

import shlex
from contextlib import ExitStack

from rich.console import Console

from shiftsweep.infra import ray_cluster
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.sweeps.folder.changes import changed_versions
from shiftsweep.sweeps.folder.manifest import Manifest, holds_sweep, read_manifest
from shiftsweep.sweeps.folder.places import LOG
from shiftsweep.sweeps.folder.recording import record_plan
from shiftsweep.sweeps.launch.allocation import allocate
from shiftsweep.sweeps.launch.planning import plan_for, versions_for
from shiftsweep.sweeps.launch.progress import Progress
from shiftsweep.sweeps.launch.projection import Projection
from shiftsweep.sweeps.launch.request import Request
from shiftsweep.sweeps.launch.supervisor import Supervisor
from shiftsweep.sweeps.results import Results, SweepFailed, results_of
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.sweeps.wording import counted


class Driver:
    """The caller holds the folder's lock."""

    def __init__(self, request: Request, console: Console, interrupts: Interrupts) -> None:
        self._request, self._console, self._interrupts = request, console, interrupts
        self.is_recorded = False  # whether `resume` would now do what was asked

    def run(self) -> Results:
        request = self._request
        stored = read_manifest(request.folder) if holds_sweep(request.folder) else None
        self._plan = plan_for(request, stored)
        self._versions = versions_for(self._plan)
        for notice in (*self._plan.notices, *(changed_versions(stored, self._versions) if stored else ())):
            self._console.print(f"Note: {notice}")

        if request.from_folder and request.file_is_newer:
            self._console.print(
                f"Note: {request.file} has been edited, which counts only with `shiftsweep run`."
            )

        with ray_cluster.scratch_folder(request.folder) as self._scratch, ExitStack() as self._ray:
            self._on_cluster = request.address is not None or ray_cluster.is_connected()
            if self._on_cluster:
                self._connect()
            machines = ray_cluster.cluster_machines() if self._on_cluster else [ray_cluster.this_machine()]
            self._allocation = allocate(request.document, self._plan, machines)
            with self._interrupts.deferred():
                self._open_ledger(stored)
            return self._supervise()

    def _connect(self) -> None:
        # Cut short, `ray.init` would leave its processes behind.
        with self._interrupts.deferred():
            self._ray.enter_context(ray_cluster.connected(self._request.address, self._scratch))
            self._interrupts.install()

    def _open_ledger(self, stored: Manifest | None) -> None:
        request = self._request
        self._manifest, self._places, self._storage = record_plan(
            request.document, self._plan, request.file, request.folder, stored, self._versions
        )
        ledger = Ledger.open(self._places.ledger, self._manifest.id, writing=True)
        self._ledger = ledger.adapted(self._plan.space, request.retry_failed)
        self._ledger.begin_launch(self._storage.token)
        self.is_recorded = True

    def _supervise(self) -> Results:
        plan, ledger = self._plan, self._ledger
        projection = Projection(self._manifest, self._places, ledger)
        progress = Progress(self._console, ledger.records, plan.trials, plan.space.searched, plan.directions)

        def on_change(record: TrialRecord) -> None:
            projection.update(record)
            progress.on_change(record)

        supervisor = Supervisor(
            plan, ledger, self._storage, self._allocation.parallel, self._versions, on_change
        )
        try:
            if not supervisor.is_done:
                self._announce()
                self._connect()
                projection.start()  # not sooner: Ray forks, and changes HOME, while it starts
                with progress:
                    self._run_trials(supervisor, progress)
        finally:
            if error := projection.close():
                self._console.print(
                    f"Note: MLflow is behind ({error}). `shiftsweep resume` brings it up to date."
                )
        results = results_of(self._manifest, self._places, ledger, live=False)
        if results.state != "complete":
            raise self._failure(supervisor, results)
        return results

    def _announce(self) -> None:
        done = sum(bool(record.outcome) for record in self._ledger.records.values())
        total = counted(max(self._plan.trials, len(self._ledger.records)), "trial")
        work = f"Resuming, with {done} of {total} done" if self._ledger.records else f"Running {total}"
        self._console.print(f"{work}, {self._allocation}, in {self._request.folder}")

    def _run_trials(self, supervisor: Supervisor, progress: Progress) -> None:
        from shiftsweep.sweeps.launch.shipping import Shipper
        from shiftsweep.sweeps.launch.tuning import run_trials

        allocation = self._allocation
        shipper = Shipper(self._plan, self._storage, self._request.base, allocation.threads, self._on_cluster)
        with self._interrupts.deferred():
            run_trials(
                supervisor,
                shipper.config_for,
                allocation,
                self._scratch,
                self._interrupts,
                on_tick=lambda: progress.tick(supervisor.running),
            )

    def _failure(self, supervisor: Supervisor, results: Results) -> SweepFailed:
        records, folder = self._ledger.records, self._request.folder
        failed = supervisor.failures or [n for n, record in records.items() if record.outcome == "failed"]
        trial_with = {records[number].reason: number for number in reversed(failed)}
        reasons = "".join(f"\n  trial {number}: {reason}" for reason, number in list(trial_with.items())[:5])
        what = "No trial completed"
        if len(records) < results.planned_trials:
            what = f"The first {len(failed)} trials all failed, so the sweep stopped"
        return SweepFailed(
            f"{what}.{reasons}\nThe log is {folder / LOG}. "
            f"Once the cause is gone: shiftsweep resume {shlex.quote(str(folder))} --retry-failed\n"
            "Other settings make another sweep, which needs another `name` or --dir.",
            results,
        )
