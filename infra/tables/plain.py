"""The reader of plain text with one text a line, and of tables that are saved as .txt."""

import re
from array import array
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import limits
from shiftsweep.infra.tables.decoding import Document
from shiftsweep.infra.tables.delimited import head_rows, named_headers, read_delimited
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.table import Shard, shown

_FASTTEXT_PREFIX = "__label__"
_FASTTEXT_LABELS = re.compile(rf"(?:\s*{_FASTTEXT_PREFIX}\S+)*\s*")


def read_text(document: Document, wanted: Collection[str], layout: Layout) -> Shard:
    head = list(islice((line for line in document.lines() if line.strip()), limits.HEADER_SEARCH_ROWS))
    if (
        head
        and head[0].lstrip().startswith(_FASTTEXT_PREFIX)
        and layout.header is None
        and not layout.delimiter
    ):
        return _read_fasttext(document)
    names = layout.header if isinstance(layout.header, tuple) else ()
    if layout.delimiter or (layout.header is None and _has_header(document, wanted)):
        return read_delimited(document, wanted, layout)
    if len(names) == 1:
        return _read_lines(document, names[0])
    has_tabs = bool(head) and all("\t" in line.strip() for line in head)
    if has_tabs and layout.header is None:
        # If the lines were read whole, each text would end in its own label.
        raise InputError(
            f"{document.source}: every line has tabs, as in {shown(head[0].rstrip())}, but none names the "
            "columns. Name them in order, as in `header: [text, label]`; or set `header: true` if that line "
            "is the header, or `header: [text]` if each line is one text."
        )
    if has_tabs:
        return read_delimited(document, wanted, replace(layout, delimiter="\t"))
    return read_delimited(document, wanted, layout) if layout.header else _read_lines(document, "text")


def _has_header(document: Document, wanted: Collection[str]) -> bool:
    heads = {delimiter: head_rows(document, delimiter) for delimiter in "\t,;|"}
    folded = set(map(fold, wanted))
    for delimiter, header in named_headers(heads, wanted).items():
        rows = heads[delimiter]
        cells = rows[header.position].filled
        if delimiter == "\t" and len(cells) > 1:
            return True
        # Prose has commas too, and may well begin "Question, why ...".
        is_first = not any(row.filled for row in rows[: header.position])
        is_prose = f"{delimiter} " in next(islice(document.lines(), rows[header.position].number - 1, None))
        if is_first and all(fold(cell) in folded or not (is_prose or " " in cell) for cell in cells):
            return True
    return False


def _read_lines(document: Document, name: str) -> Shard:
    texts, numbers, skipped = [], array("q"), 0
    for number, line in enumerate(document.lines(), start=1):
        if line.strip():
            texts.append(line.rstrip("\r\n"))
            numbers.append(number)
        else:
            skipped += 1
    how = f"plain text, {document.encoding}, one text a line"
    return Shard(document.source, how, [name.strip()], [texts], "line", numbers, skipped)


def _read_fasttext(document: Document) -> Shard:
    """Read fastText's format, in which each line starts with its labels. They become a list."""
    shard = _read_lines(document, "text")
    texts, labels = [], []
    for line in map(str, shard.columns[0]):
        start = _FASTTEXT_LABELS.match(line)
        assert start
        labels.append([label.removeprefix(_FASTTEXT_PREFIX) for label in start[0].split()])
        texts.append(line[start.end() :])
    how = f"fastText, {document.encoding}"
    return replace(shard, how=how, names=["text", "label"], columns=[texts, labels])
