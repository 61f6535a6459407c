"""The lock that admits one driver to a folder. The system frees it when its holder dies."""

import errno
import fcntl
from contextlib import AbstractContextManager
from pathlib import Path

from shiftsweep.infra.errors import InputError

# A launch right after a kill can meet the dying driver, or a reader that is calling `is_held`.
TIMEOUT_SECONDS = 3.0
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def driver_lock(path: Path) -> AbstractContextManager[object]:
    """Acquire the lock, and return a context manager that releases it."""
    from filelock import FileLock, Timeout

    try:
        return FileLock(path, fallback_to_soft=False).acquire(TIMEOUT_SECONDS)
    except Timeout:
        raise already_running(path.parent) from None
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise
        raise InputError(
            f"{path.parent} is on a file system without file locks, so two drivers could write it at once. "
            "Mount it with `flock`, or put --dir on a local disk and name the shared one in `storage`."
        ) from error


def already_running(sweep: object) -> InputError:
    return InputError(
        f"{sweep}: another driver is running this sweep. "
        "Watch it with `shiftsweep status`, or stop it before starting a new one."
    )


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    # filelock has no shared mode, so readers would see each other, and it fails in a read-only folder.
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:  # Without locks, no driver can have started.
        if error.errno not in _NO_LOCKS:
            raise
    return False
