"""The traceback that a failed trial leaves in its folder."""

from shiftsweep.infra.passwords import without_passwords
from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import trial_folder

TRACEBACK = "traceback.txt"


def save_traceback(storage: Storage, number: int, traceback: str) -> None:
    with storage.commit(trial_folder(number, TRACEBACK)) as path:
        path.write_text(without_passwords(traceback), encoding="utf-8", errors="backslashreplace")


def load_traceback(storage: Storage, number: int) -> str:
    """Return an empty string for a trial that has none, such as one that diverged."""
    name = trial_folder(number, TRACEBACK)
    return storage.read(name).decode() if storage.has(name) else ""
