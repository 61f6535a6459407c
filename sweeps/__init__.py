"""Sweeps: what to try, and what won. The package `shiftsweep` exports the same names."""

from importlib import import_module
from typing import TYPE_CHECKING

from shiftsweep.infra.errors import InputError, ShiftsweepError, WorkFailed
from shiftsweep.sweeps.api import (
    calibration,
    check,
    compare,
    confirm,
    correlate,
    debug,
    demo,
    estimate,
    evaluate,
    export,
    init,
    predict,
    rank_sources,
    report,
    resume,
    run,
    similarity,
    soup,
    status,
    submit,
    table,
    ui,
)

if TYPE_CHECKING:
    from shiftsweep.analysis.metrics.base import Metric
    from shiftsweep.sweeps.data.splitting import Row
    from shiftsweep.sweeps.planning.preview import Preview
    from shiftsweep.sweeps.store.results import Results
    from shiftsweep.sweeps.tasks.base import TaskSpec

# fmt: off
__all__ = [
    "InputError", "Metric", "Preview", "Results", "Row", "ShiftsweepError", "TaskSpec", "WorkFailed",
    "calibration", "check", "compare", "confirm", "correlate", "debug", "demo", "estimate", "evaluate",
    "export", "init", "predict", "rank_sources", "report", "resume", "run", "similarity", "soup", "status",
    "submit", "table", "ui",
]
# fmt: on

# These are imported on first use, because they need NumPy, Optuna or pydantic.
_MODULES = {
    "Metric": "shiftsweep.analysis.metrics.base",
    "Preview": "shiftsweep.sweeps.planning.preview",
    "Results": "shiftsweep.sweeps.store.results",
    "Row": "shiftsweep.sweeps.data.splitting",
    "TaskSpec": "shiftsweep.sweeps.tasks.base",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
