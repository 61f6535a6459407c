"""The reader of JSON and JSON Lines."""

import json
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from sys import intern
from typing import Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import limits
from shiftsweep.infra.tables.decoding import Document, count_line_ends
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.table import Shard, shown

_RACE_LISTS = ("questions", "options", "answers")
_VALUE_START = re.compile(r"[^\s\ufeff]")


@dataclass(frozen=True)
class _Field:
    """A view of one key in every record. Lists would cost keys times records where the keys vary."""

    records: Sequence[dict[str, Any]]
    key: str

    def __iter__(self) -> Iterator[object]:
        return (record.get(self.key) for record in self.records)


def read_json(document: Document, wanted: Collection[str], layout: Layout) -> Shard:
    """Tell JSON from JSON Lines by content, since each is often saved with the other's suffix."""
    rest = _top_level_values(document)
    values = list(islice(rest, 2))
    if len(values) == 1 and (records := _records_in(document, values[0][1], wanted)) is not None:
        return _shard(document, "record", enumerate(records, start=1), layout)
    return _shard(document, "line", chain(values, rest), layout)


def _top_level_values(document: Document) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value, with the line on which it starts."""
    text, decoder = document.text, json.JSONDecoder(object_pairs_hook=_build_object)
    line, start, end = 1, 0, 0
    while match := _VALUE_START.search(text, end):
        is_first = end == 0
        line += count_line_ends(text, start, match.start())
        start = match.start()
        try:
            value, end = decoder.raw_decode(text, start)
            is_long = end - start > 2 * limits.JSON_DEPTH
            if is_long and text.count("[", start, end) + text.count("{", start, end) > limits.JSON_DEPTH:
                _check_depth(value)
        except json.JSONDecodeError as error:
            # The parser notices a cut-off line only on the next one.
            position = error.pos if is_first else start
            excerpt = text[position : position + 200].partition("\n")[0]
            raise InputError(
                f"{document.source}, line {line + count_line_ends(text, start, position)}: {shown(excerpt)} "
                f"is not valid JSON ({error.msg}). Correct it, or write the file with a JSON library."
            ) from None
        except RecursionError:
            raise InputError(
                f"{document.source}, line {line}: the JSON is nested deeper than the limit of "
                f"{limits.JSON_DEPTH} levels. Save one flat object for each row."
            ) from None
        except ValueError as error:
            raise InputError(f"{document.source}, from line {line}: {error}. Correct the record.") from None
        yield line, value


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Without interning, each line of JSON Lines would have its own copy of every key.
    record = {intern(key): value for key, value in pairs}
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{shown(pairs)} has the key {key!r} twice, so one value would be lost")
    return record


def _check_depth(value: object, depth: int = 0) -> None:
    if isinstance(value, dict | list):
        if depth >= limits.JSON_DEPTH:
            raise RecursionError
        for child in value.values() if isinstance(value, dict) else value:
            if isinstance(child, dict | list):
                _check_depth(child, depth + 1)


def _records_in(document: Document, value: Any, wanted: Collection[str]) -> list[Any] | None:
    """Return the records of a file that is one JSON value, or None if that value is itself a record."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    folded = set(map(fold, wanted))
    if any(key in folded and _is_list_of(value.get(key), str) for key in ("tokens", "words")):
        return None  # These are the words of one sentence, and not a column.
    if isinstance(value.get("columns"), list) and _is_list_of(value.get("data"), list):
        names = list(map(str, value["columns"]))
        _check_lengths(document, [names, *value["data"]], "rows")
        return [dict(zip(names, row, strict=True)) for row in value["data"]]
    if "article" in value and all(isinstance(value.get(key), list) for key in _RACE_LISTS):
        return _race_questions(document, value)
    if folded.isdisjoint(map(fold, value)):
        if tables := [key for key, inner in value.items() if _is_list_of(inner, dict)]:
            return _unwrap(document, value, tables)
        rows = list(value.values())
        if _is_list_of(rows, dict) and not folded.isdisjoint(map(fold, rows[0])):
            return rows
    return _transpose(document, value)


def _race_questions(document: Document, article: dict[str, Any]) -> list[Any]:
    """Return the questions of a RACE file, which holds one article and its questions as parallel lists."""
    lists = [article[key] for key in _RACE_LISTS]
    _check_lengths(document, lists, "lists of questions, options and answers")
    shared = {key: value for key, value in article.items() if key not in _RACE_LISTS}
    return [
        {**shared, "question": question, "options": options, "answer": answer}
        for question, options, answer in zip(*lists, strict=True)
    ]


def _unwrap(document: Document, wrapper: dict[str, Any], tables: list[str]) -> list[Any]:
    if len(tables) > 1 and "data" not in tables:
        raise InputError(
            f"{document.source} holds several lists of records, {shown(tables)}, but a file must be one "
            "table. Save each in a file of its own."
        )
    return list(wrapper["data" if "data" in tables else tables[0]])


def _transpose(document: Document, columns: dict[str, Any]) -> list[Any] | None:
    cells = list(columns.values())
    if _is_list_of(cells, dict):
        index = dict.fromkeys(key for column in cells for key in column)
        return [{name: column.get(key) for name, column in columns.items()} for key in index]
    if _is_list_of(cells, list):
        _check_lengths(document, cells, "columns")
        return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
    return None


def _is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, kind) for item in value)


def _check_lengths(document: Document, lists: list[list[Any]], noun: str) -> None:
    lengths = sorted(set(map(len, lists)))
    if len(lengths) > 1:
        raise InputError(
            f"{document.source} has {noun} of the lengths {shown(lengths)}, but they must be equally long. "
            "Write null for a missing value."
        )


def _shard(document: Document, unit: str, numbered: Iterable[tuple[int, Any]], layout: Layout) -> Shard:
    form = "JSON Lines" if unit == "line" else "JSON"
    skipped = sum(line.isspace() for line in document.lines()) if unit == "line" else 0
    records, numbers = [], array("q")
    for number, value in numbered:
        record = {"text": value} if isinstance(value, str) else value
        if isinstance(value, list) and list(map(type, value)) == [str, dict]:  # This is spaCy's pair.
            record = {"text": value[0], **value[1]}
        if record is not None and not isinstance(record, dict):
            raise InputError(
                f"{document.source}, {unit} {number}: {shown(value)} is not a record. "
                'Write each row as an object, such as {"text": "Fine.", "label": 1}.'
            )
        if not (record or layout.keeps_empty_records):
            skipped += 1
            continue
        records.append(record or {})
        numbers.append(number)
    keys = dict.fromkeys(key for record in records for key in record)
    names, columns = [key.strip() for key in keys], [_Field(records, key) for key in keys]
    return Shard(document.source, f"{form}, {document.encoding}", names, columns, unit, numbers, skipped)
