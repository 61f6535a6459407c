"""Synchronisation of MLflow with the ledger during a launch."""

import time

from shiftsweep.infra.tracking.runs import PARENT, RunWriter
from shiftsweep.infra.tracking.sync import RunSync
from shiftsweep.sweeps.store.confirmations import CONFIRM
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.run_views import ConfirmationViews, SearchViews, Views
from shiftsweep.sweeps.tracking.tracked import trials_table

_WORK_PER_PARENT_VIEW = 100


class MlflowSync:
    def __init__(self, sweep: Sweep, confirmation: Ledger | None) -> None:
        """Follow the trials of `confirmation` if it is given, and otherwise those of the search."""
        self._sweep = sweep
        self._parent_with_table: str | None = None
        self._notices: list[str] = []
        self._told: set[str] = set()
        self.is_up_to_date = False
        self._studies: list[Views] = [SearchViews(sweep, sweep.ledger)]
        if runs := confirmation or sweep.ledger.sibling(CONFIRM):
            self._studies.append(ConfirmationViews(sweep, runs))
        self._running = self._studies[1 if confirmation else 0]
        self._running.live, self._parent_is_due = True, 0.0
        self._sync = RunSync(self._connect, self._on_new_runs)

    def start(self) -> None:
        """Bring MLflow up to the ledger, whatever an earlier launch left undone, and keep it there."""
        self._publish_all()
        self._sync.start()

    def update(self, record: TrialRecord) -> None:
        # The parent's view costs a pass over all trials, so a large sweep renews it less often.
        if record.outcome == "complete" and (began := time.monotonic()) >= self._parent_is_due:
            self._sync.publish(self._running.parent())
            self._parent_is_due = began + _WORK_PER_PARENT_VIEW * (time.monotonic() - began)
        self._sync.publish(self._running.child(record))
        if record.progress or record.outcome:
            self._sync.begin()

    def take_notices(self) -> list[str]:
        """Return what the user has not been told yet. A refused login is told at once."""
        if self._sync.is_refused and (cause := self._sync.error):
            self._note_lag(cause)
        new = []
        while self._notices:  # The writer's thread may add one meanwhile.
            if (notice := self._notices.pop(0)) not in self._told:
                self._told.add(notice)
                new.append(notice)
        return new

    def close(self) -> None:
        """Write the last changes, and add a notice if MLflow did not take them."""
        self._running.live = False
        try:
            self._publish_all()
        finally:  # The ledger may be what has failed.
            self._sync.close()
        if self._sync.lacks_numbers:
            self._note_lag(self._sync.error or "it does not answer")
        elif self._sync.lacks_artifacts:
            cause = self._sync.artifact_error or "their store does not answer"
            self._notices.append(
                f"MLflow has all numbers, but not all artifacts ({cause}). `shiftsweep resume` adds them."
            )
        else:
            self.is_up_to_date = True

    def _note_lag(self, cause: str) -> None:
        self._notices.append(f"MLflow is behind ({cause}). `shiftsweep resume` updates it.")

    def _connect(self) -> RunWriter:
        sweep, paths, name = self._sweep, self._sweep.paths, self._sweep.config.experiment_name
        if paths.embedded:
            self._notices += paths.embedded.prepare()
        writer = RunWriter(paths.tracking_uri, name, sweep.manifest.id, paths.artifact_root, paths.storage)
        if writer.experiment != name:
            self._notices.append(
                f"MLflow's experiment {name} is deleted, so the runs are in {writer.experiment}."
            )
        return writer

    def _on_new_runs(self, writer: RunWriter) -> None:
        self._sweep.paths.save_run_ids(writer.experiment_id, writer.run_ids)
        if (parent := writer.run_ids.get(PARENT)) and parent != self._parent_with_table:
            writer.save_table(trials_table(self._sweep, writer.experiment_id, parent))
            self._parent_with_table = parent

    def _publish_all(self) -> None:
        for views in self._studies:
            self._sync.publish(views.parent())
            for record in views.ledger.records.values():
                if record.params:
                    self._sync.publish(views.child(record))
