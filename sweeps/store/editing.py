"""Opening a sweep for a command that changes it without running trials."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from shiftsweep.infra.lock import driver_lock
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.sweeps.store.copies import separate_copy
from shiftsweep.sweeps.store.paths import LOCK, LOG
from shiftsweep.sweeps.store.portable import read_published, recover
from shiftsweep.sweeps.store.sweep import Sweep


@contextmanager
def editing_sweep(folder: Path) -> Iterator[tuple[Sweep, list[str]]]:
    """Lock the sweep, since a launch would delete weights meanwhile. Yield it with any notices."""
    paths = Sweep.open(folder).paths
    with ExitStack() as stack:
        stack.enter_context(driver_lock(folder / LOCK))
        if paths.shared_lock:
            stack.enter_context(paths.shared_lock.held())
            if published := read_published(paths.storage):  # Another machine may have changed it.
                recover(published, paths.storage, folder, with_models=False)
        stack.enter_context(quietly(folder / LOG))
        notices = separate_copy(folder)
        yield Sweep.open(folder), notices
