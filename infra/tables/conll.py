"""The reader of files with a word on each line, and an empty line after each sentence, which is a row."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import TAG, fold
from shiftsweep.infra.tables.decoding import Document
from shiftsweep.infra.tables.table import Shard, shown

CONLL = (".conll", ".conllu", ".iob", ".iob2", ".bio")

_SAMPLED_LINES = 2000
_MOSTLY = 0.8  # A few wrong tags must not hide their column, since each deserves a message.
_HEADINGS = ("token", "tokens", "word", "words", "form", "text", "id")


class _Line(NamedTuple):
    number: int
    fields: list[str]  # An empty line has none.

    @property
    def may_be_comment(self) -> bool:
        return self.fields[0].startswith("#")

    def is_comment(self, width: int, tag_columns: Sequence[int], starts_sentence: bool) -> bool:
        """A word can start with # too, but then it has every column, and its tag."""
        if not self.may_be_comment:
            return False
        if len(self.fields) != width or self.fields[2:3] == ["="]:
            return True
        has_tag = any(TAG.fullmatch(self.fields[column]) for column in tag_columns)
        return starts_sentence and bool(tag_columns) and not has_tag


def looks_like_conll(document: Document) -> bool:
    head = list(islice(_lines(document), _SAMPLED_LINES))
    lines = [line for line in head if line.fields and not line.may_be_comment]
    if sum(" " not in line.fields[0] for line in lines) < max(2, _MOSTLY * len(lines)):
        return False
    width = _usual_width(lines)
    for column in _tag_columns(lines, width):
        # One word such as e-mail looks like a tag too.
        if sum(len(line.fields) == width and bool(TAG.fullmatch(line.fields[column])) for line in lines) > 1:
            return True
    # Without tags, only its shape tells it from a text on each line.
    breaks = sum(bool(line.fields and not following.fields) for line, following in pairwise(head))
    has_words = all(len(line.fields) == width and " " not in "".join(line.fields) for line in lines)
    return has_words and 0 < breaks <= len(lines) / 3


def read_conll(document: Document, wanted: Collection[str]) -> Shard:
    """The columns are `tokens` and `tags`. Any others, and those that `wanted` numbers, count from 1."""
    lines = list(_lines(document))
    sample = [line for line in lines[:_SAMPLED_LINES] if line.fields and not line.may_be_comment]
    if not sample:
        return Shard(document.source, "CoNLL", [], [], "line", [])
    width = _usual_width(sample)
    tag_columns = _tag_columns(sample, width)
    has_header = fold(sample[0].fields[0]) in _HEADINGS and not any(map(TAG.fullmatch, sample[0].fields))
    if has_header and width > 1:
        lines.remove(sample.pop(0))

    sentences: list[list[_Line]] = [[]]
    for line in lines:
        if not line.fields or line.fields[0].upper() == "-DOCSTART-":
            sentences.append([])
        elif line.is_comment(width, tag_columns, starts_sentence=not sentences[-1]):
            continue
        elif len(line.fields) != width:
            raise InputError(
                f"{document.source}, line {line.number}: {shown(' '.join(line.fields))} has "
                f"{len(line.fields)} columns, but the other lines have {width}. Give each word its tag, and "
                "start a comment with #."
            )
        else:
            sentences[-1].append(line)
    sentences = [sentence for sentence in sentences if sentence]
    numbers = [[line.number for line in sentence] for sentence in sentences]
    return Shard(
        document.source,
        f"CoNLL, {document.encoding}",
        _names(document, sample, width, tag_columns, wanted),
        [[[line.fields[column] for line in sentence] for sentence in sentences] for column in range(width)],
        "line",
        [of_sentence[0] for of_sentence in numbers],
        item_numbers=numbers,
    )


def _lines(document: Document) -> Iterator[_Line]:
    for number, line in enumerate(document.lines(), start=1):
        text = line.strip(" \t\r\n")
        yield _Line(number, re.split(" *\t[ \t]*" if "\t" in text else " +", text) if text else [])


def _usual_width(lines: Sequence[_Line]) -> int:
    return Counter(len(line.fields) for line in lines).most_common(1)[0][0]


def _tag_columns(lines: Sequence[_Line], width: int) -> list[int]:
    """Return the columns that hold tags, without CoNLL-2003's phrase chunks if there is another."""
    rows = [line.fields for line in lines if len(line.fields) == width]
    columns = [
        column
        for column in range(1, width)
        if sum(bool(TAG.fullmatch(row[column])) for row in rows) >= _MOSTLY * len(lines) - 1
        and any(TAG.fullmatch(row[column]) for row in rows)
    ]
    return [column for column in columns if not any(row[column][2:] == "NP" for row in rows)] or columns


def _names(
    document: Document, sample: Sequence[_Line], width: int, tag_columns: list[int], wanted: Collection[str]
) -> list[str]:
    names = [str(column + 1) for column in range(width)]
    is_numbered = width > 1 and 1 not in tag_columns and all(line.fields[0][0].isdigit() for line in sample)
    roles = {int(is_numbered): "tokens"}
    if len(tag_columns) > 1 and not any(names[column] in wanted for column in tag_columns):
        raise InputError(
            f"{document.source} has tags in the columns {listed(names[column] for column in tag_columns)}. "
            f'Name one, as in `columns: {{tags: "{names[tag_columns[0]]}"}}`.'
        )
    if len(tag_columns) < 2 and width > len(roles) + is_numbered:
        roles[tag_columns[0] if tag_columns else width - 1] = "tags"
    return [name if name in wanted else roles.get(column, name) for column, name in enumerate(names)]
