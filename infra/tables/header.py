"""Detection of the row that names the columns, and of a row of totals."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from shiftsweep.infra.names import fold

_NAME = re.compile(r"[^.!?]{1,60}|\S{1,60}\w")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub-?)?totals?( général)?|sum|summe|gesamt(ergebnis)?")
_MOST_WORDS_IN_A_NAME = 4
_MOST_TITLES = 10


class Row(NamedTuple):
    number: int  # The line on which it starts, or its row in the spreadsheet.
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


class Header(NamedTuple):
    position: int  # Its index among the rows that were searched.
    wanted_names: int
    has_several_cells: bool


def named_header(rows: Sequence[Row], wanted: Collection[str]) -> Header | None:
    """Return the first of the rows that name the most wanted columns."""
    folded = set(map(fold, wanted))
    headers = []
    for index, row in enumerate(rows):
        columns = {fold(cell): column for column, cell in enumerate(row.cells) if fold(cell) in folded}
        # One cell that says "review" may be data, unless the rows around it show otherwise.
        if len(columns) > 1 or (
            columns and _are_titles(rows[:index], row) and not _recurs(rows, index, columns.values())
        ):
            headers.append(Header(index, len(columns), len(row.cells) > 1))
    return max(headers, key=lambda header: (header.wanted_names, header.has_several_cells), default=None)


def plain_header(rows: Sequence[Row]) -> int | None:
    """Return the position of a row that is plainly a header, although it names no wanted column."""
    filled = [index for index, row in enumerate(rows) if row.filled]
    wide = [index for index in filled if len(rows[index].filled) > 1]
    for index in wide[:1] + filled[:1]:
        if _reads_as_names(rows[index]) and not _recurs(rows, index, range(len(rows[index].cells))):
            return index
    return None


def is_total(row: Row) -> bool:
    """Return whether a row is the word Total and numbers, as a spreadsheet adds it under a table."""
    first, *others = map(fold, row.filled)
    return bool(_TOTAL.fullmatch(first.rstrip(": "))) and all(map(_NUMBER.fullmatch, others))


def _are_titles(above: Sequence[Row], header: Row) -> bool:
    widths = [len(row.filled) for row in above if row.filled]
    set_apart = not above or not above[-1].filled
    return len(widths) <= _MOST_TITLES and (set_apart or max(widths) < max(len(header.filled), 2))


def _reads_as_names(row: Row) -> bool:
    names = [cell.strip() for cell in row.filled]
    most_words = _MOST_WORDS_IN_A_NAME if len(names) > 1 else 1
    for name in names:
        if _NUMBER.fullmatch(name) or not _NAME.fullmatch(name) or len(name.split()) > most_words:
            return False
    return True


def _recurs(rows: Sequence[Row], index: int, columns: Collection[int]) -> bool:
    """Return whether a cell of the row recurs below it, as a label does and a column's name does not."""
    cells = rows[index].cells
    for row in rows[index + 1 :]:
        if "".join(row.cells).lstrip("\ufeff") != "".join(cells):  # A repeated header does not count.
            for column in columns:
                if cells[column].strip() and row.cells[column : column + 1] == [cells[column]]:
                    return True
    return False
