"""Assembly of a sweep's report from its sections. It is written to the sweep's folder and to MLflow."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import get_args

from shiftsweep.analysis.report.page import page
from shiftsweep.infra.errors import InputError, ShiftsweepError, first_line
from shiftsweep.infra.files import user_output
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.tracking.reading import asking_mlflow
from shiftsweep.sweeps.formatting.leaderboard import tally
from shiftsweep.sweeps.reporting import analyses, classes, search_charts, trials
from shiftsweep.sweeps.reporting.answer import answer
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.reporting.estimates import estimates
from shiftsweep.sweeps.reporting.reproducing import reproducing
from shiftsweep.sweeps.reporting.verdict import verdict_section
from shiftsweep.sweeps.result_types import ReportResult
from shiftsweep.sweeps.store.analyses import Command, load_analysis, save_analysis
from shiftsweep.sweeps.store.paths import REPORT
from shiftsweep.sweeps.store.results import compute_results
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.redaction import WITHHELD, Redaction, redacted_analysis
from shiftsweep.sweeps.tracking.tracked import tracked_sweep

log = logging.getLogger(__name__)

# To add a section, list a function here that takes a `ReportData` and returns a `Section`.
_SECTIONS = (
    verdict_section,
    trials.leaderboard,
    trials.domains,
    estimates,
    classes.classes,
    classes.mistakes,
    trials.methods,
    analyses.soup,
    search_charts.budget,
    search_charts.settings,
    search_charts.learning_curves,
    search_charts.trade_offs,
    analyses.calibration,
    analyses.similarity,
    trials.failures,
    trials.notes,
    reproducing,
)


def report_sweep(folder: Path, out: Path | None) -> ReportResult:
    stored = Sweep.open(folder)
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {out}, but a report is an HTML file. End the name in .html.")
    with quietly():
        sweep = ReportData(stored, compute_results(stored, live=stored.paths.has_driver()))
        is_writable = os.access(folder, os.W_OK)
        path = out or (folder / REPORT if is_writable else _fallback_path(sweep.results.name))
        notices = _write(sweep, path, to_mlflow=is_writable or not sweep.paths.embedded)
    return {"report": str(path.resolve()), "answer": answer(sweep)[0], "notices": notices}


def report_after_launch(sweep: Sweep, to_mlflow: bool) -> tuple[str | None, list[str]]:
    """Write the report, and return its path, or None if that failed, with any notices."""
    path = sweep.folder / REPORT
    try:
        sweep = Sweep(sweep.manifest, sweep.paths)  # The ledger is read afresh, as `report` reads it.
        return str(path), _write(ReportData(sweep, compute_results(sweep, live=False)), path, to_mlflow)
    except Exception as error:  # Whatever the error is, the trials' results must still reach the user.
        log.exception("The report failed")
        return None, [f"The report was not written ({first_line(error)})."]


def _write(sweep: ReportData, path: Path, to_mlflow: bool) -> list[str]:
    content = _page(sweep)
    with user_output(path) as scratch:
        scratch.write_bytes(content)
    if not to_mlflow:
        return []
    try:
        with asking_mlflow():
            tracked = tracked_sweep(sweep)
            if not sweep.paths.embedded:
                with redacted_sweep(sweep) as redacted:
                    content = _page(redacted)
            tracked.add_files({REPORT: content})
    except ShiftsweepError as error:
        return [f"The report was not logged to MLflow. {error}"]
    return []


def _page(sweep: ReportData) -> bytes:
    task = sweep.config.task
    begun = time.strftime("%Y-%m-%d", time.localtime(sweep.manifest.created / 1000))
    subtitle = f"{task} · begun {begun} · {tally(sweep.results)}"
    sections = [section(sweep) for section in _SECTIONS]
    return page(sweep.results.name, subtitle, *answer(sweep), sections).encode()


def _fallback_path(name: str) -> Path:
    """Return a new file's path in the current folder, or else in a temporary one."""
    file = f"{name}-{REPORT}"
    if os.access(Path.cwd(), os.W_OK) and not Path(file).exists():
        return Path(file)
    return Path(tempfile.mkdtemp(prefix="shiftsweep-"), file)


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
        data = ReportData(redacted, results, is_redacted=True)
        data.estimates = sweep.estimates  # These are only numbers, but need the folder's labels.
        yield data
