"""`logs` for a sweep on this machine."""

from pathlib import Path
from typing import Any

from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.store.confirmations import CONFIRM
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import holds_sweep, read_manifest
from shiftsweep.sweeps.store.paths import LOG, Paths
from shiftsweep.sweeps.store.tracebacks import stored_traceback


def logs_of(folder: Path) -> dict[str, Any]:
    """Return the driver's log, followed by the traceback of each failed trial."""
    file = folder / LOG
    parts = [file.read_text(encoding="utf-8", errors="replace")] if file.exists() else []
    # A launch that died at its start has left a log and nothing else.
    if holds_sweep(folder) or not parts:
        parts += _tracebacks(folder)
    return {"folder": str(folder), "log": without_passwords("\n".join(parts))}


def _tracebacks(folder: Path) -> list[str]:
    manifest = read_manifest(folder)
    paths = Paths.of(folder, manifest)
    search = Ledger.open(paths.ledger, manifest.id, writing=False)
    studies = [("Trial", search, paths.storage)]
    if confirmation := search.sibling(CONFIRM):
        studies.append(("Confirmation run", confirmation, paths.storage.within(CONFIRM)))
    tracebacks = []
    for noun, ledger, storage in studies:
        for number, record in ledger.records.items():
            if record.outcome == "failed":
                tracebacks.append(
                    f"{noun} {number} failed: {record.reason}\n{stored_traceback(storage, number)}"
                )
    return tracebacks
