"""Opening the Optuna storage that holds a ledger: a journal file, or a database."""

import os
from pathlib import Path

from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from shiftsweep.infra.database import engine_options
from shiftsweep.infra.errors import InputError, first_line


class _NoLock(JournalFileOpenLock):
    """The folder's lock admits one writer, and Optuna's own would outlive a killed one by 30 s."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def open_storage(location: Path | str, *, writing: bool) -> BaseStorage:
    try:
        if isinstance(location, str):
            return RDBStorage(location, engine_options(location), skip_table_creation=not writing)
        if writing and location.exists():
            _cut_half_written_line(location)
        return JournalStorage(JournalFileBackend(str(location), _NoLock(str(location))))
    except Exception as error:  # SQLAlchemy, its drivers and the journal's parser share no base class
        is_database = isinstance(location, str)
        fix = "Check `ledger`, its server and driver." if is_database else "Restore it from a copy."
        raise InputError(f"The ledger {location} does not open ({first_line(error)}). {fix}") from error


def _cut_half_written_line(journal: Path) -> None:
    """A kill or a full disk leaves one. Optuna reads past it, but would append to it."""
    content = journal.read_bytes()
    if not content.endswith(b"\n"):
        os.truncate(journal, content.rfind(b"\n") + 1)
