"""CSV, TSV and their relatives."""

import csv
from collections.abc import Collection, Iterable, Iterator
from io import StringIO
from itertools import islice
from typing import Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import limits
from shiftsweep.infra.tables.decoding import Document
from shiftsweep.infra.tables.grid import Grid, shard_of
from shiftsweep.infra.tables.header import Header, Row, Strength, named_header
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.table import Shard, shown

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_HEAD_CHARACTERS = 200_000
_SNIFFED_CHARACTERS = 20_000
# CleverCSV would weigh these as quotes and escapes, which are not read, and often find a tie. It refuses NUL.
_MASKED = str.maketrans(dict.fromkeys("'~\\/@\0", "x"))


def read_delimited(document: Document, wanted: Collection[str], layout: Layout) -> Shard:
    possible = [_given_delimiter(document, layout.delimiter)] if layout.delimiter else list(_DELIMITERS)
    heads = {each: head_rows(document, each) for each in possible}
    titles, first_line, offered = _table_start(heads, wanted, layout)
    # The commas of a single column are text.
    delimiter, quoted = _dialect(document, first_line, offered) if offered else (possible[0], True)
    quoted = quoted if layout.quotes is None else layout.quotes
    rows = _rows(
        document,
        islice(document.lines(), first_line - 1, None),
        first_line,
        delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    if not quoted and layout.quotes is None:
        rows = _unbroken(document, rows)
    how = _how(document, delimiter, quoted, any(len(row.cells) > 1 for row in heads[delimiter]))
    return shard_of(Grid(document.source, how, "line", rows, titles, delimiter), wanted, layout)


def head_rows(document: Document, delimiter: str) -> list[Row]:
    """The first rows, read leniently, since titles obey no rules."""
    lines = StringIO(document.opened().read(_HEAD_CHARACTERS), newline="")
    return list(islice(_rows(document, lines, 1, delimiter), limits.HEADER_SEARCH_ROWS))


def named_headers(heads: dict[str, list[Row]], wanted: Collection[str]) -> dict[str, Header]:
    """The row that names the most wanted columns, under each delimiter that brings them out."""
    found = {each: header for each, rows in heads.items() if (header := named_header(rows, wanted))}

    def rank(delimiter: str) -> tuple[Strength, int]:
        return found[delimiter].strength, -heads[delimiter][found[delimiter].at].number

    best = max(map(rank, found), default=None)
    return {each: header for each, header in found.items() if rank(each) == best}


def _table_start(
    heads: dict[str, list[Row]], wanted: Collection[str], layout: Layout
) -> tuple[int, int, list[str]]:
    """The number of rows above the table, its first line, and the delimiters that bring out its columns."""
    if layout.header is None and (headers := named_headers(heads, wanted)):
        delimiter, header = next(iter(headers.items()))
        return (
            header.at,
            heads[delimiter][header.at].number,
            list(headers) * header.strength.has_several_cells,
        )
    widths = {each: [len(row.cells) for row in rows if row.filled] or [1] for each, rows in heads.items()}
    if layout.header is None:
        return 0, 1, [each for each in heads if max(widths[each]) > 1]
    named = len(layout.header) if isinstance(layout.header, tuple) else None
    if named == 1:
        return 0, 1, []
    fitting = [each for each in heads if set(widths[each]) == {named}]
    splitting = [each for each in heads if widths[each][0] > 1]
    # A stray quote can hide the tabs of the first row.
    return 0, 1, fitting or splitting or list(heads)[: bool(named)]


def _given_delimiter(document: Document, given: str) -> str:
    delimiter = "\t" if given.casefold() in ("tab", r"\t") else given
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(
            f"{document.source}: the delimiter {given!r} must be one character, and not a quote or a line "
            'end. Write, for example, `delimiter: ";"` or `delimiter: tab`.'
        )
    return delimiter


def _dialect(document: Document, first_line: int, offered: list[str]) -> tuple[str, bool]:
    """The delimiter, and whether quotes enclose cells. Only between tabs, as in GLUE, may they be text."""
    sample = _sample(islice(document.lines(), first_line - 1, None))
    if len(offered) == 1 and (offered != ["\t"] or '"' not in sample):
        return offered[0], True
    from clevercsv import Detector

    dialect = Detector().detect(sample.translate(_MASKED), delimiters=offered)
    delimiter = offered[0] if len(offered) == 1 else dialect and dialect.delimiter
    if delimiter not in offered:
        raise InputError(
            f"{document.source}: cannot tell whether {' or '.join(map(_DELIMITERS.__getitem__, offered))} "
            f"separate the cells of {shown(sample.splitlines()[0])}. Set `delimiter`, and `header` if "
            "the file has none."
        )
    are_text = delimiter == "\t" and '"' in sample and dialect is not None and not dialect.quotechar
    return str(delimiter), not are_text


def _sample(lines: Iterable[str]) -> str:
    """The first lines, and those from the first quote on, which may be far down. It ends outside quotes."""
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


def _unbroken(document: Document, rows: Iterator[Row]) -> Iterator[Row]:
    """Were the quotes wrongly taken for text, a cell of several lines would become short rows."""
    width = 0
    for row in rows:
        if row.filled and len(row.cells) < (width := width or len(row.filled)):
            raise InputError(
                f"{document.source}, line {row.number}: {shown(row.cells)} has too few cells. Set "
                "`quotes: true` if it is part of a quoted cell, or `quotes: false` if quotes are text."
            )
        yield row


def _how(document: Document, delimiter: str, quoted: bool, has_several_columns: bool) -> str:
    if not has_several_columns:
        return f"CSV, {document.encoding}, one column" + ("" if quoted else ", quotes are text")
    if delimiter == "\t":
        return f"TSV, {document.encoding}" + ("" if quoted else ", quotes are text")
    return f"CSV, {document.encoding}, {_DELIMITERS.get(delimiter, f'delimiter {delimiter!r}')}"
