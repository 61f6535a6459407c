"""The `debug` command, which runs one trial in this process and writes only to a temporary folder.

The trial's output is not redirected and its errors are not caught, so that a debugger works as in any script.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.log_redirection import quietly, without_loading_reports, without_outside_calls
from shiftsweep.infra.machine import this_machine
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.commands.trial_details import trial_record
from shiftsweep.sweeps.execution.in_process import local_worker, start_trial
from shiftsweep.sweeps.planning.allocation import allocate
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.planner import plan_as_stored, plan_sweep
from shiftsweep.sweeps.planning.request import LaunchRequest, from_folder
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.config import latest_metrics


def debug_first_trial(request: LaunchRequest) -> dict[str, Any]:
    """Run the trial with which a new sweep would begin."""
    with _scratch_folder() as scratch:
        plan = plan_sweep(request, None)
        with quietly():  # Optuna would announce a new study.
            record = _first_trial(plan, scratch / "ledger.jsonl")
        return _run(request, plan, record, scratch)


def _first_trial(plan: Plan, journal: Path) -> TrialRecord:
    Ledger.create(journal, "debug", plan.directions)
    ledger = Ledger.open(journal, "debug", writing=True)
    searcher = Searcher(
        ledger, plan.space, plan.spec.search, plan.spec.keep, plan.warm_points, prior=plan.prior
    )
    number = searcher.next_trial()
    return ledger.records[number]


def debug_stored_trial(folder: Path, number: int | None) -> dict[str, Any]:
    """Run a sweep's trial again from its start. The default is the first that failed, or else the first."""
    with _scratch_folder() as scratch:
        sweep = Sweep.open(folder)
        if number is None:
            failed = [record.number for record in sweep.ledger.records.values() if record.outcome == "failed"]
            number = min(failed, default=0)
        record = trial_record(sweep, number)
        if not record.params:
            raise InputError(f"Trial {number} has no settings yet. Resume the sweep, or name another trial.")
        request = from_folder(folder, None, False, None)
        return _run(request, plan_as_stored(request, sweep.manifest), record, scratch)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder, and keep the libraries from writing or reporting elsewhere meanwhile."""
    # A plug-in may be imported from the sweep's folder, where Python would leave its bytecode.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with without_outside_calls(), without_loading_reports(), tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
    finally:
        sys.dont_write_bytecode = before


def _run(request: LaunchRequest, plan: Plan, record: TrialRecord, scratch: Path) -> dict[str, Any]:
    # A trial for a cluster's GPUs runs on what this machine has.
    allocation = allocate(request.document, plan, [this_machine()], may_grow=True).for_at_most(plan.trials)
    storage = Storage(str(scratch / "storage")).claim()
    with local_worker(allocation) as worker, closing(start_trial(plan, record, storage, worker)) as results:
        for result in results:
            if record.outcome == "pruned" and result.rung and result.progress >= record.progress:
                break
    return {
        "number": record.number,
        "state": "failed" if result.failure else "complete" if result.finished else "pruned",
        "reason": result.failure,
        "params": dict(record.params),
        "metrics": latest_metrics(result.history),
        "history": list(result.history),
        "usage": dict(result.usage),
        "hardware": dict(result.hardware),
        "notices": [*plan.notices, *result.notices],
    }
