"""The `logs` command, for a sweep on this machine."""

from pathlib import Path
from typing import Any

from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.store.confirmations import CONFIRM
from shiftsweep.sweeps.store.manifest import holds_sweep
from shiftsweep.sweeps.store.paths import LOG
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.store.tracebacks import load_traceback


def read_logs(folder: Path) -> dict[str, Any]:
    """Return the driver's log, followed by the traceback of each failed trial."""
    file = folder / LOG
    parts = [file.read_text(encoding="utf-8", errors="replace")] if file.exists() else []
    # A launch that died at its start has left a log and nothing else.
    if holds_sweep(folder) or not parts:
        parts += _tracebacks(folder)
    return {"folder": str(folder), "log": without_passwords("\n".join(parts))}


def _tracebacks(folder: Path) -> list[str]:
    sweep = Sweep.open(folder)
    studies = [("Trial", sweep.ledger, sweep.storage)]
    if sweep.confirmation_ledger:
        studies.append(("Confirmation run", sweep.confirmation_ledger, sweep.storage.within(CONFIRM)))
    tracebacks = []
    for noun, ledger, storage in studies:
        for number, record in ledger.records.items():
            if record.outcome == "failed":
                tracebacks.append(
                    f"{noun} {number} failed: {record.reason}\n{load_traceback(storage, number)}"
                )
    return tracebacks
