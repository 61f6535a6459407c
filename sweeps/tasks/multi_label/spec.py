"""A row has one text or a pair, the labels that apply, and as `masked` those that its domain leaves open."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shiftsweep.analysis.metrics.sets import MULTI_LABEL_METRICS
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import tidy
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.table import text_of
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.columns import ColumnPicker
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS, Corpus, Part
from shiftsweep.sweeps.data.reading import NO_LABEL, Reading, ReadRow
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.classification.classes import checked_classes, is_typo
from shiftsweep.sweeps.tasks.classification.labels import MOST_INFERRED_CLASSES
from shiftsweep.sweeps.tasks.multi_label.cells import (
    Written,
    flag_columns,
    from_cells,
    from_flags,
    from_label_studio,
)
from shiftsweep.sweeps.tasks.texts import TEXT_NAMES, choose_texts, require_same_shape, texts_in
from shiftsweep.trainables.tasks.classes import Classes

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.multi_label import MultiLabel

_LABELS = (("labels", "label"), ("tags", "intents", "topics", "categories", "classes", "genres"))
_MEANING_NONE = ("none", "-", "n/a", "na", "nan", "null")
_ANNOTATED_LABELS = ("annotations.result.value.choices", "accept")  # Label Studio and Prodigy write these.


class MultiLabelSpec(TaskSpec):
    roles = (*TEXT_COLUMNS, "labels")
    label_role = "labels"
    usual_names = (*TEXT_NAMES, *chain(*_LABELS))
    refused_keys = ("merge", "balance")
    own_keys = ("annotates", "separator")
    prediction_column = ("prediction", pa.list_(pa.string()))
    config_keys = ("thresholds",)
    sample_metrics = MULTI_LABEL_METRICS
    sample_advice = "[] if none applies, or else any of these with ; between them"

    def __init__(self) -> None:
        self._labels: dict[tuple[str, str], list[list[str] | None]] = {}
        self._masked: dict[tuple[str, str], list[str]] = {}
        self._notices: dict[tuple[str, str], str] = {}

    @property
    def task_class(self) -> "type[MultiLabel]":
        from shiftsweep.trainables.tasks.multi_label import MultiLabel

        return MultiLabel

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        choose_texts(picker)
        if not labelled or "labels 0" in picker.chosen or picker.pick("labels", *_LABELS, _ANNOTATED_LABELS):
            return
        if len(flags := flag_columns(picker.table, picker.chosen.values())) < 2:
            picker.require("labels")
        picker.chosen |= {f"labels {index}": name for index, name in enumerate(flags)}

    def suits(self, reading: Reading) -> bool:
        return any(len(labels or ()) > 1 for labels in _read(reading, []).rows)

    def settle_classes(
        self, document: Document, spec: Spec, readings: Sequence[Reading], head_classes: list[str] | None
    ) -> Classes:
        given = spec.labels or head_classes or []
        self._masked.clear()
        written: list[tuple[Reading, Written]] = []
        for reading in readings:
            with document.blaming("domains", reading.domain, reading.key):
                require_same_shape(readings[0], reading)
                if reading.is_labelled:
                    written.append((reading, _mapped(reading, _read(reading, given), given, spec)))
        with document.blaming("labels"):
            classes = checked_classes(document, given or _inferred([labels for _, labels in written]), {})
        by_key = {tidy(name): name for name in classes.names}
        for reading, labels in written:
            with document.blaming("domains", reading.domain, reading.key):
                rows = [_named(names, by_key, reading.table, row) for row, names in enumerate(labels.rows)]
            self._labels[reading.domain, reading.key] = rows
        for reading, _ in written:
            found: set[str] = set()
            for other, labels in written:
                # What is trained and selected on must not depend on the test's labels.
                if other.domain == reading.domain and (other.key != "test" or reading.key == "test"):
                    found.update(map(tidy, labels.counts()))
            self._settle_mask(document, reading, spec.domains[reading.domain].annotates, found, by_key)
        return classes

    def _settle_mask(
        self,
        document: Document,
        reading: Reading,
        annotates: Sequence[str] | None,
        found: Collection[str],
        by_key: Mapping[str, str],
    ) -> None:
        domain = reading.domain
        for name in annotates or ():
            if tidy(name) not in by_key:
                problem = f"has {name}, which is no label. {suggest(name, by_key.values())}"
                raise document.error(("domains", domain, "annotates"), problem)
        masked = [name for key, name in by_key.items() if key not in found]
        if len(masked) == len(by_key):
            problem = "has no row with a label. Check `columns`, or list what it covers under `annotates`."
            raise document.error(("domains", domain), problem)
        is_told = any(owner == domain and other == masked for (owner, _), other in self._masked.items())
        self._masked[domain, reading.key] = masked
        if masked and not annotates and not is_told:
            self._notices[domain, reading.key] = _mask_notice(f"{reading.key}/{domain}", masked)

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        split = reading.domain, reading.key
        labels = self._labels.get(split)
        if split in self._notices:
            notices.append(self._notices.pop(split))
        for index, texts in enumerate(texts_in(reading)):
            if isinstance(texts, str):
                yield index, texts
            elif labels is None:
                yield index, Row(index, texts, None)
            elif labels[index] is None:
                yield index, NO_LABEL
            else:
                yield index, Row(index, texts, None, {"label": labels[index], "masked": self._masked[split]})

    def sample_labels(
        self, table: Table, rows: Sequence[Mapping[str, Any]], classes: Sequence[str]
    ) -> list[Any]:
        by_key, written = {tidy(name): name for name in classes}, from_cells(table, "label", None, classes)
        is_blank = [not (isinstance(cell, list) or text_of(cell).strip()) for cell in table.values("label")]
        return [
            None if is_blank[row] else _named(names, by_key, table, row)
            for row, names in enumerate(written.rows)
        ]

    def complete_test(self, test: Corpus, earlier: Corpus) -> Corpus:
        """A label that the domain's training or validation rows annotate is scored, as from the start."""
        parts, notices = [], list(test.notices)
        for part in test.parts:
            masked = own = _masked_in(part)
            for split in ("train", "validation"):
                for other in earlier.parts_of(split, [part.domain]):
                    masked = [name for name in masked if name in _masked_in(other)]
            if (notice := _mask_notice(part.name, own)) in notices:
                notices.remove(notice)
                notices += [_mask_notice(part.name, masked)] if masked else []
            place = part.rows.schema.get_field_index("masked")
            column = pa.array([masked] * len(part.rows), part.rows["masked"].type)
            parts.append(replace(part, rows=part.rows.set_column(place, "masked", column)))
        return replace(test, parts=parts, notices=notices)

    def create_task(self, corpus: Corpus) -> "MultiLabel":
        training = corpus.parts_of("train", corpus.domains)
        return self.task_class(corpus.classes, {part.domain: _masked_in(part) for part in training})


def _masked_in(part: Part) -> list[str]:
    return list(part.rows["masked"][0].as_py())


def _mask_notice(split: str, masked: Sequence[str]) -> str:
    return (
        f"{split}: no row has {listed(masked, most=8)}, so these are neither trained nor scored there. "
        "If they were looked for, list the domain's labels under `annotates`."
    )


def _read(reading: Reading, known: Sequence[str]) -> Written:
    table, columns = reading.table, reading.columns
    if "labels" not in columns:
        return from_flags(table, [name for role, name in columns.items() if role.startswith("labels ")])
    if columns["labels"] == _ANNOTATED_LABELS[0]:
        return from_label_studio(table)
    return from_cells(table, columns["labels"], reading.spec.separator, known)


def _mapped(reading: Reading, written: Written, given: Sequence[str], spec: Spec) -> Written:
    """Apply `label_map`, positions in `labels` and `annotates`. A label that is mapped to null is dropped."""
    mapping: dict[str, str | None] = {}
    if not any(tidy(name).isdecimal() for name in given):
        mapping |= {str(index): name for index, name in enumerate(given)}
    if given and "labels" not in reading.columns and not reading.spec.columns.labels:
        # Other columns of 0 and 1 say something else about a row.
        mapping |= dict.fromkeys({*map(tidy, written.declared)} - {*map(tidy, given)})
    mapping |= {tidy(label): target for label, target in reading.spec.label_map.items()}
    annotates = spec.domains[reading.domain].annotates or []
    annotated = set(map(tidy, annotates))

    def mapped(names: Sequence[str]) -> list[str]:
        targets = filter(None, (mapping.get(tidy(name), name) for name in names))
        return [name for name in targets if not annotated or tidy(name) in annotated]

    rows = [names and mapped(names) for names in written.rows]
    return Written(rows, [*annotates, *mapped(written.declared)])


def _inferred(written: Sequence[Written]) -> list[str]:
    """Return each label as it is first spelt. A mistyped one is left out, so that its place is reported."""
    names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for labels in written:
        for name, count in labels.counts().items():
            names.setdefault(tidy(name), name)
            counts[tidy(name)] += count
    declared = {tidy(name) for labels in written for name in labels.declared}
    if not 2 <= len(names) <= MOST_INFERRED_CLASSES:
        raise InputError(
            f"the data has {len(names):,} different labels, but from 2 to {MOST_INFERRED_CLASSES:,} can be "
            "inferred. Check `columns` and `separator`, or list `labels`."
        )
    for name in (names[key] for key in _MEANING_NONE if key in names):
        raise InputError(
            f"the label {name!r} usually means that none applies. Then set `label_map: {{{name!r}: null}}`. "
            "If it is a label of its own, list them all in `labels`."
        )
    return [names[key] for key in sorted(names) if key in declared or not is_typo(key, counts)]


def _named(
    names: Sequence[str] | None, by_key: Mapping[str, str], table: Table, row: int
) -> list[str] | None:
    """Return a row's labels once each, as the sweep spells them."""
    for name in names or ():
        if tidy(name) not in by_key:
            raise InputError(
                f"{table.place(row)}: {name!r} is no label. {suggest(name, by_key.values())} To drop it, set "
                f"`label_map: {{{name!r}: null}}`. To keep it, list it in `labels`."
            )
    return None if names is None else sorted({by_key[tidy(name)] for name in names})
