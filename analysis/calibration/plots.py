"""Reliability diagrams, and a sweep's scores against the kind and amount of augmentation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from shiftsweep.analysis.calibration.cells import Cell
from shiftsweep.analysis.calibration.summary import Summary
from shiftsweep.analysis.plots import COLOURS, GREY, as_text, plain

_Z = 1.96
_KINDS = ("wordnet", "delete", "swap")  # Each keeps its colour, and the control is grey.
_DODGE = 0.012


def reliability_diagram(summary: Summary, title: str) -> Figure:
    figure = Figure((4.8, 5.8))
    layout = {"left": 0.15, "right": 0.96, "top": 0.87, "bottom": 0.09, "hspace": 0.07}
    curve, histogram = map(plain, figure.subplots(2, sharex=True, height_ratios=(3, 1), gridspec_kw=layout))
    curve.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="calibrated")
    versions = {"as it is": summary, "temperature-scaled": summary["scaled"]}
    for (name, version), colour in zip(versions.items(), COLOURS, strict=False):
        if version is None:
            continue
        low, high, rows, confidence, accuracy = np.array([list(b.values()) for b in version["bins"]]).T
        label = f"{name}: ECE {version['ece']:.3f}"
        curve.plot(confidence, accuracy, "o-", color=colour, markersize=4, label=label)
        curve.vlines(confidence, *_wilson_interval(accuracy, rows), color=colour, alpha=0.4)
        histogram.bar(low, rows, high - low, align="edge", color=colour, alpha=0.5, edgecolor="white")
    curve.set(xlim=(0, 1.01), ylim=(0, 1.02), ylabel="accuracy, with its 95% interval")
    curve.set_title(as_text(title), fontsize=10, pad=34)
    curve.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize=8, frameon=False, borderaxespad=0
    )
    histogram.set(xlabel="confidence", ylabel="rows")
    return figure


def against_ratio(cells: Sequence[Cell], title: str) -> Figure:
    """Plot each metric against the amount of augmentation, for the cells of one split and domain."""
    metrics = list(cells[0]["metrics"])
    figure = Figure((3.1 * len(metrics), 3.6), layout="constrained")
    kinds = list(dict.fromkeys(cell["kind"] for cell in cells if cell["kind"]))
    span = max(cell["ratio"] for cell in cells)
    for axes, metric in zip(map(plain, figure.subplots(1, len(metrics))), metrics, strict=True):
        for index, kind in enumerate(kinds):
            shown = [cell for cell in cells if cell["kind"] in (None, kind) and cell["metrics"][metric]]
            shift = _DODGE * span * (index - (len(kinds) - 1) / 2)
            percent = [100 * (cell["ratio"] + shift * bool(cell["ratio"])) for cell in shown]
            spreads = [cell["metrics"][metric] for cell in shown]
            mean, low, high = ([spread[key] for spread in spreads] for key in ("mean", "min", "max"))
            colour, line = (COLOURS[_KINDS.index(kind)], "-") if kind in _KINDS else (GREY, "--")
            axes.plot(percent, mean, f"o{line}", color=colour, markersize=4, label=kind)
            axes.vlines(percent, low, high, color=colour, alpha=0.6)
        axes.set(xlabel="examples added, %", title="ECE" if metric == "ece" else metric)
    figure.legend(handles=axes.lines, loc="outside right center", frameon=False)
    figure.suptitle(f"{as_text(title)}: the mean and range over trials", fontsize=10)
    return figure


def _wilson_interval(share: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middle = share + _Z**2 / (2 * rows)
    reach = _Z * np.sqrt(np.maximum(share * (1 - share), 0) / rows + _Z**2 / (4 * rows**2))
    return (middle - reach) / (1 + _Z**2 / rows), (middle + reach) / (1 + _Z**2 / rows)
