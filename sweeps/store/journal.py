"""Opening the Optuna storage that holds a ledger: a journal file, or a database."""

import json
import os
from pathlib import Path
from typing import Any

from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from shiftsweep.infra.database import Locked, engine_options, noticing_locks
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.passwords import for_sqlalchemy

STARTED_BY = "launch"  # This attribute is the last to be written before a trial runs.


class _Journal(JournalFileBackend):
    """A journal file without Optuna's lock, which would outlive a killed driver by 30 s.

    The folder's lock already admits only one writer. It syncs to disk only where other files depend on it,
    as at a trial's start and end. A power cut may lose the entries in between, which the trial reports again.
    """

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with Path(self._file_path).open("a", encoding="ascii", newline="") as file:
            file.write("".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs))
            if any(map(_needs_sync, logs)):
                file.flush()
                os.fsync(file.fileno())


def _needs_sync(log: dict[str, Any]) -> bool:
    """Return whether an entry changes a study, or starts or ends a trial."""
    if "trial_id" in log:
        return "state" in log or STARTED_BY in log.get("user_attr", ())
    return "datetime_start" not in log  # Only the entry that creates a trial has that key.


def open_storage(location: Path | str, *, writing: bool) -> BaseStorage:
    try:
        if isinstance(location, str):
            url = for_sqlalchemy(location)
            with noticing_locks(location):
                return RDBStorage(url, engine_options(url), skip_table_creation=not writing)
        if writing and location.exists():
            _cut_half_written_line(location)
        return JournalStorage(_Journal(str(location)))
    except Locked:
        raise
    except Exception as error:  # SQLAlchemy, its drivers and the journal's parser share no base class.
        is_database = isinstance(location, str)
        fix = "Check `ledger`, its server and driver." if is_database else "Restore it from a copy."
        raise InputError(f"The ledger {location} does not open ({first_line(error)}). {fix}") from error


def _cut_half_written_line(journal: Path) -> None:
    """Remove what a kill or a full disk has left. Optuna reads past it, but would append to it."""
    content = journal.read_bytes()
    if not content.endswith(b"\n"):
        os.truncate(journal, content.rfind(b"\n") + 1)
