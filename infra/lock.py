"""One driver to a folder. The system frees the lock when its holder dies, however that happens."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from shiftsweep.infra.errors import InputError

# A relaunch right after a kill can meet the dying driver, or a reader's probe.
_PATIENCE_SECONDS = 3.0


@contextmanager
def driver_lock(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        take(str(path.parent), lambda: _try_lock(file, fcntl.LOCK_EX))
        yield


def take(sweep: str, try_lock: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not try_lock():
        if time.monotonic() > deadline:
            raise InputError(
                f"{sweep}: another driver is running this sweep. "
                "Watch it with `shiftsweep status`, or stop it before starting a new one."
            )
        time.sleep(0.1)


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open() as file:
        return not _try_lock(file, fcntl.LOCK_SH)


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
