"""The classification task as a sweep sees it. A row has one text or a pair, and a class."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.columns import ColumnPicker
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS, Corpus
from shiftsweep.sweeps.data.reading import NO_LABEL, Reading, ReadRow
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.classification.classes import settle_classes
from shiftsweep.sweeps.tasks.classification.labels import LabelColumn, resolve
from shiftsweep.sweeps.tasks.texts import TEXT_NAMES, choose_texts, require_same_shape, texts_in
from shiftsweep.trainables.tasks.classes import Classes

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.classification import Classification


# The second names also serve other purposes, so they count only where none of the first is present.
_LABELS = (("label", "labels", "gold_label"), ("class", "target", "sentiment", "category"))
_ANNOTATED_LABELS = ("annotations.result.value.choices", "accept")  # Label Studio and Prodigy write these.


class ClassificationSpec(TaskSpec):
    roles = (*TEXT_COLUMNS, "label")
    usual_names = (*TEXT_NAMES, *chain(*_LABELS))
    refused_keys = ()
    predicts_classes = True

    def __init__(self) -> None:
        self._labels: dict[tuple[str, str], LabelColumn] = {}

    @property
    def task_class(self) -> "type[Classification]":
        from shiftsweep.trainables.tasks.classification import Classification

        return Classification

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        choose_texts(picker)
        if labelled:
            picker.require("label", *_LABELS, _ANNOTATED_LABELS)

    def suits(self, reading: Reading) -> bool:
        """Numbers would suit regression as well."""
        labels = reading.labels()
        return sum(label[:1].isalpha() for label in labels) > len(labels) / 2 >= len(set(labels))

    def settle_classes(
        self, document: Document, spec: Spec, readings: Sequence[Reading], head_classes: list[str] | None
    ) -> Classes:
        for reading in readings:
            with document.blaming("domains", reading.domain, reading.key):
                require_same_shape(readings[0], reading)
                if reading.is_labelled:
                    self._labels[reading.domain, reading.key] = LabelColumn(reading)
        self._classes, self._ordered = settle_classes(
            document, spec, list(self._labels.values()), head_classes
        )
        return self._classes

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        labels: list[str | None] = [None] * len(reading.table)
        if column := self._labels.get((reading.domain, reading.key)):
            meanings = resolve(column, self._classes, self._ordered)
            labels = [meanings[cell] for cell in column.cells]
        for index, (label, texts) in enumerate(zip(labels, texts_in(reading), strict=True)):
            if isinstance(texts, str):
                yield index, texts
            else:
                yield index, NO_LABEL if column and label is None else Row(index, texts, label)

    def truths(self, rows: pa.Table) -> list[str]:
        return list(rows["label"].to_pylist())

    def create_task(self, corpus: Corpus) -> "Classification":
        return self.task_class(corpus.classes)

    def exported_task(self, classes: Classes, settings: Mapping[str, Any]) -> "Classification":
        return self.task_class(classes, is_exported=True)
