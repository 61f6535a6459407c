"""The table that every reader returns: named columns, whose rows know their place in their file."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, compress
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import limits

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SKIPPED = "empty, a title, a total or a repeated header"  # These rows are what `Table.skipped` counts.

_ROWS_AT_A_TIME = 10_000
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_GROUPED_DIGITS = re.compile(r"[-+]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class ArrowColumn:
    """A column that becomes Python values only when it is iterated, since most columns never are."""

    array: Any

    def __iter__(self) -> Iterator[object]:
        import pyarrow as pa

        array = self.array
        if pa.types.is_float32(array.type):
            # Casting by way of text keeps 0.1 from widening to 0.10000000149011612.
            array = array.cast(pa.string()).cast(pa.float64())
        for start in range(0, len(array), _ROWS_AT_A_TIME):
            yield from array[start : start + _ROWS_AT_A_TIME].to_pylist()


@dataclass(frozen=True)
class Shard:
    """The rows of one file."""

    source: str
    how: str  # A description of how the file was read, for `check`.
    names: list[str]
    columns: Sequence[Iterable[object]]
    unit: str  # What `numbers` count: "line", "row", "record" or "position".
    numbers: Sequence[int]
    skipped: int = 0
    class_names: Mapping[str, list[str]] = field(default_factory=dict)
    item_numbers: Sequence[Sequence[int]] = ()  # In CoNLL, each item of a row's lists has a line of its own.

    def place(self, row: int, item: int | None = None) -> str:
        number = self.item_numbers[row][item] if self.item_numbers and item else self.numbers[row]
        return f"{self.source}, {self.unit} {number}"

    def position(self, column: str) -> int:
        positions = [index for index, name in enumerate(self.names) if fold(name) == fold(column)]
        if not positions:
            raise InputError(
                f"{self.source} has no column {column!r}, and every file of a split needs it. "
                f"{suggest(column, self.names)} Rename the column, or choose another with `columns`."
            )
        if len(positions) > 1:
            twins = listed(repr(self.names[index]) for index in positions)
            raise InputError(
                f"{self.source} has {len(positions)} columns that could be {column!r}: {twins}. Names must "
                "differ in more than letter case or spaces. Rename one, or choose another with `columns`."
            )
        return positions[0]


class Table:
    """The rows of one or more shards, in order."""

    def __init__(self, source: str, shards: Sequence[Shard], notices: Sequence[str] = ()) -> None:
        self.source, self.notices = source, list(notices)
        self.skipped = sum(shard.skipped for shard in shards)
        self._shards = [shard for shard in shards if shard.numbers]
        if not self._shards:
            raise InputError(f"{source} has no rows of data. Name a file that has at least one.")
        self._starts = [0, *accumulate(len(shard.numbers) for shard in self._shards)]
        self.names: list[str] = []
        for shard in self._shards:
            known = set(map(fold, self.names))
            self.names += [name for name in shard.names if fold(name) not in known]
        ways = listed(dict.fromkeys(shard.how for shard in self._shards), most=1)
        self.how = ways if len(shards) == 1 else f"{len(shards)} files: {ways}"

    def __len__(self) -> int:
        return self._starts[-1]

    def find(self, name: str) -> str | None:
        """Return the column that `name` means, whatever its letter case, spacing or Unicode form."""
        for shard in self._shards:
            if fold(name) in map(fold, shard.names):
                return shard.names[shard.position(name)]
        if "." in name and any(value is not None for value in self._at_path(name) or ()):
            return name
        return None

    def values(self, column: str) -> list[object]:
        """Return a column's values with their types. A path such as `data.text` looks inside `data`."""
        if (inner := self._at_path(column)) is not None:
            return inner
        return [value for shard in self._shards for value in shard.columns[shard.position(column)]]

    def _at_path(self, path: str) -> list[object] | None:
        """Return the values at a dotted path, or None if it is a column's name or starts with none."""
        outer, *keys = path.split(".")
        names = set(map(fold, self.names))
        if not keys or fold(path) in names or fold(outer) not in names:
            return None
        return [value_at(value, keys) for value in self.values(outer)]

    def paths(self) -> list[str]:
        """Return the column names, with dotted paths in place of those whose first row has objects."""
        shard = self._shards[0]
        firsts = {name: next(iter(cells)) for name, cells in zip(shard.names, shard.columns, strict=True)}
        return [path for name in self.names for path in paths_in(name, firsts.get(name))]

    def columns(self) -> dict[str, Any]:
        """Return every column as an Arrow array or a list. Its values are None where a shard lacks it."""
        by_shard = [
            dict(zip(distinct_names(shard.names), shard.columns, strict=True)) for shard in self._shards
        ]
        columns: dict[str, Any] = {}
        for name in dict.fromkeys(chain.from_iterable(by_shard)):
            pieces: list[Any] = []
            for shard_columns, shard in zip(by_shard, self._shards, strict=True):
                pieces.append(shard_columns.get(name, [None] * len(shard.numbers)))
            is_arrow = len(pieces) == 1 and isinstance(pieces[0], ArrowColumn)
            columns[name] = pieces[0].array if is_arrow else list(chain.from_iterable(pieces))
        return columns

    def where(self, is_kept: "NDArray[np.bool_]") -> "Table":
        """Return a table of the rows that the mask keeps. The others count as skipped."""
        shards = []
        for shard, start in zip(self._shards, self._starts, strict=False):
            mask = is_kept[start : start + len(shard.numbers)]
            columns: list[Iterable[object]] = []
            for cells in shard.columns:
                if isinstance(cells, ArrowColumn):
                    columns.append(ArrowColumn(cells.array.filter(mask)))
                else:
                    columns.append(list(compress(cells, mask)))
            shards.append(replace(shard, columns=columns, numbers=list(compress(shard.numbers, mask))))
        table = Table(self.source, shards, self.notices)
        table.skipped = self.skipped + len(self) - len(table)
        return table

    def cells(self, column: str) -> list[str]:
        """Return a column as text, exactly as written. A missing value is the empty string."""
        cells: list[str] = []
        for row, value in enumerate(self.values(column)):
            try:
                cells.append(checked_text(value))
            except ValueError as error:
                fix = "Correct the cell, or choose another column with `columns`."
                raise self.cell_error(row, column, value, str(error), fix) from None
        return cells

    def cell_error(self, row: int, column: str, value: object, problem: str, fix: str) -> InputError:
        """Return the error for an unusable cell. If it holds objects, the advice is to name a part."""
        if (inner := paths_in(column, value)) != [column]:
            fix = f"Name a part of it with `columns`: {listed(inner)}."
        return InputError(f"{self.place(row)}: column {column!r} holds {shown(value)}, {problem}. {fix}")

    def numbers(self, column: str, empty: float = math.nan) -> "NDArray[np.float64]":
        """Return a column as floats. A comma is read as a decimal comma, never as a thousands separator."""
        import pyarrow as pa
        import pyarrow.compute as pc

        cells = self._array(column)
        if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
            texts = pc.replace_substring(pc.utf8_trim_whitespace(self._texts(column)), ",", ".")
            texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
            cells = pc.if_else(pc.equal(texts, ""), None, texts)
        try:
            numbers: NDArray[np.float64] = cells.cast(pa.float64(), safe=False).fill_null(empty).to_numpy()
        except pa.ArrowInvalid:
            row = [bool(_NUMBER.fullmatch(cell or "0")) for cell in cells.to_pylist()].index(False)
            written = self.cells(column)[row]
            fix = "Correct the cell."
            if "%" in written:
                fix = "Write percentages as shares, such as 0.25."
            elif _GROUPED_DIGITS.fullmatch(written.strip()):
                fix = "Write numbers without a thousands separator."
            raise InputError(
                f"{self.place(row)}: column {column!r} holds {shown(written)}, which is not a number. {fix}"
            ) from None
        return numbers

    def distinct(self, column: str) -> "tuple[list[str], NDArray[np.int64]]":
        """Return a column's distinct texts in sorted order, and each row's index among them."""
        import pyarrow.compute as pc

        texts = self._texts(column)
        distinct = pc.unique(texts).sort()
        return distinct.to_pylist(), pc.index_in(texts, distinct).to_numpy().astype("int64")

    def _array(self, column: str) -> Any:
        """Return a column without a Python object for each cell, where the format allows it."""
        import pyarrow as pa

        first, *others = (shard.columns[shard.position(column)] for shard in self._shards)
        if isinstance(first, ArrowColumn) and not others:
            return first.array
        try:
            return pa.chunked_array([pa.array(self.values(column), from_pandas=True)])
        except (pa.ArrowException, OverflowError, UnicodeError):  # The cells have several types.
            return pa.chunked_array([pa.array(self.cells(column))])

    def _texts(self, column: str) -> Any:
        import pyarrow as pa

        cells = self._array(column)
        if cells.type in (pa.string(), pa.large_string()) or pa.types.is_integer(cells.type):
            return cells.cast(pa.large_string()).fill_null("")
        return pa.chunked_array([pa.array(self.cells(column))])

    def class_names(self, column: str) -> list[str] | None:
        """Return the names that the indices of a `datasets` ClassLabel column stand for."""
        if not any(shard.class_names for shard in self._shards) or fold(column) not in map(fold, self.names):
            return None
        by_shard = [shard.class_names.get(shard.names[shard.position(column)]) for shard in self._shards]
        first = by_shard[0]
        for shard, names in zip(self._shards, by_shard, strict=True):
            if names != first:
                raise InputError(
                    f"{shard.source} numbers the classes of {column!r} as {names}, but "
                    f"{self._shards[0].source} as {first}. The files of a split must agree. "
                    "Save them from one data set, or make them separate domains."
                )
        return first

    def forget_cells(self) -> None:
        """Free the cells' memory, once the caller has its own copy. Names and places stay."""
        import pyarrow as pa

        self._shards = [replace(shard, columns=[]) for shard in self._shards]
        pa.default_memory_pool().release_unused()

    def place(self, row: int, item: int | None = None) -> str:
        """Return where a user finds this row, counted from 0, such as "reviews.csv, line 14"."""
        index = bisect_right(self._starts, row) - 1
        return self._shards[index].place(row - self._starts[index], item)


def text_of(value: object) -> str:
    """Return a typed value as text. Raise ValueError for a list or an object."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | tuple | dict):
        raise ValueError("but a cell must be one text or number, not a list or an object")
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return str(value)


def shown(value: object) -> str:
    """Return a value's repr, cut to a length that suits a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def checked_text(value: object) -> str:
    """Return a cell's text, or raise ValueError with the rest of a sentence about the value."""
    text = text_of(value)
    if len(text) > limits.CELL_CHARACTERS:
        raise ValueError(f"which is longer than the limit of {limits.CELL_CHARACTERS:,} characters")
    # JSON can spell half an emoji, on which tokenizers and Parquet writers fail much later.
    if not text.isascii() and (broken := _LONE_SURROGATE.search(text)):
        raise ValueError(f"in which {broken.group()!r} is not a whole Unicode character")
    return text


def distinct_names(names: Iterable[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for name in names:
        while name in distinct:
            name += "_"
        distinct[name] = None
    return list(distinct)


def value_at(value: object, keys: Sequence[str]) -> object:
    """Follow the keys, or return None. In a list, a number is a position and a name applies to each item."""
    if not keys:
        return value
    key, *rest = keys
    if isinstance(value, dict):
        matches = [inner for name, inner in value.items() if fold(name) == fold(key)]
        return value_at(value.get(key, matches[0]), rest) if matches else None
    if not isinstance(value, list):
        return None
    if key.isdecimal():
        return value_at(value[int(key)], rest) if int(key) < len(value) else None
    values: list[object] = []
    for item in value:
        inner = value_at(item, keys)
        if inner is not None:
            values += inner if isinstance(inner, list) else [inner]
    return values or None


def paths_in(name: str, value: object) -> list[str]:
    """Return the path of everything inside a value, or just `name` if it holds no object."""
    if isinstance(value, list) and value:
        return paths_in(name, value[0])
    if isinstance(value, dict) and value:
        return [path for key, inner in value.items() for path in paths_in(f"{name}.{key}", inner)]
    return [name]
