"""Heat maps of scores, similarities and their correlations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftsweep.analysis.plots import as_text
from shiftsweep.analysis.similarity.correlation import COEFFICIENTS, MEASURES, Pair
from shiftsweep.analysis.similarity.measures import SET_LEVEL

Cells = Mapping[tuple[str, str], float | None]  # The keys are a row and a column.

_MAX_WRITTEN = 400
_LARGEST_INCHES = 40


def transfer_maps(pairs: Sequence[Pair], metric: str, higher_is_better: bool) -> Figure:
    """Draw the scores and similarities of one sweep's pairs. Darker is better, or more alike."""
    panels = {metric: ({(p["source"], p["target"]): p["score"] for p in pairs}, higher_is_better)}
    for measure, alike in SET_LEVEL.items():
        panels[measure] = {(p["source"], p["target"]): p["similarity"][measure] for p in pairs}, alike
    sources, targets = (len({pair[key] for pair in pairs}) for key in ("source", "target"))
    figure = _figure(1.2 + len(panels) * (0.3 + 0.62 * targets), 1.9 + 0.35 * sources)
    all_axes = figure.subplots(1, len(panels), sharey=True)
    for axes, (name, (cells, high)) in zip(all_axes, panels.items(), strict=True):
        _heat_map(axes, cells, name, "{:.3g}", cmap="Blues" if high else "Blues_r")
    figure.axes[0].set_ylabel("trained on")
    figure.suptitle(f"{as_text(pairs[0]['sweep'])}: darker is better, or more alike", fontsize=10)
    return figure


def correlation_maps(correlations: Mapping[str, Any], higher_is_better: bool) -> Figure:
    """Draw the correlations, with signs chosen so that blue means that more alike goes with better."""
    rows = [*correlations["by_source"].items(), ("pooled", correlations["pooled"])]
    figure = _figure(11.5, 2.2 + 0.27 * len(rows))
    for axes, name in zip(figure.subplots(1, 2, sharey=True), COEFFICIENTS, strict=True):
        cells = {}
        for source, by_measure in rows:
            for measure, alike in MEASURES.items():
                value = by_measure[measure][name]
                cells[source, measure] = -value if value and alike != higher_is_better else value
        _heat_map(axes, cells, name.capitalize(), "{:.2f}", cmap="RdBu", vmin=-1, vmax=1)
    title = "Similarity against score, with the sign turned so that positive means more alike is better"
    figure.suptitle(title, fontsize=10)
    return figure


def _figure(width: float, height: float) -> Figure:
    return Figure((min(width, _LARGEST_INCHES), min(height, _LARGEST_INCHES)), layout="constrained")


def _heat_map(axes: Axes, cells: Cells, title: str, number_format: str, **colours: Any) -> None:
    rows, columns = (list(dict.fromkeys(key[axis] for key in cells)) for axis in (0, 1))
    values = np.array([[cells.get((row, column)) for column in columns] for row in rows], float)
    image = axes.imshow(values, aspect="auto", **colours)
    axes.set_xticks(range(len(columns)), list(map(as_text, columns)), rotation=30, ha="right", fontsize=8)
    axes.set_yticks(range(len(rows)), list(map(as_text, rows)), fontsize=8)
    axes.set_title(title, fontsize=10)
    if values.size > _MAX_WRITTEN:
        return
    for row, column in np.argwhere(np.isfinite(values)):
        is_dark = sum(image.cmap(image.norm(values[row, column]))[:3]) < 1.5
        text, colour = number_format.format(values[row, column]), "white" if is_dark else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
