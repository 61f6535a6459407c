"""From rows of cells, as delimited text and spreadsheets have them, to named columns."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import WHOLE_NUMBER, fold, tidy
from shiftsweep.infra.tables import limits
from shiftsweep.infra.tables.arrow import text_array
from shiftsweep.infra.tables.header import Row, is_total, named_header, plain_header
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.table import ArrowColumn, Shard, shown

_ROWS_AT_A_TIME = 500  # as Python objects, which take several times the memory of Arrow's columns


@dataclass(frozen=True)
class Grid:
    source: str
    how: str
    unit: str
    rows: Iterator[Row]
    skipped: int = 0  # rows left out before `rows` begin
    delimiter: str | None = None  # None in a spreadsheet, whose cells cannot spill into their neighbours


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
        at = 0 if layout.header else _find_header(grid, head, wanted)
        how = f"{grid.how}, header on {grid.unit} {head[at].number}"
        rows = chain(head[at + 1 :], grid.rows)
        return _collect(grid, how, head[at].cells, rows, skipped + at, wanted, layout)
    names = _given_names(grid, head, layout.header or ())
    return _collect(grid, f"{grid.how}, no header", names, chain(head, grid.rows), skipped, wanted, layout)


def _find_header(grid: Grid, head: Sequence[Row], wanted: Collection[str]) -> int:
    named = named_header(head, wanted)
    at = named.at if named else plain_header(head)
    if at is None:
        raise InputError(
            f"{grid.source}, {grid.unit} {head[0].number}: {shown(head[0].cells)} looks like data, and no "
            f"row names a column such as {listed(wanted, most=5) or 'text'}. If the file has no header, name "
            "its columns in order, as in `header: [text, label]`. If it has one, set `columns` to its "
            "names, or `header: true`."
        )
    return at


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


def _collect(
    grid: Grid,
    how: str,
    header: list[str],
    rows: Iterator[Row],
    skipped: int,
    wanted: Collection[str],
    layout: Layout,
) -> Shard:
    import pyarrow as pa

    header_may_recur = layout.header is None or layout.header is True
    # Unnamed columns are pandas' index and the margins of a spreadsheet.
    named = [at for at, name in enumerate(header) if name.strip()]
    names = [header[at].strip() for at in named]
    width = max(named, default=-1) + 1
    chunks: list[list[pa.Array]] = [[] for _ in named]
    numbers = array("q")
    short, last = 0, None
    while batch := list(islice(rows, _ROWS_AT_A_TIME)):
        kept = []
        for row in batch:
            cells = row.cells
            if grid.delimiter and len(cells) > len(header) and "".join(cells[width:]).strip():
                raise _too_many_cells(grid, row, names)
            if is_short := len(cells) < width:
                cells = cells + [""] * (width - len(cells))
            # Joining files with `cat` leaves their headers, and their byte-order marks, in the middle.
            if not named or cells[named[0]].lstrip("\ufeff").strip() in ("", names[0]):
                bare = [cells[at].lstrip("\ufeff").strip() for at in named]
                # A blank line has no cells, whereas `""` is how a missing text is written in one column.
                is_missing_text = layout.keeps_empty_records and len(header) == len(row.cells) == 1
                if not (any(bare) or is_missing_text) or (header_may_recur and bare == names):
                    skipped += 1
                    continue
            short += is_short
            numbers.append(row.number)
            kept.append(cells)
            last = row
        for own, at in zip(chunks, named, strict=True):
            own.append(text_array([cells[at] for cells in kept]))
    arrays = [pa.chunked_array(own, pa.large_string()) for own in chunks]
    if last and len(header) > 1 and is_total(last) and not _ends_in_a_label(names, arrays, wanted):
        how += f", totals on {grid.unit} {numbers.pop()} left out"
        skipped += 1
    columns = [ArrowColumn(cells[: len(numbers)]) for cells in arrays]
    if short and grid.delimiter:
        how += f", {short:,} short {'row' if short == 1 else 'rows'} filled with empty cells"
    return Shard(grid.source, how, names, columns, grid.unit, numbers, skipped)


def _ends_in_a_label(names: Sequence[str], columns: Sequence[Any], wanted: Collection[str]) -> bool:
    """Whether the last row has a whole number that other rows have too, in a column that is in use."""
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
