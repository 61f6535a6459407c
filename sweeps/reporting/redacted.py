"""A sweep as the report that goes to a shared MLflow store may show it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import get_args

from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.store.analyses import Command, load_analysis, save_analysis
from shiftsweep.sweeps.store.results import compute_results
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.redaction import WITHHELD, Redaction, redacted_analysis


@contextmanager
def redacted_sweep(sweep: ReportData) -> Iterator[ReportData]:
    """Yield the sweep without its text and paths. Its folder is a temporary one with only the analyses."""
    redaction = Redaction(sweep.manifest)
    records = list(sweep.ledger.records.values())
    if sweep.confirmation_ledger:
        records += sweep.confirmation_ledger.records.values()
    with tempfile.TemporaryDirectory() as folder:
        redacted = Sweep(redaction.manifest, replace(sweep.paths, folder=Path(folder)))
        redacted.ledger = redaction.ledger(sweep.ledger)
        for command in get_args(Command):
            if result := load_analysis(sweep.paths.folder, command):
                save_analysis(redacted.folder, command, redacted_analysis(result))
        results = compute_results(redacted, live=sweep.results.state == "running")
        results = replace(
            results,
            folder="DIR",
            tracking_uri=WITHHELD,
            notices=redaction.verdict(results.notices, records),
            confirmation=redaction.verdict(sweep.results.confirmation, records),
        )
        yield ReportData(redacted, results)
