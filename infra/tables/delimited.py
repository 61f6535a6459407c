"""CSV, TSV and their relatives."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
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
# A cell that is quoted from tab to tab, whose inside is the group; or else a quote that is only text.
_QUOTE = re.compile(r'"(?:(?<![^\t\r\n]")((?:[^"]++|"")*+)"(?![^\t\r\n])|[^\t\r\n]*)')


def read_delimited(document: Document, wanted: Collection[str], layout: Layout) -> Shard:
    possible = _possible_delimiters(document, layout)
    heads = {each: head_rows(document, each, skip_spaces=True) for each in possible}
    titles, first_line, candidates = _table_start(heads, wanted, layout)
    start = sum(map(len, islice(document.lines(), first_line - 1)))
    delimiter = candidates[0] if len(candidates) == 1 else _sniff(document, start, candidates)
    quoted = delimiter != "\t" or _tabs_are_quoted(document, start)
    rows = _rows(
        document,
        start,
        first_line,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=layout.header in (None, True) and _is_spaced(document, start, delimiter),
        strict=True,
    )
    how = _how(document, delimiter, quoted, any(len(row.cells) > 1 for row in heads[delimiter]))
    return shard_of(Grid(document.source, how, "line", rows, titles, delimiter), wanted, layout)


def head_rows(document: Document, delimiter: str, *, skip_spaces: bool = False) -> list[Row]:
    """The first rows, read leniently, since titles obey no rules."""
    head = Document(document.source, document.text[:_HEAD_CHARACTERS], document.encoding)
    rows = _rows(head, 0, 1, delimiter=delimiter, skipinitialspace=skip_spaces)
    return list(islice(rows, limits.HEADER_SEARCH_ROWS))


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
    """The number of rows above the table, its first line, and the delimiters that this line allows."""
    headers = named_headers(heads, wanted) if layout.header is None else {}
    if not headers:
        return 0, 1, _splitting(heads, layout) or list(heads)[:1]
    delimiter, header = next(iter(headers.items()))
    candidates = list(headers)
    if not header.strength.has_several_cells:
        # One cell fits every delimiter, and the first of them, a tab, leaves texts whole. But where all
        # rows below are split alike, the header lacks a name, and that must show.
        in_every_row = [each for each, head in heads.items() if _is_rectangle(head[header.at + 1 :])]
        candidates = (in_every_row or candidates)[:1]
    return header.at, heads[delimiter][header.at].number, candidates


def _possible_delimiters(document: Document, layout: Layout) -> list[str]:
    if layout.delimiter:
        return [_given_delimiter(document, layout.delimiter)]
    # Texts are full of commas, but they seldom have a tab between each two columns that `header` names.
    first = next((line for line in document.lines() if line.strip()), "")
    if isinstance(layout.header, tuple) and first.count("\t") == len(layout.header) - 1:
        return ["\t"]
    return list(_DELIMITERS)


def _given_delimiter(document: Document, given: str) -> str:
    delimiter = "\t" if given.casefold() in ("tab", r"\t") else given
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(
            f"{document.source}: the delimiter {given!r} must be one character, and not a quote or a line "
            'end. Write, for example, `delimiter: ";"` or `delimiter: tab`.'
        )
    return delimiter


def _splitting(heads: dict[str, list[Row]], layout: Layout) -> list[str]:
    """The delimiters that split the first row as `header` says, or any row if it says nothing."""
    widths = {each: [len(row.cells) for row in head if row.filled] for each, head in heads.items()}
    if layout.header is None:
        return [each for each in heads if max(widths[each], default=0) > 1]
    first = {each: widths[each][0] for each in heads if widths[each]}
    named = len(layout.header) if isinstance(layout.header, tuple) else None
    exact = [each for each, width in first.items() if width == named]
    return exact or [each for each, width in first.items() if width > 1]


def _is_rectangle(rows: Iterable[Row]) -> bool:
    widths = [len(row.cells) for row in rows if row.filled]
    return len(widths) > 2 and min(widths) == max(widths) > 1


def _is_spaced(document: Document, start: int, delimiter: str) -> bool:
    """Whether the header is typed as `text, label`, so that the space belongs to the delimiter."""
    header = next(document.lines(start), "")
    return delimiter != "\t" and header.count(delimiter) == header.count(f"{delimiter} ") > 0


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


def _rows(document: Document, start: int, first_line: int, **dialect: Any) -> Iterator[Row]:
    csv.field_size_limit(limits.CELL_CHARACTERS)
    reader = csv.reader(document.lines(start), **dialect)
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
