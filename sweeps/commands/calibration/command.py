"""The options of `calibration`, and its result for a predictions file."""

from pathlib import Path
from typing import Any, cast

from shiftsweep.analysis.calibration.summary import summarise
from shiftsweep.analysis.metrics.calibration import Binning
from shiftsweep.analysis.predictions import read_predictions
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.tables import Frame
from shiftsweep.sweeps.result_types import CalibrationResult

_PICTURES = (".png", ".svg", ".pdf")
_MOST_BINS, _HIGHEST_P, _LEAST_RESAMPLES, _MOST_RESAMPLES = 1000, 100, 100, 100_000
_BINNINGS = ("width", "mass")


def measure_calibration(
    path: Path | Frame,
    bins: int,
    binning: str,
    p: float,
    resamples: int,
    trial: int | None,
    plot: Path | None,
) -> CalibrationResult:
    chosen = _binning(bins, binning.lower(), p)
    if resamples and not _LEAST_RESAMPLES <= resamples <= _MOST_RESAMPLES:
        raise InputError(f"--resamples is {resamples}, but must be 0, or from 100 to {_MOST_RESAMPLES:,}.")
    options = {"binning": {"bins": chosen.bins, "kind": chosen.kind, "p": chosen.p}, "resamples": resamples}
    if isinstance(path, Path) and path.is_dir():
        # These imports load Optuna, which a file does not need.
        from shiftsweep.sweeps.commands.calibration.sweep import of_sweep
        from shiftsweep.sweeps.store.manifest import holds_sweep

        if holds_sweep(path):
            return cast(CalibrationResult, of_sweep(path.resolve(), chosen, resamples, trial, plot) | options)
    if trial is not None:
        raise InputError(f"--trial is for a sweep's folder, which {path} is not. Remove it.")
    return cast(CalibrationResult, _of_file(path, chosen, resamples, plot) | options)


def _of_file(path: Path | Frame, binning: Binning, resamples: int, plot: Path | None) -> dict[str, Any]:
    if plot and plot.suffix.lower() not in _PICTURES:
        raise InputError(f"--plot is {plot}, but must end in one of: {listed(_PICTURES)}.")
    predictions = read_predictions(path)
    summary = summarise(predictions, binning, resamples)
    if plot:
        from shiftsweep.analysis.calibration.plots import reliability_diagram
        from shiftsweep.analysis.plots import save

        save(reliability_diagram(summary, path.name if isinstance(path, Path) else "Predictions"), plot)
    return summary | {"notices": list(predictions.notices), "plots": [str(plot)] if plot else []}


def _binning(bins: int, kind: str, p: float) -> Binning:
    if not 1 <= bins <= _MOST_BINS:
        raise InputError(f"--bins is {bins}, but must be from 1 to {_MOST_BINS:,}.")
    if kind not in _BINNINGS:
        raise InputError(f"--binning is {kind}. {suggest(kind, _BINNINGS)}")
    if not 1 <= p <= _HIGHEST_P:
        raise InputError(
            f"--p is {p:g}, but must be from 1 to {_HIGHEST_P}. `mce` is the limit of a large p."
        )
    return Binning(bins, "mass" if kind == "mass" else "width", p)
