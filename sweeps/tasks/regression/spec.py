"""A row has one text or a pair, and a number."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.metrics.regression import REGRESSION_METRICS
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import Table
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.columns import ColumnPicker
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS, Corpus
from shiftsweep.sweeps.data.reading import NO_LABEL, Reading, ReadRow
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.texts import TEXT_NAMES, choose_texts, require_same_shape, texts_in
from shiftsweep.trainables.tasks.classes import Classes

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.regression import Regression

_TARGETS = (("label", "labels", "target"), ("score", "rating", "stars", "similarity", "value"))
_MAY_BE_THOUSANDS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}[.,]\d{3}")
_HUNDREDS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d\d")
_HIDDEN = -1  # Test sets such as GLUE's have this in place of every target.
_LARGEST = 1e18  # Training squares a target in 32 bits.


class RegressionSpec(TaskSpec):
    roles = (*TEXT_COLUMNS, "label")
    usual_names = (*TEXT_NAMES, *chain(*_TARGETS))
    prediction_column = ("prediction", pa.float64())
    config_keys = ("target_mean", "target_scale")
    changes_exports = True
    sample_metrics = REGRESSION_METRICS
    sample_advice = "a number"

    @property
    def task_class(self) -> "type[Regression]":
        from shiftsweep.trainables.tasks.regression import Regression

        return Regression

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        choose_texts(picker)
        if labelled:
            picker.require("label", *_TARGETS)

    def suits(self, reading: Reading) -> bool:
        return bool((read_targets(reading.table, reading.columns["label"]) % 1 > 0).any())

    def settle_classes(
        self, document: Document, spec: Spec, readings: Sequence[Reading], head_classes: list[str] | None
    ) -> Classes:
        for reading in readings:
            with document.blaming("domains", reading.domain, reading.key):
                require_same_shape(readings[0], reading)
        return Classes([])

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        targets = read_targets(reading.table, reading.columns["label"]) if reading.is_labelled else None
        if targets is not None and len(targets) > 1 and (targets == _HIDDEN).all():
            targets = np.full(len(targets), math.nan)
        for index, texts in enumerate(texts_in(reading)):
            if isinstance(texts, str):
                yield index, texts
            elif targets is None:
                yield index, Row(index, texts, None)
            elif math.isnan(targets[index]):
                yield index, NO_LABEL
            else:
                yield index, Row(index, texts, None, {"label": float(targets[index])})

    def sample_labels(
        self, table: Table, rows: Sequence[Mapping[str, Any]], classes: Sequence[str]
    ) -> list[Any]:
        return [None if math.isnan(target) else target for target in read_targets(table, "label").tolist()]

    def create_task(self, corpus: Corpus) -> "Regression":
        from shiftsweep.trainables.tasks.regression import Moments

        moments = {}
        for part in corpus.parts_of("train", corpus.domains):
            targets = part.rows["label"].to_numpy()
            moments[part.domain] = Moments(len(targets), float(targets.mean()), float(targets.var()))
        return self.task_class(moments)


def read_targets(table: Table, column: str) -> Floats:
    """Return a column's numbers, with NaN for an empty cell."""
    cells = [cell.strip() for cell in table.cells(column)]
    targets = table.numbers(column)
    for row in np.flatnonzero(~(np.abs(targets) < _LARGEST)).tolist():
        if cells[row]:
            raise InputError(
                f"{table.place(row)}: the target {cells[row]!r} is not a finite number below {_LARGEST:g}. "
                "Correct it, or empty the cell to leave its row out."
            )
    _refuse_thousands(table, column, cells)
    return targets


def _refuse_thousands(table: Table, column: str, cells: Sequence[str]) -> None:
    """Refuse a target such as 1,250 or 1.250 unless the other cells show that its sign is the decimal one."""
    clear = [cell for cell in cells if not _MAY_BE_THOUSANDS.fullmatch(cell)]
    has_comma, has_point = (any(sign in cell for cell in clear) for sign in ",.")
    # A file that gave every number three decimals would write 980.000, and not 980.
    has_hundreds = any(map(_HUNDREDS.fullmatch, clear))
    for row, (cell, value) in enumerate(zip(cells, table.values(column), strict=True)):
        if not (isinstance(value, str) and _MAY_BE_THOUSANDS.fullmatch(cell)):
            continue
        if "," in cell:
            is_decimal = has_comma and not has_point
        else:
            is_decimal = has_point or not (has_comma or has_hundreds)
        if not is_decimal:
            decimal, whole = cell.replace(",", "."), re.sub("[.,]", "", cell)
            raise InputError(
                f"{table.place(row)}: the target {cell!r} could be {decimal} or {whole}. Write such "
                f"targets as {decimal}0 or as {whole}."
            )
