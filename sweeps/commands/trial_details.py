"""The `status --trial` command, which gives all that a sweep has recorded about one trial."""

from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import compute_results
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.store.tracebacks import load_traceback
from shiftsweep.trainables.config import trial_folder


def read_trial(folder: Path, number: int) -> dict[str, Any]:
    """Return the trial's entry in the results, and what those leave out."""
    sweep = Sweep.open(folder)
    results = compute_results(sweep, live=sweep.paths.has_driver())
    record, storage = trial_record(sweep, number), sweep.storage
    entry = next(trial for trial in results.to_dict()["trials"] if trial["number"] == number)
    files = sorted(storage.files(trial_folder(number)))
    return {
        **entry,
        "history": list(record.history),
        "notices": list(record.notices),
        "hardware": dict(record.hardware),
        "versions": dict(record.versions),
        "files": [without_passwords(storage.location(name)) for name in files],
        "traceback": (load_traceback(storage, number) or None) if record.outcome == "failed" else None,
    }


def trial_record(sweep: Sweep, number: int) -> TrialRecord:
    records = sweep.ledger.records
    if number not in records:
        has = f"has the trials 0 to {max(records)}. Name one of them" if records else "has no trial yet"
        raise InputError(f"--trial is {number}, but {sweep.folder} {has}.")
    return records[number]
