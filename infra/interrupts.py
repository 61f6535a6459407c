"""Handlers that turn SIGINT and SIGTERM into an orderly stop."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from shiftsweep.infra.errors import causes_of
from shiftsweep.infra.notebook import in_notebook

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """The user or a scheduler asked the sweep to stop. The exit status is 128 plus the signal's number."""

    def __init__(self, signal_number: int, folder: Path | None) -> None:
        super().__init__()
        self.signal_number = signal_number
        self.folder = folder

    def _render_traceback_(self) -> list[str]:
        """Return what IPython shows in place of the traceback."""
        return [
            f"Interrupted. Run the cell again to resume the sweep in {self.folder}"
            if self.folder
            else "Interrupted."
        ]


class Interrupts:
    """A context in which a signal raises `Interrupted`: at once, or within `deferred` at the next `check`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.resumable: Path | None = None  # The sweep's folder, once `resume` can continue it.
        self._deferring = False
        self._previous_handlers = {number: signal.getsignal(number) for number in _SIGNALS}

    def __enter__(self) -> "Interrupts":
        self.install()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if _in_main_thread():
            for number, handler in self._previous_handlers.items():
                signal.signal(number, handler)
        if isinstance(error, SystemExit) and error.code == signal.SIGTERM:
            self.received = signal.SIGTERM  # The handler that `ray.init` sets got the signal.
        # Libraries swallow exceptions or wrap them in their own, but the signal is the real cause.
        if not isinstance(error, Interrupted):
            self.check()

    def install(self) -> None:
        """Set the handlers. This is needed again after `ray.init`, which replaces them."""
        if _in_main_thread():
            for number in _SIGNALS:
                signal.signal(number, self._handle)

    def check(self) -> None:
        if self.received is not None:
            raise Interrupted(self.received, self.resumable)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self.check()
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        self.check()

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if self.received == number == signal.SIGINT:
            if not in_notebook():  # A kernel must live on, as it holds the user's variables.
                os._exit(128 + number)  # A second Ctrl-C exits at once, which a sweep survives like a kill.
            if _is_stopping():
                return
        self.received = self.received or number
        if not self._deferring:
            self.check()


def _is_stopping() -> bool:
    """Return whether the code that a signal has reached is cleaning up after an earlier one."""
    error = sys.exception()
    return error is not None and any(isinstance(cause, Interrupted) for cause in causes_of(error))


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
