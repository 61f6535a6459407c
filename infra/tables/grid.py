"""Conversion of rows of cells, as delimited text and spreadsheets have them, to named columns."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import WHOLE_NUMBER, fold, tidy
from shiftsweep.infra.tables import limits
from shiftsweep.infra.tables.arrow import text_array
from shiftsweep.infra.tables.header import Row, is_total, named_header, plain_header
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.table import ArrowColumn, Shard, shown

_CLOSING_FENCE = ["```"]  # A table that was copied from Markdown ends with this line.
_ROWS_AT_A_TIME = 500  # As Python objects, rows take several times the memory of Arrow's columns.


@dataclass(frozen=True)
class Grid:
    source: str
    how: str
    unit: str
    rows: Iterator[Row]
    skipped: int = 0  # The number of rows that were left out before `rows` begin.
    delimiter: str | None = None  # A spreadsheet has none, and its cells cannot spill into their neighbours.


def shard_of(grid: Grid, wanted: Collection[str], layout: Layout) -> Shard:
    skipped = grid.skipped
    for first in grid.rows:
        if first.filled:
            break
        skipped += 1
    else:
        return Shard(grid.source, grid.how, [], [], grid.unit, [], skipped)
    head = [first, *islice(grid.rows, limits.HEADER_SEARCH_ROWS)]
    if layout.header is None or layout.header is True:
        position = 0 if layout.header else _find_header(grid, head, wanted)
        header, head = head[position], head[position + 1 :]
        how, names = f"header on {grid.unit} {header.number}", header.cells
        skipped += position
    else:
        how, names = "no header", _given_names(grid, head, layout.header or ())
    body = replace(grid, how=f"{grid.how}, {how}", rows=chain(head, grid.rows), skipped=skipped)
    return _collect_columns(body, names, wanted, layout)


def _find_header(grid: Grid, head: Sequence[Row], wanted: Collection[str]) -> int:
    named = named_header(head, wanted)
    position = named.position if named else plain_header(head)
    if position is None:
        raise InputError(
            f"{grid.source}, {grid.unit} {head[0].number}: {shown(head[0].cells)} looks like data, and no "
            f"row names a column such as {listed(wanted, most=5) or 'text'}. If the file has no header, name "
            "its columns in order, as in `header: [text, label]`. If it has one, set `columns` to its "
            "names, or `header: true`."
        )
    return position


def _given_names(grid: Grid, head: Sequence[Row], names: Sequence[str]) -> list[str]:
    width = max(len(row.cells) for row in head)
    if not names:
        # The first row sets the width of delimited text, so that a stray delimiter below is noticed.
        return [str(number + 1) for number in range(len(head[0].cells) if grid.delimiter else width)]
    if width < len(names):
        raise InputError(
            f"{grid.source}, {grid.unit} {head[0].number}: {shown(head[0].cells)} has fewer cells than the "
            f"{len(names)} columns that `header` names. Correct `header` or `delimiter`."
        )
    if [cell.strip().casefold() for cell in head[0].filled] == [name.casefold() for name in names]:
        raise InputError(
            f"{grid.source}, {grid.unit} {head[0].number}: {shown(head[0].cells)} is a header, but a list of "
            "names in `header` is for files without one. Remove `header`."
        )
    return list(names)


def _collect_columns(grid: Grid, header: list[str], wanted: Collection[str], layout: Layout) -> Shard:
    import pyarrow as pa

    header_may_recur = layout.header is None or layout.header is True
    # Unnamed columns are pandas' index and the margins of a spreadsheet.
    named = [index for index, name in enumerate(header) if name.strip()]
    names = [header[index].strip() for index in named]
    width = max(named, default=-1) + 1
    chunks: list[list[pa.Array]] = [[] for _ in named]
    numbers = array("q")
    how, skipped, short, last = grid.how, grid.skipped, 0, None
    while batch := list(islice(grid.rows, _ROWS_AT_A_TIME)):
        kept = []
        for row in batch:
            cells = row.cells
            if cells == _CLOSING_FENCE and len(header) > 1:
                skipped += 1
                continue
            if grid.delimiter and len(cells) > len(header) and "".join(cells[width:]).strip():
                raise _too_many_cells(grid, row, names)
            if is_short := len(cells) < width:
                cells = cells + [""] * (width - len(cells))
            # Joining files with `cat` leaves their headers, and their byte-order marks, in the middle.
            if not named or cells[named[0]].lstrip("\ufeff").strip() in ("", names[0]):
                bare = [cells[index].lstrip("\ufeff").strip() for index in named]
                # A blank line has no cells, whereas `""` is how a missing text is written in one column.
                is_missing_text = layout.keeps_empty_records and len(header) == len(row.cells) == 1
                if not (any(bare) or is_missing_text) or (header_may_recur and bare == names):
                    skipped += 1
                    continue
            short += is_short
            numbers.append(row.number)
            kept.append(cells)
            last = row
        for column, index in zip(chunks, named, strict=True):
            column.append(text_array([cells[index] for cells in kept]))
    arrays = [pa.chunked_array(column, pa.large_string()) for column in chunks]
    if last and len(header) > 1 and is_total(last) and not _ends_in_a_label(names, arrays, wanted):
        how += f", totals on {grid.unit} {numbers.pop()} left out"
        skipped += 1
    columns = [ArrowColumn(cells[: len(numbers)]) for cells in arrays]
    if short and grid.delimiter:
        how += f", {short:,} short {'row' if short == 1 else 'rows'} filled with empty cells"
    return Shard(grid.source, how, names, columns, grid.unit, numbers, skipped)


def _ends_in_a_label(names: Sequence[str], columns: Sequence[Any], wanted: Collection[str]) -> bool:
    """Return whether the last row has a whole number that other rows have too, in a wanted column."""
    folded = set(map(fold, wanted))
    for name, cells in zip(names, columns, strict=True):
        last = tidy(cells[-1].as_py())
        is_candidate = fold(name) in folded and WHOLE_NUMBER.fullmatch(last)
        if is_candidate and last in map(tidy, cells[:-1].unique().to_pylist()):
            return True
    return False


def _too_many_cells(grid: Grid, row: Row, names: Sequence[str]) -> InputError:
    return InputError(
        f"{grid.source}, {grid.unit} {row.number}: {shown(row.cells)} has {len(row.cells)} cells, more than "
        f"the header ({listed(names)}). A cell that contains {grid.delimiter!r} must be in double quotes. "
        "Quote it, or set `delimiter` or `header` if the file was misjudged."
    )
