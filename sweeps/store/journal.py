"""Opening the Optuna storage that holds a ledger: a journal file, or a database."""

import json
import os
from pathlib import Path
from typing import Any

from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.storages.journal._storage import JournalOperation

from shiftsweep.infra.database import Locked, engine_options, noticing_locks
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.passwords import for_sqlalchemy

_WITHIN_A_TRIAL = (
    JournalOperation.CREATE_TRIAL,
    JournalOperation.SET_TRIAL_PARAM,
    JournalOperation.SET_TRIAL_INTERMEDIATE_VALUE,
    JournalOperation.SET_TRIAL_USER_ATTR,
    JournalOperation.SET_TRIAL_SYSTEM_ATTR,
)
STARTED_BY = "launch"  # the attribute that is written last before a trial runs


class _Journal(JournalFileBackend):
    """It takes no lock: the folder's admits one writer, and Optuna's would outlive a killed one by 30 s.

    It waits for the disk only where other files depend on it, as at a trial's start and end. A power cut may
    lose the notes in between, which the trial reports again.
    """

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with Path(self._file_path).open("a", encoding="ascii", newline="") as file:
            file.write("".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs))
            if any(
                log["op_code"] not in _WITHIN_A_TRIAL or STARTED_BY in log.get("user_attr", ())
                for log in logs
            ):
                file.flush()
                os.fsync(file.fileno())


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
    except Exception as error:  # SQLAlchemy, its drivers and the journal's parser share no base class
        is_database = isinstance(location, str)
        fix = "Check `ledger`, its server and driver." if is_database else "Restore it from a copy."
        raise InputError(f"The ledger {location} does not open ({first_line(error)}). {fix}") from error


def _cut_half_written_line(journal: Path) -> None:
    """A kill or a full disk leaves one. Optuna reads past it, but would append to it."""
    content = journal.read_bytes()
    if not content.endswith(b"\n"):
        os.truncate(journal, content.rfind(b"\n") + 1)
