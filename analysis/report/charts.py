"""The report's charts. Each is one small panel, so that they wrap on a phone."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shiftsweep.analysis.plots import COLOURS, GREY, as_text, plain

Points = Sequence[tuple[float, float]]

_LONGEST_TICK = 18
_MAX_LEVEL_TICKS = 4
_LEGEND_COLUMNS = 3
_LEGEND_ROW = 0.18  # This is in inches.


class Interval(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    verdict: str


def scatter(
    series: Mapping[str, Points],
    labels: tuple[str, str],
    best: Points = (),
    faint: Points = (),
    ticks: Sequence[str] = (),
    log: bool = False,
) -> Figure:
    """Draw a scatter plot. `faint` are pruned trials. With `ticks`, x is an index into them.

    A series gets its colour by its position, so an empty one keeps the colours the same in every chart.
    """
    figure, axes = _panel(*labels)
    size = 5 if sum(map(len, series.values())) < 100 else 2.5
    _dots(axes, faint, "x", color=GREY, alpha=0.5, markersize=size, label="pruned")
    for index, (name, points) in enumerate(series.items()):
        _dots(axes, points, "o", color=_colour(index), alpha=0.75, markersize=size, label=name)
    _dots(axes, best, "o", color="black", markerfacecolor="none", markersize=11, label="best")
    if ticks:
        slant: Any = {"rotation": 20, "ha": "right"} if len(ticks) > _MAX_LEVEL_TICKS else {}
        axes.set_xticks(range(len(ticks)), list(map(_tick, ticks)), **slant)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    elif log:
        axes.set_xscale("log")
        axes.tick_params(which="minor", labelsize=7)
    _legend(axes)
    return figure


def budget_curves(curves: Mapping[str, tuple[Sequence[float], Sequence[float]]], label: str) -> Figure:
    """Draw curves that each have a mean and a standard deviation for one trial, two, and so on."""
    figure, axes = _panel("trials", label)
    for index, (name, (means, spreads)) in enumerate(curves.items()):
        if not means:
            continue
        budgets, colour = np.arange(1, len(means) + 1), _colour(index)
        axes.plot(budgets, means, "-" if len(means) > 1 else "o", color=colour, label=name)
        ends = np.subtract(means, spreads), np.add(means, spreads)
        axes.fill_between(budgets, *ends, color=colour, alpha=0.15, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _legend(axes)
    return figure


def learning_curves(
    leaders: Mapping[str, tuple[int, Points]], others: Sequence[Points], label: str
) -> Figure:
    """Draw the trials' curves. Each of up to three leaders has the index of its colour, and its points."""
    figure, axes = _panel("share of the trial's steps", label)
    axes.add_collection(LineCollection(list(map(np.array, others)), colors=GREY, alpha=0.3, linewidths=0.7))
    # A trial that was pruned at its first rung has one point, and so no line.
    _dots(axes, [points[-1] for points in others], "o", color=GREY, alpha=0.5, markersize=3)
    # The colours stand for methods, so trials differ by their dashes.
    for (name, (colour, points)), line in zip(leaders.items(), ("-", "--", ":"), strict=False):
        form = f"o{line}" if len(points) < 10 else line
        _dots(axes, points, form, color=_colour(colour), markersize=3, label=name)
    axes.autoscale_view()
    _legend(axes)
    return figure


def bars(values: Mapping[str, float], label: str) -> Figure:
    figure, axes = _panel(label, "", left=0.36)
    axes.barh(range(len(values)), list(values.values()), color=COLOURS[0], height=0.6)
    axes.set_yticks(range(len(values)), list(map(_tick, values)))
    axes.set_ylim(max(len(values), 4) - 0.5, -0.5)
    return figure


def intervals(rows: Sequence[Interval], label: str) -> Figure:
    figure, axes = _panel(label, "", left=0.36, height=1 + 0.28 * len(rows))
    for index, row in enumerate(rows):
        colour = {"better": COLOURS[2], "worse": COLOURS[1]}.get(row.verdict, GREY)
        axes.plot([row.low, row.high], [index, index], color=colour)
        axes.plot(row.value, index, "o", color=colour)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [_tick(row.name) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return figure


def _panel(x_label: str, y_label: str, left: float = 0.18, height: float = 3.0) -> tuple[Figure, Axes]:
    figure = Figure((4.2, height))
    # The margins are fixed, because a layout engine would draw every chart twice.
    margins = {"left": left, "right": 0.97, "top": 1 - 0.12 / height, "bottom": 0.62 / height}
    axes = plain(figure.subplots(gridspec_kw=margins))
    axes.tick_params(labelsize=9)
    axes.locator_params(nbins=5)
    axes.set(xlabel=as_text(x_label, 48), ylabel=as_text(y_label, 34))
    return figure, axes


def _dots(axes: Axes, points: Points, form: str, **style: Any) -> None:
    if points:
        axes.plot(*zip(*points, strict=True), form, **style)


def _legend(axes: Axes) -> None:
    """Put the legend above the panel, where it covers no point, and make the figure taller by as much."""
    named = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    if len(named) < 2:
        return
    figure = cast(Figure, axes.figure)
    height = figure.get_figheight()
    taller = height + _LEGEND_ROW * math.ceil(len(named) / _LEGEND_COLUMNS)
    box = axes.get_position()
    figure.set_figheight(taller)
    axes.set_position((box.x0, box.y0 * height / taller, box.width, box.height * height / taller))
    names = [_tick(str(line.get_label())) for line in named]
    style = {"fontsize": 8, "frameon": False, "handletextpad": 0.3, "columnspacing": 1, "borderaxespad": 0}
    figure.legend(named, names, loc="upper center", ncols=_LEGEND_COLUMNS, **style)


def _tick(name: str) -> str:
    return as_text(name, _LONGEST_TICK)


def _colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]
