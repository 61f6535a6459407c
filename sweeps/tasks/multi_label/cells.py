"""Reading each row's labels: from a list, from a cell with a separator, or from a column for each label."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import tidy
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.table import checked_text, shown, text_of
from shiftsweep.sweeps.data.nested import list_in

_YES, _NO = ("1", "true", "yes", "x"), ("0", "false", "no")
_SEPARATORS = "|;,"
_NOT_LABELS = ("", "id", "index", "row_id", "unnamed: 0")
_MOSTLY = 0.8  # A few wrong cells must not hide their column, since each deserves a message.


class Written(NamedTuple):
    """A file's labels as it writes them."""

    rows: list[list[str] | None]  # None is a row that has not been labelled.
    declared: Sequence[str] = ()  # A file can name labels that no row has, by its columns or its features.


def flag_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Return the columns that say yes or no."""
    found = []
    for name in table.names:
        if name not in taken and tidy(name) not in _NOT_LABELS:
            values = [value for value in table.values(name) if value is not None]
            filled = [tidy(str(value)[:20]) for value in values if str(value).strip() not in ("", "nan")]
            if filled and sum(cell in _YES or cell in _NO for cell in filled) >= _MOSTLY * len(filled):
                found.append(name)
    return found


def from_flags(table: Table, columns: Sequence[str]) -> Written:
    """An empty cell is a no, unless the file writes those out. A row of empty cells is then unlabelled."""
    by_row = list(zip(*([tidy(cell) for cell in table.cells(column)] for column in columns), strict=True))
    writes_no = any(cell in _NO for cells in by_row for cell in cells)
    rows: list[list[str] | None] = []
    for row, cells in enumerate(by_row):
        if writes_no and not any(cells):
            rows.append(None)
            continue
        for column, cell in zip(columns, cells, strict=True):
            if cell not in _YES and cell not in _NO and (cell or writes_no):
                fix = "Write 0 or 1. If it is no label, list those that are under `columns: {labels: [...]}`."
                raise table.cell_error(row, column, cell, "which is neither yes nor no", fix)
        rows.append([column for column, cell in zip(columns, cells, strict=True) if cell in _YES])
    return Written(rows, columns)


def from_cells(table: Table, column: str, separator: str | None, known: Sequence[str]) -> Written:
    """`known` has the sweep's labels in their order, if it lists them."""
    cells: list[list[str] | str] = []
    for row, value in enumerate(table.values(column)):
        try:
            items = list_in(value)
            cells.append(checked_text(value) if items is None else [text_of(item) for item in items])
        except ValueError as error:
            raise table.cell_error(row, column, value, str(error), "Write a list of labels.") from None
    keys = set(map(tidy, known))
    joined = {cell: row for row, cell in enumerate(cells) if isinstance(cell, str) and tidy(cell) not in keys}
    separator = separator or _separator(table, joined, keys)
    rows = []
    for cell in cells:
        if isinstance(cell, str):
            cell = cell.split(separator) if separator and cell in joined else [cell]
        rows.append([label.strip() for label in cell if label.strip()])
    names = table.class_names(column) or []
    if _are_vectors(rows):
        if len(names := names or list(known)) != len(rows[0]):
            raise InputError(
                f"{table.place(0)}: {shown(rows[0])} has a 0 or 1 for each of {len(rows[0])} labels. List "
                "that many under `labels`, in their order."
            )
        return Written(
            [[n for n, flag in zip(names, row, strict=True) if tidy(flag) == "1"] for row in rows], names
        )
    name_of = {str(index): name for index, name in enumerate(names)}
    return Written([[name_of.get(tidy(label), label) for label in row] for row in rows], names)


def _separator(table: Table, cells: dict[str, int], known: Collection[str]) -> str | None:
    """Return the sign between a cell's labels. `cells` has a row for each text."""
    found = [sign for sign in _SEPARATORS if any(sign in cell for cell in cells)]
    for sign in found:
        pieces = {tidy(piece) for cell in cells for piece in cell.split(sign)} - {""}
        if len(found) == 1 or pieces <= set(known):
            return sign
    if found:
        raise InputError(
            f"{table.source} has {listed(map(repr, found))} among its labels. Say which one divides them, "
            f'as in `separator: "{found[0]}"`.'
        )
    single = {*map(tidy, cells), *known}
    for cell, row in cells.items():
        if len(words := tidy(cell).split()) > 1 and single.issuperset(words):
            raise InputError(
                f'{table.place(row)}: {cell!r} could be one label or several. Set `separator: " "` if spaces '
                'divide labels, or else `separator: "|"`.'
            )
    return None


def _are_vectors(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether each row is a 0 or 1 for every label. A list of indices would repeat none."""
    is_binary = all(len(row) == len(rows[0]) and {*map(tidy, row)} <= {"0", "1"} for row in rows)
    return is_binary and any(len(set(row)) < len(row) or list(row) != sorted(row) for row in rows)
