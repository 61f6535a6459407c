"""Writers of tables. In a delimited file, no cell can start a formula in a spreadsheet."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.files import user_output
from shiftsweep.infra.tables.table import ArrowColumn

if TYPE_CHECKING:
    import pyarrow as pa

Columns = Mapping[str, Any]  # Each is an Arrow array, or a list of values of any types.

_ROWS_AT_A_TIME = 10_000
_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@－＝＋＠]")  # noqa: RUF001
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def inert(text: str) -> str:
    """Escape a text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def delimited(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    # Text is always quoted, since a spreadsheet that splits at another sign would find a cell inside it.
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def require_known_format(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"{path} names no format that can be written. End it in one of: {listed(_SUFFIXES)}."
        )


def write_table(columns: Columns, path: Path) -> None:
    """Write the format that the path ends in. JSON Lines keeps every value's type."""
    import pyarrow.parquet as pq

    suffix = path.suffix.lower()
    with user_output(path) as scratch:
        if suffix == ".parquet":
            pq.write_table(arrow_table(columns), scratch)
            return
        # A lone surrogate, which JSON can spell, is written back as JSON spells it.
        with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            delimiter = "\t" if suffix == ".tsv" else ","
            if suffix != ".jsonl":
                file.write(delimited([list(columns)], delimiter))
            values = (cells if isinstance(cells, list) else ArrowColumn(cells) for cells in columns.values())
            rows = zip(*values, strict=True)
            while batch := list(islice(rows, _ROWS_AT_A_TIME)):
                if suffix == ".jsonl":
                    file.writelines(_json(dict(zip(columns, row, strict=True))) + "\n" for row in batch)
                else:
                    file.write(delimited(batch, delimiter))


def arrow_table(columns: Columns) -> "pa.Table":
    import pyarrow as pa

    arrays = {name: _array(cells) if isinstance(cells, list) else cells for name, cells in columns.items()}
    return pa.table(arrays)


def _array(values: list[object]) -> "pa.Array":
    """Convert values to Arrow. A Parquet column has one type, so mixed values become JSON texts."""
    import pyarrow as pa

    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        array = pa.array(values, from_pandas=True)
        is_mixed = len({isinstance(value, bool) for value in values if value is not None}) > 1
        if not is_mixed and "struct<>" not in str(array.type):  # Parquet cannot hold an empty struct.
            return array
    return pa.array([None if value is None else json.dumps(value, default=str) for value in values])


def _json(value: object) -> str:
    if isinstance(value, dict):  # JSON has no NaN.
        value = {
            key: None if isinstance(cell, float) and math.isnan(cell) else cell for key, cell in value.items()
        }
    return json.dumps(value, ensure_ascii=False, default=str)


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return _json(value)
    return inert(value) if isinstance(value, str) else value
