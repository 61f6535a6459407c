"""Reading cells that hold lists and objects."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.table import checked_text

_LONGEST_LITERAL = 100_000
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy writes no commas, so Python would join its texts into one.
_NUMPY_LIST = re.compile(rf"\s*\[(?:(?:{_QUOTED})\s*)++\]\s*")
_NUMPY_NUMBERS = re.compile(r"\s*\[[\d.\s]*\]\s*")
_LIST_START = re.compile(r"""\s*\[\s*(["'{(\[\]]|\d)""")


def unpacked(cell: object) -> Any:
    """Parse a list or an object that a CSV cell holds as text, written as JSON or as pandas writes it."""
    if isinstance(cell, str) and cell.lstrip().startswith(('["', "['", "[{", '{"', "{'", "[]")):
        return _parsed(cell)
    return cell


def _parsed(cell: str) -> Any:
    if _NUMPY_LIST.fullmatch(cell):
        cell = f"[{', '.join(re.findall(_QUOTED, cell))}]"
    parsers = (json.loads, ast.literal_eval) if len(cell) <= _LONGEST_LITERAL else ()
    for parse in parsers:
        with suppress(ValueError, SyntaxError, RecursionError, TypeError):
            return parse(cell.strip())
    raise ValueError("it starts as a list or an object, but is not JSON")


def list_in(cell: object) -> list[Any] | None:
    """Return the list that a cell holds, also as JSON, Python or NumPy write it. Other cells give None."""
    if isinstance(cell, str) and _LIST_START.match(cell) and cell.rstrip().endswith("]"):
        if _NUMPY_NUMBERS.fullmatch(cell):
            return cell.strip()[1:-1].split()
        return list(_parsed(cell))
    return list(cell) if isinstance(cell, list | tuple) else None


def text(value: object) -> str:
    try:
        return checked_text(value)
    except ValueError as error:
        raise ValueError(f"it has {str(value)[:80]!r}, {error}") from None


@contextmanager
def shaped_like(table: Table, row: int, layout: str) -> Iterator[None]:
    """Give a record that lacks a key, or has another type there, an error with its place."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError, IndexError, OverflowError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{table.place(row)} is not {layout}: {why}. Correct the record.") from None
