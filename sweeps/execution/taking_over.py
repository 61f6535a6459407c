"""Taking a PostgreSQL ledger's lock, and catching up with what other machines have done to a sweep."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from shiftsweep.infra.database import DatabaseLock, is_postgresql
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.planning.request import Request, from_folder
from shiftsweep.sweeps.store.manifest import holds_sweep, read_manifest
from shiftsweep.sweeps.store.paths import home_of, shared_lock, storage_at
from shiftsweep.sweeps.store.portable import published, recover


@contextmanager
def taken_over(request: Request, console: Console) -> Iterator[tuple[Request, DatabaseLock | None]]:
    """Yields the request as the folder now has it, and the lock."""
    ledger, written, folder = request.spec.ledger, request.spec.storage, request.folder
    if not (ledger and is_postgresql(ledger)):
        yield request, None
        return
    is_stored = holds_sweep(folder)
    home = read_manifest(folder).home if is_stored else home_of(ledger, written, folder)
    # Where only the folder has the sweep, the lock just shows that the server is there.
    place = (written, home) if written and home else (socket.gethostname(), str(folder))
    with (lock := shared_lock(ledger, *place)).held():
        if written and home:
            storage = storage_at(written, request.base, home, folder)
            if manifest := published(storage):
                recover(manifest, storage, folder, with_models=request.from_folder)
                if not is_stored:
                    console.print(f"Carrying on the sweep that {without_passwords(storage.root)} holds.")
            if request.from_folder:
                request = from_folder(folder, request.trials, request.retry_failed, request.address)
        yield request, lock
