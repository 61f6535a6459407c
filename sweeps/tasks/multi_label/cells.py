"""Reading each row's labels: from a list, from a cell with a separator, or from a column for each label."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import fold, tidy
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.table import checked_text, shown, text_of
from shiftsweep.sweeps.data.nested import list_in, shaped_like

_YES, _NO = ("1", "true", "yes", "x"), ("0", "false", "no")
_UNKNOWN = ("", "nan", "na", "n/a", "null", "-1", "?")
_IN_VECTORS = {"0": False, "0.": False, "false": False, "1": True, "1.": True, "true": True}
# Spark and PostgreSQL write lists without quotes, and pandas also writes sets and tuples.
_ENCLOSED = re.compile(r"\s*(?:set)?[\[{(]([^\[\]{}()]*)[\]})]\s*")
_QUOTE = re.compile(r"""(?<!\w)['"]|['"](?!\w)""")
_SEPARATORS = "|;,"
_NOT_LABELS = ("", "id", "index", "row_id", "unnamed: 0")
_MOSTLY = 0.8  # A few wrong cells must not hide their column, since each deserves a message.


class Written(NamedTuple):
    """A file's labels as it writes them."""

    rows: list[list[str] | None]  # None is a row that has not been labelled.
    declared: Sequence[str] = ()  # A file can name labels that no row has, by its columns or its features.

    def counts(self) -> Counter[str]:
        """Return how many rows have each label, the declared ones included."""
        counts = Counter(dict.fromkeys(self.declared, 0))
        counts.update(chain.from_iterable(filter(None, self.rows)))
        return counts


def flag_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Return the columns that say yes or no."""
    found = []
    for name in table.names:
        if name not in taken and tidy(name) not in _NOT_LABELS:
            cells = (tidy(str(value)[:20]) for value in table.values(name) if value is not None)
            filled = [cell for cell in cells if cell not in _UNKNOWN]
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
    keys = set(map(fold, known))
    cells = [_list_or_text(table, row, column, value, keys) for row, value in enumerate(table.values(column))]
    joined = {cell: row for row, cell in enumerate(cells) if isinstance(cell, str) and fold(cell) not in keys}
    separator = separator or _separator(table, joined, set(map(tidy, known)))
    rows = []
    for cell in cells:
        if isinstance(cell, str):
            cell = cell.split(separator) if separator and cell in joined else [cell]
        rows.append([label.strip() for label in cell if label.strip()])
    names = table.class_names(column) or []
    if _are_vectors(rows):
        return _from_vectors(table, rows, names or known)
    name_of = {str(index): name for index, name in enumerate(names)}
    return Written([[name_of.get(tidy(label), label) for label in row] for row in rows], names)


def from_label_studio(table: Table) -> Written:
    """A task that nobody has annotated, or that was skipped, has not been labelled."""
    rows: list[list[str] | None] = []
    for row, annotations in enumerate(table.values("annotations")):
        versions = set()
        with shaped_like(table, row, "a task of Label Studio"):
            for annotation in list_in(annotations) or ():
                if not annotation.get("was_cancelled"):
                    choices = (result["value"].get("choices") or () for result in annotation["result"])
                    versions.add(frozenset(chain(*choices)))
        if len(versions) > 1:
            raise InputError(f"{table.place(row)}: its annotations disagree. Keep one of them.")
        rows.append(sorted(versions.pop()) if versions else None)
    return Written(rows)


def _list_or_text(
    table: Table, row: int, column: str, value: object, known: Collection[str]
) -> list[str] | str:
    try:
        if (items := list_in(value)) is not None:
            return [text_of(item) for item in items]
        text = checked_text(value)
    except ValueError as error:
        raise table.cell_error(row, column, value, str(error), "Write a list of labels.") from None
    enclosed = _ENCLOSED.fullmatch(text)
    return _QUOTE.sub("", enclosed[1]) if enclosed and fold(text) not in known else text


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
    filled = [list(map(tidy, row)) for row in rows if row]
    if not all(cell in _IN_VECTORS for row in filled for cell in row):
        return False
    if any(len(set(row)) < len(row) or {*row} == {"true", "false"} for row in filled):
        return True
    return len(set(map(len, filled))) == 1 and any(row != sorted(row) for row in filled)


def _from_vectors(table: Table, vectors: Sequence[Sequence[str]], names: Sequence[str]) -> Written:
    rows: list[list[str] | None] = []
    for row, vector in enumerate(vectors):
        if not vector:
            rows.append(None)
        elif len(vector) == len(names):
            rows.append([name for name, cell in zip(names, vector, strict=True) if _IN_VECTORS[tidy(cell)]])
        else:
            raise InputError(
                f"{table.place(row)}: {shown(vector)} has a 0 or 1 for each of {len(vector)} labels, but "
                f"`labels` lists {len(names)}. List them all in their order, and give each a 0 or 1."
            )
    return Written(rows, names)
