"""CSV, TSV and their relatives."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import limits
from shiftsweep.infra.tables.decoding import Document
from shiftsweep.infra.tables.grid import Grid, shard_of
from shiftsweep.infra.tables.header import Header, Row, named_header
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.table import Shard, shown

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_HEAD_CHARACTERS = 200_000
_SNIFFED_CHARACTERS = 20_000
# A cell that is quoted from tab to tab, whose inside is the group; or else a quote that is only text.
_QUOTE = re.compile(r'"(?:(?<![^\t\r\n]")((?:[^"]++|"")*+)"(?![^\t\r\n])|[^\t\r\n]*)')


def read_delimited(document: Document, wanted: Collection[str], layout: Layout) -> Shard:
    csv.field_size_limit(max(limits.CELL_CHARACTERS, _HEAD_CHARACTERS))
    candidates = [_given_delimiter(document, layout.delimiter)] if layout.delimiter else list(_DELIMITERS)
    heads = {delimiter: head_rows(document, delimiter) for delimiter in candidates}
    headers = named_headers(heads, wanted) if layout.header is None else {}
    if headers:
        delimiter, header = next(iter(headers.items()))
        titles, first_line = header.at, heads[delimiter][header.at].number
        # A header of one cell fits every delimiter, and the first of them, a tab, leaves texts whole.
        candidates = list(headers) if header.strength[1] else [delimiter]
    else:
        titles, first_line = 0, 1
        candidates = [each for each in candidates if _splits(heads[each], layout)] or candidates[:1]
    start = sum(map(len, islice(document.lines(), first_line - 1)))
    delimiter = candidates[0] if len(candidates) == 1 else _sniff(document, start, candidates)
    quoted = delimiter != "\t" or _tabs_are_quoted(document, start)
    rows = _rows(document, start, first_line, delimiter, quoted)
    how = _how(document, delimiter, quoted, any(len(row.cells) > 1 for row in heads[delimiter]))
    return shard_of(Grid(document.source, how, "line", rows, titles, delimiter), wanted, layout)


def head_rows(document: Document, delimiter: str) -> list[Row]:
    """The first rows, read leniently, since titles obey no rules."""
    head = Document(document.source, document.text[:_HEAD_CHARACTERS], document.encoding)
    csv.field_size_limit(max(limits.CELL_CHARACTERS, _HEAD_CHARACTERS))
    reader = csv.reader(head.lines(), delimiter=delimiter)
    rows, number = [], 1
    for cells in islice(reader, limits.HEADER_SEARCH_ROWS):
        rows.append(Row(number, cells))
        number = reader.line_num + 1
    return rows


def named_headers(heads: dict[str, list[Row]], wanted: Collection[str]) -> dict[str, Header]:
    """The row that names the most wanted columns, under each delimiter that brings them out."""
    found = {each: header for each, rows in heads.items() if (header := named_header(rows, wanted))}

    def rank(delimiter: str) -> tuple[tuple[int, bool], int]:
        return found[delimiter].strength, -heads[delimiter][found[delimiter].at].number

    best = max(map(rank, found), default=None)
    return {each: header for each, header in found.items() if rank(each) == best}


def _given_delimiter(document: Document, given: str) -> str:
    delimiter = "\t" if given.casefold() in ("tab", r"\t") else given
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(
            f"{document.source}: the delimiter {given!r} must be one character, and not a quote or a line "
            'end. Write, for example, `delimiter: ";"` or `delimiter: tab`.'
        )
    return delimiter


def _splits(head: Iterable[Row], layout: Layout) -> bool:
    rows = [row for row in head if row.filled]
    if isinstance(layout.header, tuple) and len(layout.header) == 1:
        return False
    return any(len(row.cells) > 1 for row in (rows if layout.header is None else rows[:1]))


def _sniff(document: Document, start: int, candidates: Sequence[str]) -> str:
    from clevercsv import Detector

    sample = document.text[start : start + _SNIFFED_CHARACTERS]
    dialect = Detector().detect(sample, delimiters=candidates)
    if dialect is None or dialect.delimiter not in candidates:
        raise InputError(
            f"{document.source}: cannot tell whether {' or '.join(map(_DELIMITERS.__getitem__, candidates))} "
            f"separate the cells of {shown(next(document.lines(start)))}. Set `delimiter`, and `header` if "
            "the file has none."
        )
    return str(dialect.delimiter)


def _tabs_are_quoted(document: Document, start: int) -> bool:
    """Whether quotes enclose cells, as pandas and Excel write them, or are text, as in GLUE.

    No sample can tell: the first quote may be on the last line.
    """
    if document.text.find('"', start) < 0:
        return True
    tab_counts = {line.count("\t") for line in document.lines(start) if line.strip()}
    every_line_is_a_row = len(tab_counts) == 1 and tab_counts != {0}
    needed = stray = 0
    for match in _QUOTE.finditer(document.text, start):
        inside = match.group(1)
        if inside is None or (every_line_is_a_row and ("\n" in inside or "\r" in inside)):
            stray += 1
        elif any(mark in inside for mark in '"\t\r\n'):
            needed += 1
    return not stray or needed > stray


def _rows(document: Document, start: int, first_line: int, delimiter: str, quoted: bool) -> Iterator[Row]:
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(document.lines(start), delimiter=delimiter, quoting=quoting, strict=True)
    number = first_line
    try:
        for cells in reader:
            yield Row(number, cells)
            number = first_line + reader.line_num
    except csv.Error as error:
        line = next(islice(document.lines(), number - 1, None)).rstrip("\r\n")
        rule = (
            f"has a cell longer than the limit of {limits.CELL_CHARACTERS:,} characters. Shorten it, or "
            "close its quote if one is open."
            if "field limit" in str(error)
            else "opens a quote that does not close at the end of a cell. Put the whole cell in double "
            'quotes and double those inside it (""), or set `delimiter` if the file was misjudged.'
        )
        raise InputError(f"{document.source}, line {number}: {shown(line)} {rule}") from None


def _how(document: Document, delimiter: str, quoted: bool, has_several_columns: bool) -> str:
    if not has_several_columns:
        return f"CSV, {document.encoding}, one column"
    if delimiter == "\t":
        return f"TSV, {document.encoding}" + ("" if quoted else ", quotes are text")
    return f"CSV, {document.encoding}, {_DELIMITERS.get(delimiter, f'delimiter {delimiter!r}')}"
