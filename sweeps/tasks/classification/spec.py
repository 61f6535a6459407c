"""The classification task as a sweep sees it. A row has one text or a pair, and a class."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.columns import LABEL_STUDIO_TEXTS, USUAL_TEXTS, ColumnPicker
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS, Corpus
from shiftsweep.sweeps.data.reading import NO_LABEL, NO_TEXT, REJECTED, Reading, ReadRow
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.classification.classes import settle_classes
from shiftsweep.sweeps.tasks.classification.labels import LabelColumn, resolve
from shiftsweep.trainables.tasks.classes import Classes

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.classification import Classification


_PAIRS = (
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question1", "question2"),
    ("text", "text_pair"),
    ("text1", "text2"),
    ("text_a", "text_b"),
)
# The second names also serve other purposes, so they count only where none of the first is present.
_LABELS = (("label", "labels", "gold_label"), ("class", "target", "sentiment", "category"))
_ANNOTATED_LABELS = ("annotations.result.value.choices", "accept")  # Label Studio and Prodigy write these.


class ClassificationSpec(TaskSpec):
    roles = (*TEXT_COLUMNS, "label")
    usual_names = (*USUAL_TEXTS, *chain(*_PAIRS), *chain(*_LABELS))
    refused_keys = ()
    predicts_classes = True

    def __init__(self) -> None:
        self._labels: dict[tuple[str, str], LabelColumn] = {}

    @property
    def task_class(self) -> "type[Classification]":
        from shiftsweep.trainables.tasks.classification import Classification

        return Classification

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        pairs = [columns for pair in _PAIRS if len(columns := picker.present(pair)) == 2]
        if pairs and not picker.chosen.keys() & TEXT_COLUMNS:
            if len(pairs) > 1:
                raise picker.error("text", f"several columns that could be the text: {listed(chain(*pairs))}")
            picker.chosen |= dict(zip(TEXT_COLUMNS, pairs[0], strict=True))
        picker.require("text", USUAL_TEXTS, LABEL_STUDIO_TEXTS)
        if labelled:
            picker.require("label", *_LABELS, _ANNOTATED_LABELS)

    def settle_classes(
        self, document: Document, spec: Spec, readings: Sequence[Reading], head_classes: list[str] | None
    ) -> Classes:
        for reading in readings:
            with document.blaming("domains", reading.domain, reading.key):
                _require_same_shape(readings[0], reading)
                if reading.is_labelled:
                    self._labels[reading.domain, reading.key] = LabelColumn(reading)
        self._classes, self._ordered = settle_classes(
            document, spec, list(self._labels.values()), head_classes
        )
        return self._classes

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        texts = [reading.cells(role) for role in TEXT_COLUMNS if role in reading.columns]
        labels: list[str | None] = [None] * len(reading.table)
        if column := self._labels.get((reading.domain, reading.key)):
            meanings = resolve(column, self._classes, self._ordered)
            labels = [meanings[cell] for cell in column.cells]
        for index, (label, *row_texts) in enumerate(zip(labels, *texts, strict=True)):
            if not all(text.strip() for text in row_texts):
                yield index, NO_TEXT
            elif index in reading.rejected:
                yield index, REJECTED
            else:
                yield index, NO_LABEL if column and label is None else Row(index, tuple(row_texts), label)

    def truths(self, rows: pa.Table) -> list[str]:
        return list(rows["label"].to_pylist())

    def create_task(self, corpus: Corpus) -> "Classification":
        return self.task_class(corpus.classes)

    def exported_task(self, classes: Classes, settings: Mapping[str, Any]) -> "Classification":
        return self.task_class(classes, is_exported=True)


def _require_same_shape(first: Reading, other: Reading) -> None:
    if ("text_pair" in first.columns) != ("text_pair" in other.columns):
        pairs, singles = (first, other) if "text_pair" in first.columns else (other, first)
        raise InputError(
            f"{pairs.table.source} has pairs of texts, but {singles.table.source} has single texts. "
            "Make them agree with `columns: {text: ..., text_pair: ...}`."
        )
