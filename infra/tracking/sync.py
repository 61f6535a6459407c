"""A thread that writes to MLflow, so that MLflow can neither slow a sweep nor end one."""

import logging
import threading
from collections.abc import Callable

from shiftsweep.infra.errors import first_line
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.infra.tracking.runs import RunView, RunWriter

log = logging.getLogger(__name__)

_LONGEST_DELAY_SECONDS = 15.0
_PAUSE_SECONDS = 2.0
_PAUSE_AFTER_ERROR_SECONDS = 10.0
_STALLED_SECONDS = 60.0
_GROWTH_TO_ANNOUNCE = 1.1


class RunSync:
    """Keeps the latest view of each run until it is written, and calls `on_new_runs` when runs are added."""

    def __init__(self, connect: Callable[[], RunWriter], on_new_runs: Callable[[RunWriter], None]) -> None:
        self._connect = connect
        self._on_new_runs = on_new_runs
        self._writer: RunWriter | None = None
        self._announced = 0
        self._pending: dict[str, RunView] = {}
        self._lock = threading.Lock()
        self._may_begin, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="mlflow", daemon=True)
        self.error: str | None = None

    def start(self) -> None:
        """Start the thread. Importing MLflow would slow the workers' start, so it first waits for `begin`."""
        if self._thread.ident is None:
            self._thread.start()

    def begin(self) -> None:
        self._may_begin.set()

    def publish(self, view: RunView) -> None:
        with self._lock:
            self._pending[view.key] = view

    def close(self) -> bool:
        """Wait for one last pass as long as it makes progress, and return whether MLflow is up to date."""
        self._closing.set()
        self.begin()
        self.start()
        remaining = None
        while self._thread.is_alive() and remaining != len(self._pending):
            remaining = len(self._pending)
            self._thread.join(_STALLED_SECONDS)
        return not self._pending

    def _work(self) -> None:
        self._may_begin.wait(_LONGEST_DELAY_SECONDS)
        while not self._closing.is_set():
            self._write_pending()
            self._closing.wait(_PAUSE_AFTER_ERROR_SECONDS if self.error else _PAUSE_SECONDS)
        self._write_pending()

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
                self.error = without_passwords(first_line(error))
                # A failed call may have taken effect, so the next writer looks at the runs afresh.
                was_connected, self._writer = self._writer is not None, None
                if not was_connected or not view.parent:
                    return

    def _write(self, view: RunView, is_last: bool) -> None:
        self._writer = self._writer or self._connect()
        self._writer.write(view)
        # Announcing costs a pass over all runs.
        if len(self._writer.run_ids) > self._announced * (1 if is_last else _GROWTH_TO_ANNOUNCE):
            self._on_new_runs(self._writer)
            self._announced = len(self._writer.run_ids)
        with self._lock:
            if self._pending[view.key] is view:
                del self._pending[view.key]
