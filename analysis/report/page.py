"""The parts of a report, and its HTML. Every text is escaped, and the page can load nothing."""

import base64
import hashlib
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from shiftsweep.infra.tables.writing import delimited

# Text stays text, so that the browser's fonts supply any script; and the same chart gives the same bytes.
_SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "report"}


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None  # Sorting and the CSV export use this.
    mark: str = ""  # This is a CSS class.
    shade: float = 0.0  # This runs from 0 to 1.


Rows = Sequence[Sequence[str | Cell]]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Rows
    caption: str = ""
    download: str = ""  # The table is offered as a CSV file of this name.

    @property
    def cells(self) -> list[list[Cell]]:
        return [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in self.rows]

    @property
    def csv_uri(self) -> str:
        rows = [[cell.text if cell.value is None else cell.value for cell in row] for row in self.cells]
        # With a byte order mark, Excel reads UTF-8.
        return _data_uri("text/csv", delimited([self.headings, *rows]).encode("utf-8-sig"))


class Fold(NamedTuple):
    """A table under a title that opens and closes it."""

    title: str
    table: Table
    is_open: bool


class Chart(NamedTuple):
    uri: str
    caption: str
    is_wide: bool

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Chart":
        content = io.BytesIO()
        with matplotlib.rc_context(_SVG_SETTINGS), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
            figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        return cls(_data_uri("image/svg+xml", content.getvalue()), caption, figure.get_figwidth() > 6)


@dataclass(frozen=True)
class Section:
    """Its parts are shown in this order, but the folds after the tables. An empty section is left out."""

    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    items: Sequence[str] = ()
    listings: Sequence[tuple[str, str]] = ()  # Each is a caption and some code.
    folds: Sequence[Fold] = ()

    @property
    def has_content(self) -> bool:
        return any((self.paragraphs, self.tables, self.folds, self.charts, self.items, self.listings))


def page(title: str, subtitle: str, answer: Sequence[str], tone: str, sections: Sequence[Section]) -> str:
    """Return the report's HTML. `tone` is a verdict, which colours the answer."""
    package = files(__package__)
    style, sorting, framing, template = (
        package.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("css", "js", "frame.js", "html")
    )
    script = sorting + framing
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(template).render(
        title=title,
        subtitle=subtitle,
        answer=answer,
        tone=tone,
        sections=[section for section in sections if section.has_content],
        style=style,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
