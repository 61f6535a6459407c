"""A table, whatever it was read from: named columns whose rows know their place."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import limits

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Shard:
    """The rows of one file."""

    source: str
    how: str
    names: list[str]
    columns: Sequence[Iterable[object]]
    unit: str  # what `numbers` count: "line", "row" or "record"
    numbers: Sequence[int]
    skipped: int = 0
    class_names: Mapping[str, list[str]] = field(default_factory=dict)

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[row]}"

    def position(self, column: str) -> int:
        positions = [at for at, name in enumerate(self.names) if fold(name) == fold(column)]
        if not positions:
            raise InputError(
                f"{self.source} has no column {column!r}, and every file of a split needs it. "
                f"{suggest(column, self.names)} Rename the column, or choose another with `columns`."
            )
        if len(positions) > 1:
            twins = listed(f"{self.names[at]!r}" for at in positions)
            raise InputError(
                f"{self.source} has {len(positions)} columns that could be {column!r}: {twins}. Names must "
                "differ in more than letter case or spaces. Rename one, or choose another with `columns`."
            )
        return positions[0]


class Table:
    """The rows of one or more shards, in order."""

    def __init__(self, source: str, shards: Sequence[Shard]) -> None:
        self.source = source
        self.skipped = sum(shard.skipped for shard in shards)
        self._shards = [shard for shard in shards if shard.numbers]
        if not self._shards:
            raise InputError(f"{source} has no rows of data. Name a file that has at least one.")
        self._starts = [0, *accumulate(len(shard.numbers) for shard in self._shards)]
        self.names = _all_names(self._shards)
        ways = listed(dict.fromkeys(shard.how for shard in self._shards), most=1)
        self.how = ways if len(shards) == 1 else f"{len(shards)} files: {ways}"

    def __len__(self) -> int:
        return self._starts[-1]

    def find(self, name: str) -> str | None:
        """The column that `name` means, whatever its letter case, spacing or Unicode form."""
        for shard in self._shards:
            if fold(name) in map(fold, shard.names):
                return shard.names[shard.position(name)]
        return None

    def values(self, column: str) -> list[object]:
        """A column as its format holds it, lists and objects included."""
        return [value for shard in self._shards for value in shard.columns[shard.position(column)]]

    def cells(self, column: str) -> list[str]:
        """A column as text, exactly as written. A missing value is the empty string."""
        cells: list[str] = []
        for row, value in enumerate(self.values(column)):
            try:
                cells.append(checked_text(value))
            except ValueError as error:
                raise InputError(
                    f"{self.place(row)}: column {column!r} holds {shown(value)}, {error}. "
                    "Correct the cell, or choose another column with `columns`."
                ) from None
        return cells

    def class_names(self, column: str) -> list[str] | None:
        """The names that a `datasets` ClassLabel column's indices stand for."""
        first, *others = (
            shard.class_names.get(shard.names[shard.position(column)]) for shard in self._shards
        )
        for shard, names in zip(self._shards[1:], others, strict=True):
            if names != first:
                raise InputError(
                    f"{shard.source} numbers the classes of {column!r} as {names}, but "
                    f"{self._shards[0].source} as {first}. The files of a split must agree. "
                    "Save them from one data set, or make them separate domains."
                )
        return first

    def place(self, row: int) -> str:
        """Where a user finds this row, counted from 0, such as "reviews.csv, line 14"."""
        at = bisect_right(self._starts, row) - 1
        return self._shards[at].place(row - self._starts[at])


def text_of(value: object) -> str:
    """A typed value's natural text. Raises ValueError for a value that has none."""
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
    """A value cut to a length that suits a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def checked_text(value: object) -> str:
    """Raises ValueError with the rest of a sentence about the value."""
    text = text_of(value)
    if len(text) > limits.CELL_CHARACTERS:
        raise ValueError(f"which is longer than the limit of {limits.CELL_CHARACTERS:,} characters")
    # JSON can spell half an emoji, on which tokenizers and Parquet writers fail much later.
    if not text.isascii() and (broken := _LONE_SURROGATE.search(text)):
        raise ValueError(f"in which {broken.group()!r} is not a whole Unicode character")
    return text


def _all_names(shards: Sequence[Shard]) -> list[str]:
    names: list[str] = []
    for shard in shards:
        known = set(map(fold, names))
        names += [name for name in shard.names if fold(name) not in known]
    return names
