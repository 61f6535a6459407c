"""The console for progress and results, and plain tables for it."""

import io
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from shiftsweep.infra.notebook import in_notebook

_UNLIMITED = 10_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Go on quietly, since a reader that has left, such as `head`, must not end the sweep."""
        self.quiet = True


def console_for(stream: TextIO | None, quiet: bool = False) -> Console:
    """Return a console that prints users' names as they are, and leaves lines whole for a log."""
    return _Console(
        file=stream,
        quiet=quiet,
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=True,
        force_jupyter=False,
        force_terminal=False if in_notebook() else None,  # A kernel's variables claim that it is one.
    )


def print_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table without cutting a cell. A narrow terminal folds them, and a file gets whole lines."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    options = console.options if console.is_terminal else console.options.update_width(_UNLIMITED)
    for line in console.render_lines(table, options, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def print_notes(console: Console, notes: Iterable[str], written: Iterable[str] = ()) -> None:
    for note in notes:
        console.print(f"Note: {note}")
    for path in written:
        console.print(f"Wrote {path}")


def table_text(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    print_table(Console(file=text, force_terminal=False, force_jupyter=False, soft_wrap=True), headings, rows)
    return text.getvalue()
