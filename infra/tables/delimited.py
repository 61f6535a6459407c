"""The reader of CSV, TSV and other delimited text."""

import csv
from collections.abc import Collection, Iterable, Iterator
from io import StringIO
from itertools import islice
from typing import Any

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
# CleverCSV would try these as quotes and escapes, which makes it slower and less accurate. It refuses NUL.
_MASKED = str.maketrans(dict.fromkeys("'~\\/@\0", "x"))


def read_delimited(document: Document, wanted: Collection[str], layout: Layout) -> Shard:
    delimiters = [_given_delimiter(document, layout.delimiter)] if layout.delimiter else list(_DELIMITERS)
    heads = {delimiter: head_rows(document, delimiter) for delimiter in delimiters}
    titles, first_line, candidates = _table_start(heads, wanted, layout)
    # Without candidates there is a single column, whose commas are text.
    delimiter, quoted = _dialect(document, first_line, candidates) if candidates else (delimiters[0], True)
    quoted = quoted if layout.quotes is None else layout.quotes
    lines = islice(document.lines(), first_line - 1, None)
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    rows = _rows(document, lines, first_line, delimiter, quoting=quoting, strict=True)
    if not quoted and layout.quotes is None:
        rows = _refuse_short_rows(document, rows)
    how = _describe(document, delimiter, quoted, any(len(row.cells) > 1 for row in heads[delimiter]))
    return shard_of(Grid(document.source, how, "line", rows, titles, delimiter), wanted, layout)


def head_rows(document: Document, delimiter: str) -> list[Row]:
    """Return the first rows, read leniently, since titles follow no rules."""
    lines = StringIO(document.open().read(_HEAD_CHARACTERS), newline="")
    return list(islice(_rows(document, lines, 1, delimiter), limits.HEADER_SEARCH_ROWS))


def named_headers(heads: dict[str, list[Row]], wanted: Collection[str]) -> dict[str, Header]:
    """Return the header that names the most wanted columns, for each delimiter that reveals it."""
    headers, ranks = {}, {}
    for delimiter, rows in heads.items():
        if header := named_header(rows, wanted):
            headers[delimiter] = header
            ranks[delimiter] = (header.wanted_names, header.has_several_cells, -rows[header.position].number)
    return {delimiter: headers[delimiter] for delimiter in headers if ranks[delimiter] == max(ranks.values())}


def _table_start(
    heads: dict[str, list[Row]], wanted: Collection[str], layout: Layout
) -> tuple[int, int, list[str]]:
    """Return the number of rows above the table, its first line, and the delimiters that could be its own."""
    if layout.header is None and (headers := named_headers(heads, wanted)):
        delimiter, header = next(iter(headers.items()))
        candidates = list(headers) if header.has_several_cells else []
        return header.position, heads[delimiter][header.position].number, candidates
    widths = {}
    for delimiter, rows in heads.items():
        widths[delimiter] = [len(row.cells) for row in rows if row.filled] or [1]
    if layout.header is None:
        return 0, 1, [delimiter for delimiter in heads if max(widths[delimiter]) > 1]
    column_count = len(layout.header) if isinstance(layout.header, tuple) else None
    if column_count == 1:
        return 0, 1, []
    fitting = [delimiter for delimiter in heads if set(widths[delimiter]) == {column_count}]
    splitting = [delimiter for delimiter in heads if widths[delimiter][0] > 1]
    fallback = list(heads)[:1] if column_count else []  # A stray quote can hide the tabs of the first row.
    return 0, 1, fitting or splitting or fallback


def _given_delimiter(document: Document, given: str) -> str:
    delimiter = "\t" if given.casefold() in ("tab", r"\t") else given
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(
            f"{document.source}: the delimiter {given!r} must be one character, and not a quote or a line "
            'end. Write, for example, `delimiter: ";"` or `delimiter: tab`.'
        )
    return delimiter


def _dialect(document: Document, first_line: int, candidates: list[str]) -> tuple[str, bool]:
    """Return the delimiter, and whether quotes enclose cells. They may be text only in TSV, as in GLUE."""
    sample = _sample(islice(document.lines(), first_line - 1, None))
    if len(candidates) == 1 and (candidates != ["\t"] or '"' not in sample):
        return candidates[0], True
    from clevercsv import Detector

    dialect = Detector().detect(sample.translate(_MASKED), delimiters=candidates)
    delimiter = candidates[0] if len(candidates) == 1 else dialect and dialect.delimiter
    if delimiter not in candidates:
        raise InputError(
            f"{document.source}: cannot tell whether {' or '.join(_DELIMITERS[sign] for sign in candidates)} "
            f"separate the cells of {shown(sample.splitlines()[0])}. Set `delimiter`, and `header` if "
            "the file has none."
        )
    quotes_are_text = delimiter == "\t" and '"' in sample and dialect is not None and not dialect.quotechar
    return str(delimiter), not quotes_are_text


def _sample(lines: Iterable[str]) -> str:
    """Return the first lines and those from the first quote on, which may be far down. End outside quotes."""
    kept, size, quotes = [], 0, 0
    for line in lines:
        quotes += line.count('"')
        if quotes or size < _SNIFFED_CHARACTERS:
            kept.append(line)
            size += len(line)
        if quotes and size > (_HEAD_CHARACTERS if quotes % 2 else 2 * _SNIFFED_CHARACTERS):
            break
    return "".join(kept)[:_HEAD_CHARACTERS]


def _rows(
    document: Document, lines: Iterable[str], first_line: int, delimiter: str, **dialect: Any
) -> Iterator[Row]:
    csv.field_size_limit(limits.CELL_CHARACTERS)
    # People type a space after a comma, but none after a tab.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", **dialect)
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
            'quotes and double those inside it (""), or set `quotes: false` if they are text.'
        )
        raise InputError(f"{document.source}, line {number}: {shown(line)} {rule}") from None


def _refuse_short_rows(document: Document, rows: Iterator[Row]) -> Iterator[Row]:
    """Refuse short rows, which is what a cell of several lines becomes if its quotes are taken for text."""
    width = 0
    for row in rows:
        width = width or len(row.filled)
        if row.filled and len(row.cells) < width:
            raise InputError(
                f"{document.source}, line {row.number}: {shown(row.cells)} has too few cells. Set "
                "`quotes: true` if it is part of a quoted cell, or `quotes: false` if quotes are text."
            )
        yield row


def _describe(document: Document, delimiter: str, quoted: bool, has_several_columns: bool) -> str:
    if not has_several_columns:
        return f"CSV, {document.encoding}, one column" + ("" if quoted else ", quotes are text")
    if delimiter == "\t":
        return f"TSV, {document.encoding}" + ("" if quoted else ", quotes are text")
    return f"CSV, {document.encoding}, {_DELIMITERS.get(delimiter, f'delimiter {delimiter!r}')}"
