"""Tables as files. No cell of a delimited one can start a formula in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.files import user_output

if TYPE_CHECKING:
    import pyarrow as pa

_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@－＝＋＠]")  # noqa: RUF001
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def delimited(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    # Text is always quoted, or a spreadsheet that splits at another sign would find a cell inside it.
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def require_known_format(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"{path} names no format that can be written. End it in one of: {listed(_SUFFIXES)}."
        )


def write_table(table: "pa.Table", path: Path) -> None:
    import pyarrow.parquet as pq

    suffix = path.suffix.lower()
    with user_output(path) as scratch:
        if suffix == ".parquet":
            pq.write_table(table, scratch)
            return
        with scratch.open("w", encoding="utf-8", newline="") as file:
            delimiter = "\t" if suffix == ".tsv" else ","
            if suffix != ".jsonl":
                file.write(delimited([table.column_names], delimiter))
            for rows in (batch.to_pylist() for batch in table.to_batches(10_000)):
                if suffix == ".jsonl":
                    file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
                else:
                    file.write(delimited((list(row.values()) for row in rows), delimiter))


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return inert(value) if isinstance(value, str) else value
