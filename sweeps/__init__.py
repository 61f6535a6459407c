"""What to try and what won. Exports the Python API."""

from importlib import import_module
from typing import TYPE_CHECKING

from shiftsweep.infra import InputError, ShiftsweepError, WorkFailed
from shiftsweep.sweeps.api import (
    calibration,
    check,
    confirm,
    correlate,
    demo,
    estimate,
    export,
    init,
    predict,
    report,
    resume,
    run,
    similarity,
    soup,
    status,
    submit,
    ui,
)

if TYPE_CHECKING:
    from shiftsweep.sweeps.planning.preview import Preview
    from shiftsweep.sweeps.store.results import Results

__all__ = [
    "InputError",
    "Preview",
    "Results",
    "ShiftsweepError",
    "WorkFailed",
    "calibration",
    "check",
    "confirm",
    "correlate",
    "demo",
    "estimate",
    "export",
    "init",
    "predict",
    "report",
    "resume",
    "run",
    "similarity",
    "soup",
    "status",
    "submit",
    "ui",
]

_LAZY = {"Preview": "planning.preview", "Results": "store.results"}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `--help` does not import Optuna.
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
