"""The reader of rows that are in memory: a pandas data frame, or a `datasets.Dataset`.

A frame's cells are read as those of its CSV file would be, but lists and objects stay what they are.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables.arrow import dataset_shard
from shiftsweep.infra.tables.table import ArrowColumn, Shard, Table, shown

if TYPE_CHECKING:
    import pandas as pd


def is_instance(value: object, library: str, name: str) -> bool:
    """Return whether a value is of a library's class, without importing the library."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "datasets", "Dataset")


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """The user's rows, which stand where a file's path would. They are never changed."""

    rows: Any
    name: str  # This is the argument or the key under which they were given.

    @staticmethod
    def of_texts(texts: Any, name: str) -> "Frame":
        """Return a list or a series of texts as a frame with the column `text`."""
        import pandas as pd

        series = texts if isinstance(texts, pd.Series) else pd.Series(list(texts), dtype=object)
        for position, text in enumerate(series):
            if not (isinstance(text, str) or _is_missing(text)):
                raise InputError(
                    f"The argument `{name}` has {shown(text)} at position {position}, but must hold only "
                    "texts. For pairs, questions or labels, pass a data frame."
                )
        return Frame(series.to_frame("text"), name)

    def __str__(self) -> str:
        return f"the {'data set' if self.is_dataset else 'data frame'} `{self.name}`"

    @property
    def is_dataset(self) -> bool:
        return is_instance(self.rows, "datasets", "Dataset")

    def table(self, keeps_empty_rows: bool = True) -> Table:
        if 0 in self.rows.shape:
            raise InputError(f"{self} is empty. Pass one that has rows and columns.")
        if self.is_dataset:
            if self.rows.format["type"] == "custom":
                raise InputError(f"{self} has a transform, which would not be applied. Use `map` instead.")
            return Table(str(self), [dataset_shard(str(self), self.rows)])
        names = [str(name).strip() for name in self.rows.columns]
        columns = [_cells(column) for _, column in self.rows.items()]
        table = Table(
            str(self), [Shard(str(self), "pandas", names, columns, "position", range(len(self.rows)))]
        )
        if keeps_empty_rows or (is_filled := self.rows.notna().any(axis=1).to_numpy()).all():
            return table
        return table.where(is_filled)

    def digest(self) -> str:
        """Return a digest that differs whenever the rows do. It may differ for equal rows too."""
        if self.is_dataset:
            parts = [self.rows.features, self.rows.format["type"], self.rows.with_format("arrow")[:]]
        else:
            parts = [(name, column.array) for name, column in self.rows.items()]
        try:
            return fingerprints.of_value([hashlib.sha256(pickle.dumps(part)).hexdigest() for part in parts])
        except Exception:  # A cell may hold any object, whose pickling may raise anything.
            return uuid.uuid4().hex


def _cells(column: "pd.Series[Any]") -> Iterable[object]:
    import pandas as pd
    import pyarrow as pa

    is_number = str(column.dtype).lower().startswith(("int", "uint", "float64")) and column.dtype.kind != "O"
    if is_number or (isinstance(column.dtype, pd.StringDtype) and column.dtype.storage == "pyarrow"):
        return ArrowColumn(pa.table({"cells": pa.array(column, from_pandas=True)})["cells"])
    return _PythonColumn(column)


@dataclass(frozen=True)
class _PythonColumn:
    """A column that is converted only when it is iterated, so that one of no use may hold anything."""

    column: "pd.Series[Any]"

    def __iter__(self) -> Iterator[object]:
        column = self.column
        if column.dtype.name == "category":
            names = [*_PythonColumn(column.cat.categories.to_series()), None]  # A missing value's code is -1.
            yield from (names[code] for code in column.cat.codes)
            return
        if column.dtype.kind in "Mm":  # pandas chooses one format for the whole column.
            column = column.astype(str).where(column.notna())
        for value in column.array:
            cell = plain_value(value)
            yield str(cell) if isinstance(cell, bool) else cell


def plain_value(value: Any) -> object:
    """Return a value in the types that JSON has. Any other object becomes its text."""
    import numpy as np

    if isinstance(value, str):
        return str(value)
    if _is_missing(value):
        return None
    if isinstance(value, np.floating):
        return float(str(value))  # By way of text, a float32 of 0.1 does not become 0.10000000149011612.
    if isinstance(value, np.ndarray | np.integer | np.bool_):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain_value(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain_value(item) for item in value]
    return value if isinstance(value, int | float | bytes) else str(value)


def _is_missing(value: Any) -> bool:
    import pandas as pd

    return bool(pd.api.types.is_scalar(value) and pd.isna(value))
