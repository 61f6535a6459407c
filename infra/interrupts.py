"""Turning SIGINT and SIGTERM into an orderly stop."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """The user or a scheduler asked the sweep to stop. Exit status 128 plus the signal's number."""

    def __init__(self, signal_number: int, folder: Path | None) -> None:
        super().__init__()
        self.signal_number = signal_number
        self.folder = folder


class Interrupts:
    """While entered, a signal raises `Interrupted` at once, or inside `deferred` at the next `check`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.resumable: Path | None = None  # a folder, once it holds a sweep that `resume` can continue
        self._deferring = False

    def __enter__(self) -> "Interrupts":
        self._before = {number: signal.getsignal(number) for number in _SIGNALS}
        self.install()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if _in_main_thread():
            for number, handler in self._before.items():
                signal.signal(number, handler)
        if isinstance(error, SystemExit) and error.code == signal.SIGTERM:
            self.received = signal.SIGTERM  # met the handler that `ray.init` sets
        # Libraries swallow exceptions or wrap them in their own; the signal is the real cause.
        if not isinstance(error, Interrupted):
            self.check()

    def install(self) -> None:
        """Set the handlers; needed again after `ray.init`, which replaces them."""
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
            os._exit(128 + number)  # a second Ctrl-C; the sweep survives this as it does a kill
        self.received = self.received or number
        if not self._deferring:
            self.check()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
