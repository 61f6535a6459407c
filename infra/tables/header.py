"""Finding the row that names the columns."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from shiftsweep.infra.names import fold

_NAME = re.compile(r"[^.!?]{1,60}|\S{1,60}\w")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", re.IGNORECASE)
_MOST_WORDS_IN_A_NAME = 4


class Row(NamedTuple):
    number: int  # of the line on which it starts, or of the spreadsheet's row
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


class Header(NamedTuple):
    at: int  # position among the rows searched
    strength: tuple[int, bool]  # wanted names in it, and whether it has several cells


def named_header(rows: Sequence[Row], wanted: Collection[str]) -> Header | None:
    """The first of the rows that name the most wanted columns."""
    folded = set(map(fold, wanted))
    headers = []
    for at, row in enumerate(rows):
        count = len(folded.intersection(map(fold, row.filled)))
        # One cell that says "review" may be data, unless what lies above it cannot be.
        if count > 1 or (count == 1 and _are_titles(rows[:at], row)):
            headers.append(Header(at, (count, len(row.cells) > 1)))
    return max(headers, key=lambda header: header.strength, default=None)


def plain_header(rows: Sequence[Row]) -> int | None:
    """The position of a row that is plainly a header, although it names no wanted column."""
    filled = [at for at, row in enumerate(rows) if row.filled]
    first_wide = [at for at in filled if len(rows[at].filled) > 1][:1]
    for at in first_wide + filled[:1]:
        if _reads_as_names(rows[at], rows[at + 1 :]):
            return at
    return None


def _are_titles(above: Sequence[Row], header: Row) -> bool:
    set_apart = not above or not above[-1].filled
    return set_apart or all(len(row.filled) < max(len(header.filled), 2) for row in above)


def _reads_as_names(row: Row, below: Sequence[Row]) -> bool:
    names = [cell.strip() for cell in row.filled]
    most_words = _MOST_WORDS_IN_A_NAME if len(names) > 1 else 1
    if any(
        _NUMBER.fullmatch(name) or not _NAME.fullmatch(name) or len(name.split()) > most_words
        for name in names
    ):
        return False
    # A label recurs in its column; a column's name does so only in a repeated header.
    return not any(
        name.strip() and name == cell
        for other in below
        if other.cells != row.cells
        for name, cell in zip(row.cells, other.cells, strict=False)
    )
