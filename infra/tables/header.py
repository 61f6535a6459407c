"""Finding the row that names the columns, and the row that sums them."""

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
    number: int  # of the line on which it starts, or of the spreadsheet's row
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


class Strength(NamedTuple):
    wanted_names: int
    has_several_cells: bool


class Header(NamedTuple):
    at: int  # position among the rows searched
    strength: Strength


def named_header(rows: Sequence[Row], wanted: Collection[str]) -> Header | None:
    """The first of the rows that name the most wanted columns."""
    folded = set(map(fold, wanted))
    headers = []
    for at, row in enumerate(rows):
        found = {fold(cell): column for column, cell in enumerate(row.cells) if fold(cell) in folded}
        # One cell that says "review" may be data, unless the rows around it show otherwise.
        if len(found) > 1 or (
            found and _are_titles(rows[:at], row) and not _recurs(rows, at, found.values())
        ):
            headers.append(Header(at, Strength(len(found), len(row.cells) > 1)))
    return max(headers, key=lambda header: header.strength, default=None)


def plain_header(rows: Sequence[Row]) -> int | None:
    """The position of a row that is plainly a header, although it names no wanted column."""
    filled = [at for at, row in enumerate(rows) if row.filled]
    first_wide = [at for at in filled if len(rows[at].filled) > 1][:1]
    for at in first_wide + filled[:1]:
        if _reads_as_names(rows[at]) and not _recurs(rows, at, range(len(rows[at].cells))):
            return at
    return None


def is_total(row: Row) -> bool:
    """Whether a table's last row is the word Total and numbers, as a spreadsheet adds it."""
    first, *others = map(fold, row.filled)
    return bool(_TOTAL.fullmatch(first.rstrip(": "))) and all(map(_NUMBER.fullmatch, others))


def _are_titles(above: Sequence[Row], header: Row) -> bool:
    widths = [len(row.filled) for row in above if row.filled]
    set_apart = not above or not above[-1].filled
    return len(widths) <= _MOST_TITLES and (set_apart or max(widths) < max(len(header.filled), 2))


def _reads_as_names(row: Row) -> bool:
    names = [cell.strip() for cell in row.filled]
    most_words = _MOST_WORDS_IN_A_NAME if len(names) > 1 else 1
    return not any(
        _NUMBER.fullmatch(name) or not _NAME.fullmatch(name) or len(name.split()) > most_words
        for name in names
    )


def _recurs(rows: Sequence[Row], at: int, columns: Collection[int]) -> bool:
    """A label recurs in its column, whereas a column's name does so only in a repeated header."""
    cells = rows[at].cells
    below = (row.cells for row in rows[at + 1 :] if "".join(row.cells).lstrip("\ufeff") != "".join(cells))
    return any(
        cells[column].strip() and other[column : column + 1] == [cells[column]]
        for other in below
        for column in columns
    )
