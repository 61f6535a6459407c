"""Locking a sweep's folder for the length of a launch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import make_private_folder
from shiftsweep.infra.lock import driver_lock
from shiftsweep.sweeps.store.manifest import NAME, holds_sweep
from shiftsweep.sweeps.store.paths import LOCK, LOG


@contextmanager
def taken(folder: Path) -> Iterator[None]:
    """Create and lock the folder. If the input turns out to be wrong, no empty folder is left behind."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    is_sweep = holds_sweep(folder)
    refuse_foreign(folder)
    try:
        make_private_folder(folder)
        (folder / LOCK).touch()
    except OSError as error:
        fix = "Copy it to a writable place, and name the copy." if is_sweep else "Name another with --dir."
        raise InputError(f"{folder} cannot be written: {error.strerror}. {fix}") from None
    with driver_lock(folder / LOCK):
        try:
            yield
        except InputError:
            if {path.name for path in folder.iterdir()} <= {LOCK, LOG}:
                for name in (LOG, LOCK):
                    (folder / name).unlink(missing_ok=True)
                for path in created:
                    with suppress(OSError):
                        path.rmdir()
            raise


def refuse_foreign(folder: Path) -> None:
    if not folder.is_dir() or holds_sweep(folder):
        return
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    # With a lock and no trials, it is what a launch that was killed at its very start left.
    if names and (LOCK not in names or "trials" in names):
        raise InputError(f"{folder} is not empty and has no {NAME}. Name a new or empty folder with --dir.")
