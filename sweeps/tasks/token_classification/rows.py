"""Reading a file's rows. Each has a text, its words' starts and ends, and as `label` its entities."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import tidy
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.table import checked_text, shown
from shiftsweep.infra.tables.writing import inert
from shiftsweep.sweeps.data.nested import list_in, shaped_like
from shiftsweep.sweeps.data.reading import NO_LABEL, NO_TEXT, REJECTED, Reading
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.token_classification import annotations
from shiftsweep.sweeps.tasks.token_classification.annotations import Misannotated, Types
from shiftsweep.trainables.tasks.token_classification.words import Entity, word_cells, words_of

_SPAN_COLUMNS = ("entities", "ents", "spans", "label", "labels", "annotations")
Words = dict[str, list[int]]


def read_rows(reading: Reading) -> Iterator[Row | str]:
    _refuse_a_word_in_each_row(reading)
    column = reading.columns.get("tags", "")
    types = Types(reading.spec.label_map, (column and reading.table.class_names(column)) or [])
    has_spans = bool(column) and _holds_spans(reading.table, column)
    for index, record in enumerate(reading.records()):
        with _placing(reading.table, index):
            yield (
                REJECTED if index in reading.rejected else _read_row(index, record, column, has_spans, types)
            )


def read_sample(table: Table, rows: Sequence[Mapping[str, Any]]) -> Iterator[Row | str]:
    """Read the entities that someone has written beside these rows."""
    texts = table.cells("text") if table.find("text") else [""] * len(rows)
    for index, (row, cell, text) in enumerate(zip(rows, table.values("label"), texts, strict=True)):
        with _placing(table, index):
            items = _items(cell)
            if items is None:
                yield NO_LABEL
            else:
                yield Row(index, (), None, {**row, "label": _sample_entities(items, row, text)})


def entities_of(row: Row | str) -> list[Entity]:
    return [] if isinstance(row, str) else list((row.cells or {}).get("label", []))


def cuts_a_word(entity: Entity, words: Mapping[str, Any]) -> bool:
    return entity["start"] not in words["starts"] or entity["end"] not in words["ends"]


def _sample_entities(items: Sequence[Any], row: Mapping[str, Any], text_in_file: str) -> list[Entity]:
    types = Types({}, [])
    if items and not _are_spans(items):
        if len(items) != len(words := words_of(row)):
            raise Misannotated(
                f"it has {len(items):,} tags. Give one to each of these words: {' '.join(words)}"
            )
        return types.mapped(annotations.from_tags(items, row, types))
    # In a CSV file, a text such as "@name" has an apostrophe before it, which the spans have counted.
    text = text_in_file if text_in_file == inert(row["text"]) else row["text"]
    entities, shift = annotations.from_spans(items, text, types), len(text) - len(row["text"])
    for entity in entities:
        covered = text[entity["start"] : entity["end"]]
        entity.update({"start": entity["start"] - shift, "end": entity["end"] - shift})
        if cuts_a_word(entity, row):
            raise Misannotated(
                f"a span covers {shown(covered)}, which is not whole words. Count the characters of the "
                "column `text` from 0, and end after the last."
            )
    return entities


def _refuse_a_word_in_each_row(reading: Reading) -> None:
    """Such a table's rows would be taken for sentences, and an entity of two words for two entities."""
    columns = reading.columns
    if len(reading.table) < 2 or not ("tokens" in columns or "tags" in columns):
        return
    for name in filter(None, (columns.get("tokens") or columns["text"], columns.get("tags"))):
        for cell in reading.table.values(name):
            text = str(cell).strip()
            if " " in text or (text.startswith("[") and text.endswith("]")):
                return
    raise InputError(
        f"{reading.table.source} has one word in each row, but a row must be a sentence. Save it as CoNLL, "
        "with a tab before each tag and an empty line after each sentence, or with lists of tokens and tags."
    )


def _holds_spans(table: Table, column: str) -> bool:
    """Among spans, an empty cell means that the text has no entity. Among tags, it has not been labelled."""
    for index, cell in enumerate(table.values(column)):
        with _placing(table, index):
            if items := _items(cell):
                return _are_spans(items)
    return tidy(column) in _SPAN_COLUMNS


def _read_row(index: int, record: Mapping[str, Any], column: str, has_spans: bool, types: Types) -> Row | str:
    """`column` is the name of the column of tags, which is empty in an unlabelled split."""
    items = _items(record.get("tags"))
    if items:
        has_spans = _are_spans(items)
    text, words = _text_and_words(record, has_spans, has_tags=bool(items) and not has_spans)
    if not (text.strip() and words["starts"]):
        return NO_TEXT
    if not column:
        return Row(index, (text,), None, words)
    entities: list[Entity] | None = None
    if tidy(column) == "annotations" and all("result" in item for item in items or ()):
        entities = annotations.from_label_studio(items or [], text, types)
    elif has_spans:
        entities = annotations.from_spans(items or [], text, types)
    elif items is not None:
        entities = annotations.from_tags(items, words, types)
    if entities is None:
        return NO_LABEL
    return Row(index, (text,), None, {**words, "label": types.mapped(entities)})


def _text_and_words(record: Mapping[str, Any], has_spans: bool, has_tags: bool) -> tuple[str, Words]:
    text, items = checked_text(record.get("text")), _items(record.get("tokens"))
    # spaCy and Prodigy list their own tokens as objects, beside the text that their spans count.
    if items and not _are_spans(items):
        tokens = [checked_text(item) or " " for item in items]
        if words := _found_in(text, tokens):
            return text, words
        if not (has_spans and text):
            starts = list(accumulate((len(token) + 1 for token in tokens[:-1]), initial=0))
            return " ".join(tokens), _words(starts, tokens)
    return text, word_cells(text, is_spaced=has_tags)


def _found_in(text: str, tokens: Sequence[str]) -> Words | None:
    """Return the tokens' places in the text, or None unless they are all of it."""
    starts, end = [], 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or text[end:start].strip():
            return None
        starts.append(start)
        end = start + len(token)
    return None if text[end:].strip() else _words(starts, tokens)


def _words(starts: list[int], tokens: Sequence[str]) -> Words:
    return {
        "starts": starts,
        "ends": [start + len(token) for start, token in zip(starts, tokens, strict=True)],
    }


def _items(cell: object) -> list[Any] | None:
    """Return a list as it is, and the words of a text. An empty cell gives None."""
    items = list_in(cell)
    return items if items is not None else checked_text(cell).split() or None


def _are_spans(items: Sequence[object]) -> bool:
    return isinstance(items[0], list | tuple | dict)


@contextmanager
def _placing(table: Table, row: int) -> Iterator[None]:
    with shaped_like(table, row, "a text with its tags or spans"):
        try:
            yield
        except Misannotated as error:
            raise InputError(f"{table.place(row, error.word)}: {error}") from None
