"""A row has a text, its words' starts and ends, and as `label` its entities. Their types are the classes."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shiftsweep.analysis.entities import ENTITIES
from shiftsweep.analysis.metrics.sets import ENTITY_METRICS
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import TAG, tidy
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.table import checked_text
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.columns import LABEL_STUDIO_TEXTS, USUAL_TEXTS, ColumnPicker
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.data.nested import list_in, shaped_like
from shiftsweep.sweeps.data.reading import NO_LABEL, NO_TEXT, REJECTED, Reading, ReadRow
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.classification.classes import checked_classes
from shiftsweep.sweeps.tasks.token_classification import annotations
from shiftsweep.sweeps.tasks.token_classification.annotations import Misannotated, Types
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.token_classification.words import Entity, word_cells

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.token_classification.task import TokenClassification

_TOKENS = ("tokens", "words")
_TAGS = (("ner_tags", "ner"), ("tags",), ("entities", "ents", "spans"), ("labels", "label"), ("annotations",))
_SPAN_LISTS = (*_TAGS[2], "label")  # Where one of these is empty or missing, the text has no entity.


class TokenClassificationSpec(TaskSpec):
    roles = ("tokens", "text", "tags")
    label_role = "tags"
    list_roles = ("tokens",)
    usual_names = (*_TOKENS, *USUAL_TEXTS, *chain(*_TAGS))
    refused_keys = ("balance",)
    reads_conll = True
    text_columns = ("text",)
    prediction_column = ("prediction", ENTITIES)
    truncates_texts = False
    pipeline_tag, auto_class = "token-classification", "AutoModelForTokenClassification"
    sample_metrics = ENTITY_METRICS
    sample_advice = 'spans, as in [[0, 5, "TYPE"]], or [] if there is no entity. The types are'

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], list[Row | str]] = {}

    @property
    def task_class(self) -> "type[TokenClassification]":
        from shiftsweep.trainables.tasks.token_classification.task import TokenClassification

        return TokenClassification

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        has_tokens = "text" not in picker.chosen and picker.pick("tokens", _TOKENS)
        if has_tokens:
            picker.pick("text", ["text"])
        else:
            picker.require("text", USUAL_TEXTS, LABEL_STUDIO_TEXTS)
        if labelled:
            picker.require("tags", *_TAGS)

    def suits(self, reading: Reading) -> bool:
        return any(_entities(row) for row in _read_rows(reading))

    def settle_classes(
        self, document: Document, spec: Spec, readings: Sequence[Reading], head_classes: list[str] | None
    ) -> Classes:
        for reading in readings:
            with document.blaming("domains", reading.domain, reading.key):
                self._rows[reading.domain, reading.key] = list(_read_rows(reading))
        merges = {name: domain.merge for name, domain in spec.domains.items() if domain.merge}
        names = _types_among(spec.labels or []) or head_classes or self._trained_types(merges)
        if not names:
            raise document.error(
                ("labels",), "is missing, and no training row has an entity. List the types."
            )
        classes = checked_classes(document, names, merges)
        for reading in readings:
            with document.blaming("domains", reading.domain, reading.key):
                _name_types(reading.table, self._rows[reading.domain, reading.key], classes, reading.domain)
        return classes

    def _trained_types(self, merges: Mapping[str, Mapping[str, Sequence[str]]]) -> list[str]:
        types: dict[str, str] = {}
        for (domain, key), rows in self._rows.items():
            merge = {tidy(name): parts for name, parts in merges.get(domain, {}).items()}
            for entity in chain.from_iterable(map(_entities, rows)) if key in ("train", "data") else ():
                for name in merge.get(tidy(entity["type"]), [entity["type"]]):
                    types.setdefault(tidy(name), name)
        return [types[key] for key in sorted(types)]

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        rows, split_words = self._rows.pop((reading.domain, reading.key)), 0
        for row in rows:
            if not isinstance(row, str) and row.cells:
                starts, ends = set(row.cells["starts"]), set(row.cells["ends"])
                split_words += sum(e["start"] not in starts or e["end"] not in ends for e in _entities(row))
        if split_words:
            notices.append(
                f"{reading.key}/{reading.domain}: entities that start or end inside a word: {split_words:,}. "
                "They are trained as whole words, and scored as missed."
            )
        yield from enumerate(rows)

    def sample_labels(
        self, table: Table, rows: Sequence[Mapping[str, Any]], classes: Sequence[str]
    ) -> list[Any]:
        labelled: list[Row | str] = []
        for index, (row, cell) in enumerate(zip(rows, table.values("label"), strict=True)):
            with _placing(table, index):
                items, types = _items(cell), Types({}, [])
                if items and not _are_spans(items):
                    entities = annotations.from_tags(items, row, types)
                else:
                    entities = annotations.from_spans(items or [], row["text"])
            labelled.append(
                NO_LABEL if items is None else Row(index, (), None, {**row, "label": types.mapped(entities)})
            )
        _name_types(table, labelled, Classes(classes), "")
        return [None if isinstance(row, str) else _entities(row) for row in labelled]

    def prediction_schema(self, classes: Sequence[str]) -> pa.Schema:
        return super().prediction_schema([])

    def truths(self, rows: pa.Table) -> list[str]:
        """Return the exact text too, since the entities count its characters."""
        return [repr(row) for row in rows.select(["text", "label"]).to_pylist()]

    def create_task(self, corpus: Corpus) -> "TokenClassification":
        return self.task_class(corpus.classes)


def _read_rows(reading: Reading) -> Iterator[Row | str]:
    column = reading.columns.get("tags", "")
    types = Types(reading.spec.label_map, (column and reading.table.class_names(column)) or [])
    for index, record in enumerate(reading.records()):
        with _placing(reading.table, index):
            yield REJECTED if index in reading.rejected else _read_row(index, record, column, types)


def _read_row(index: int, record: Mapping[str, Any], column: str, types: Types) -> Row | str:
    """`column` is the name of the column of tags, which is empty in an unlabelled split."""
    tokens, items = _items(record.get("tokens")), _items(record.get("tags"))
    has_spans = _are_spans(items) if items else tidy(column) in (*_SPAN_LISTS, "labels", "annotations")
    text = checked_text(record.get("text"))
    # spaCy and Prodigy list their own tokens as objects, beside the text that their spans count.
    if tokens and not _are_spans(tokens) and not (has_spans and text):
        text, cells = _joined([checked_text(token) or " " for token in tokens])
    else:
        cells = word_cells(text, is_spaced=bool(items) and not has_spans)
    if not (text.strip() and cells["starts"]):
        return NO_TEXT
    if not column:
        return Row(index, (text,), None, cells)
    entities: list[Entity] | None = None
    if tidy(column) == "annotations" and all("result" in item for item in items or ()):
        entities = annotations.from_label_studio(items or [], text)
    elif has_spans:
        entities = annotations.from_spans(items or [], text)
    elif items is not None:
        entities = annotations.from_tags(items, cells, types)
    return (
        NO_LABEL
        if entities is None
        else Row(index, (text,), None, {**cells, "label": types.mapped(entities)})
    )


def _joined(tokens: Sequence[str]) -> tuple[str, dict[str, list[int]]]:
    starts = list(accumulate((len(token) + 1 for token in tokens[:-1]), initial=0))
    ends = [start + len(token) for start, token in zip(starts, tokens, strict=True)]
    return " ".join(tokens), {"starts": starts, "ends": ends}


def _items(cell: object) -> list[Any] | None:
    """Return a list as it is, and the words of a text. An empty cell gives None."""
    items = list_in(cell)
    return items if items is not None else checked_text(cell).split() or None


def _are_spans(items: Sequence[object]) -> bool:
    return isinstance(items[0], list | tuple | dict)


def _entities(row: Row | str) -> list[Entity]:
    return [] if isinstance(row, str) else list((row.cells or {}).get("label", []))


def _types_among(labels: Sequence[str]) -> list[str]:
    """Return the types that `labels` lists, which may also be written as all their tags."""
    matches = [TAG.fullmatch(label) for label in labels]
    if all(matches):
        return list(dict.fromkeys(match["type"] for match in matches if match and match["type"]))
    return [label for label in labels if label.upper() != "O"]


def _name_types(table: Table, rows: Sequence[Row | str], classes: Classes, domain: str) -> None:
    """Spell each entity's type as the sweep does, in place."""
    by_key = dict(zip(map(tidy, classes.names), classes.names_in(domain), strict=True))
    by_key |= {tidy(name): name for name in classes.names_in(domain)}
    unknown: dict[str, str] = {}
    for index, row in enumerate(rows):
        for entity in _entities(row):
            if tidy(entity["type"]) in by_key:
                entity["type"] = by_key[tidy(entity["type"])]
            elif not isinstance(row, str) and row.cells:
                word = bisect_right(row.cells["ends"], entity["start"])
                unknown.setdefault(entity["type"], table.place(index, word))
    for name, place in unknown.items():
        others = f" Nor are {listed(list(unknown)[1:], most=20)}." if len(unknown) > 1 else ""
        raise InputError(
            f"{place}: {name!r} is no type of this sweep.{others} {suggest(name, by_key.values())} "
            f"Or map it to a type or to O, as in `label_map: {{{name}: O}}`."
        )


@contextmanager
def _placing(table: Table, row: int) -> Iterator[None]:
    with shaped_like(table, row, "a text with its tags or spans"):
        try:
            yield
        except Misannotated as error:
            raise InputError(f"{table.place(row, error.word)}: {error}") from None
