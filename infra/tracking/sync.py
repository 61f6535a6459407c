"""A thread that writes to MLflow, so that MLflow can neither slow a sweep nor end one."""

import logging
import threading
import time
from collections.abc import Callable

from shiftsweep.infra.tracking.client import cause_of, is_refusal
from shiftsweep.infra.tracking.runs import RunView, RunWriter

log = logging.getLogger(__name__)

_LONGEST_DELAY_SECONDS = 15.0
_PAUSE_SECONDS = 2.0
_PAUSE_AFTER_ERROR_SECONDS = 10.0
_PAUSE_AFTER_ARTIFACT_ERROR_SECONDS = 60.0
_ARTIFACT_ERRORS_IN_A_PASS = 2  # The first may be one run's own fault.
_STALLED_SECONDS = 60.0
_GROWTH_TO_ANNOUNCE = 1.1


class RunSync:
    """Keeps the latest view of each run until it is written, and calls `on_new_runs` when runs are added.

    Numbers are written first. Artifacts often go to another service, whose failure must not hold them up.
    """

    def __init__(self, connect: Callable[[], RunWriter], on_new_runs: Callable[[RunWriter], None]) -> None:
        self._connect = connect
        self._on_new_runs = on_new_runs
        self._writer: RunWriter | None = None
        self._announced = 0
        self._pending: dict[str, RunView] = {}
        self._parents: dict[str, RunView] = {}
        self._lacking_artifacts: dict[str, RunView] = {}
        self._artifacts_are_due = 0.0
        self._lock = threading.Lock()
        self._may_begin, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="mlflow", daemon=True)
        self.error: str | None = None
        self.artifact_error: str | None = None
        self.is_refused = False

    def start(self) -> None:
        """Start the thread. Importing MLflow would slow the workers' start, so it first waits for `begin`."""
        if self._thread.ident is None:
            self._thread.start()

    def begin(self) -> None:
        self._may_begin.set()

    def publish(self, view: RunView) -> None:
        with self._lock:
            self._pending[view.key] = view
            if not view.parent:
                self._parents[view.key] = view

    def close(self) -> None:
        """Wait for one last pass, as long as it makes progress."""
        self._closing.set()
        self.begin()
        self.start()
        remaining = None
        while self._thread.is_alive() and remaining != (len(self._pending), len(self._lacking_artifacts)):
            remaining = len(self._pending), len(self._lacking_artifacts)
            self._thread.join(_STALLED_SECONDS)

    @property
    def lacks_numbers(self) -> bool:
        return bool(self._pending)

    @property
    def lacks_artifacts(self) -> bool:
        return bool(self._lacking_artifacts)

    def _work(self) -> None:
        self._may_begin.wait(_LONGEST_DELAY_SECONDS)
        while not self._closing.is_set():
            self._write_pending()
            if time.monotonic() >= self._artifacts_are_due:
                self._write_artifacts()
            self._closing.wait(_PAUSE_AFTER_ERROR_SECONDS if self.error else _PAUSE_SECONDS)
        self._write_pending()
        if self.error:  # If runs have been deleted meanwhile, a new writer replaces them.
            self._write_pending()
        self._write_artifacts()

    def _write_pending(self) -> None:
        with self._lock:  # Parents are written before their children.
            keys = sorted(self._pending, key=lambda key: self._pending[key].parent is not None)
        self.error = None
        for key in keys:
            view = self._pending[key]  # The view may have been replaced during this pass.
            try:
                self._write(view, is_last=key == keys[-1])
            except Exception as error:
                log.warning("MLflow did not take run %s", view.name, exc_info=True)
                self.error, self.is_refused = cause_of(error), is_refusal(error)
                # A failed call may have taken effect, so the next writer looks at the runs afresh.
                was_connected, self._writer = self._writer is not None, None
                if not was_connected or not view.parent or self.is_refused:
                    return

    def _write(self, view: RunView, is_last: bool) -> None:
        writer = self._writer = self._writer or self._new_writer()
        self._write_numbers(writer, view)
        # Announcing costs a pass over all runs.
        if len(writer.run_ids) > self._announced * (1 if is_last else _GROWTH_TO_ANNOUNCE):
            self._on_new_runs(writer)
            self._announced = len(writer.run_ids)
        with self._lock:
            if self._pending[view.key] is view:
                del self._pending[view.key]

    def _new_writer(self) -> RunWriter:
        writer, self._announced = self._connect(), 0
        with self._lock:
            parents = list(self._parents.values())
        for parent in parents:  # A child needs its parent, which may have been deleted.
            self._write_numbers(writer, parent)
        return writer

    def _write_numbers(self, writer: RunWriter, view: RunView) -> None:
        if writer.write_numbers(view):
            self._lacking_artifacts.pop(view.key, None)
        else:
            self._lacking_artifacts[view.key] = view

    def _write_artifacts(self) -> None:
        errors = 0
        for key, view in list(self._lacking_artifacts.items()):
            if not self._writer or errors == _ARTIFACT_ERRORS_IN_A_PASS:
                return
            try:
                self._writer.write_artifacts(view)
                del self._lacking_artifacts[key]
            except Exception as error:
                log.warning("MLflow did not take the artifacts of run %s", view.name, exc_info=True)
                self.artifact_error, errors = cause_of(error), errors + 1
                self._artifacts_are_due = time.monotonic() + _PAUSE_AFTER_ARTIFACT_ERROR_SECONDS
                self._lacking_artifacts[key] = self._lacking_artifacts.pop(key)  # It goes to the back.
