"""Helpers that all plots share. Figures are made without pyplot, so any thread may draw one."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftsweep.infra.files import user_output

# Readers with any colour blindness can tell these apart (Okabe and Ito).
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#666666"

_LONGEST_LABEL = 70


def as_text(name: str, longest: int = _LONGEST_LABEL) -> str:
    """Return a user's name as a label. Matplotlib would take a pair of dollar signs for a formula."""
    short = name if len(name) <= longest else f"{name[: longest - 1]}…"
    # SVG has no control characters.
    return " ".join("".join(c if c.isprintable() else " " for c in short).split()).replace("$", r"\$")


def plain(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    return axes


def rendered(figure: Figure, file_format: str = "png") -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # Matplotlib warns of letters that the font lacks.
        figure.savefig(content, format=file_format, dpi=110)
    return content.getvalue()


def save(figure: Figure, path: Path) -> None:
    with user_output(path) as scratch:
        scratch.write_bytes(rendered(figure, path.suffix[1:].lower()))


def curves(panels: Mapping[str, Mapping[str, Mapping[int, float]]], title: str) -> Figure:
    """Draw panels with one legend. `panels` maps a value's name to lines, and each line's steps to values."""
    figure = Figure((4 * len(panels) + 3.5, 3.8), layout="constrained")
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (value, lines) in zip(all_axes, panels.items(), strict=True):
        for index, points in enumerate(lines.values()):
            line = "-" if index < len(COLOURS) else "--"
            plain(axes).plot(list(points), list(points.values()), line, color=COLOURS[index % len(COLOURS)])
        axes.set(xlabel="step", ylabel=value)
    labels = [as_text(name) for name in lines]
    figure.legend(axes.lines, labels, loc="outside right center", fontsize=8, frameon=False)
    figure.suptitle(as_text(title), fontsize=10)
    return figure
