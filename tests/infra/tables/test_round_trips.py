"""Random tables, written in random dialects, are read back as they were."""

import csv
import gzip
import io
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import Layout, read_table

NAMES = ["text", "label", "note"]
seeded = settings(max_examples=80, derandomize=True, database=None, deadline=None)
line_ends = st.sampled_from(["\n", "\r\n", "\r"])
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])


def tables(alphabet: str) -> st.SearchStrategy[list[list[str]]]:
    row = st.lists(st.text(alphabet, max_size=8), min_size=3, max_size=3)
    return st.lists(row.filter(lambda cells: "".join(cells).strip()), min_size=1, max_size=6)


any_tables = tables("ab1 ,;|\t\"'\\\n\ré😀\x85\u2028")


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("round_trips")


def read_back(path: Path, content: bytes, layout: Layout = Layout()) -> list[list[str]]:  # noqa: B008
    path.write_bytes(content)
    table = read_table(path, NAMES[:2], layout)
    return [list(row) for row in zip(*map(table.cells, NAMES), strict=True)]


@seeded
@given(
    rows=any_tables,
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=line_ends,
    encoding=encodings,
    titles=st.lists(st.sampled_from([[], ["Export, May; 2024"], ["by", "me"]]), max_size=3),
    gzipped=st.booleans(),
)
def test_quoted_dialects(folder, rows, delimiter, quoting, line_end, encoding, titles, gzipped) -> None:
    lines = []
    for row in [*titles, NAMES, *rows]:
        # Written with CRLF so that either character inside a cell gets it quoted.
        csv.writer(line := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + line_end)
    content = "".join(lines).encode(encoding)
    found = read_back(folder / "a.csv", gzip.compress(content) if gzipped else content)
    if quoting == csv.QUOTE_MINIMAL and delimiter != "\t":  # spaces that start a bare cell are left out
        found, rows = ([[cell.lstrip(" ") for cell in row] for row in each] for each in (found, rows))
    assert found == rows


@seeded
@given(rows=tables('ab1 ,;|"é\x85'), line_end=line_ends, has_header=st.booleans())
def test_unquoted_tsv(folder, rows, line_end, has_header) -> None:
    # Stray quotes are what tells this from a quoted file.
    rows = rows + [['a 5" disk', "1", 'so "good"']] * len(rows) * 2
    content = "".join("\t".join(row) + line_end for row in [NAMES] * has_header + rows).encode()
    layout = Layout() if has_header else Layout(header=tuple(NAMES))
    assert read_back(folder / "a.tsv", content, layout) == rows


@seeded
@given(rows=any_tables, as_lines=st.booleans(), ascii_only=st.booleans(), encoding=encodings)
def test_json(folder, rows, as_lines, ascii_only, encoding) -> None:
    records = [json.dumps(dict(zip(NAMES, row, strict=True)), ensure_ascii=ascii_only) for row in rows]
    content = "\n".join(records) if as_lines else f"[{','.join(records)}]"
    assert read_back(folder / "a.json", content.encode(encoding)) == rows


@seeded
@given(
    pieces=st.lists(st.sampled_from([*'",;\t\n\r {}[]:1a\0é', "text", "label", '"text"']), max_size=25),
    suffix=st.sampled_from([".csv", ".txt", ".json"]),
    header=st.sampled_from([None, True, False, ("text",), ("text", "label")]),
)
def test_anything_is_read_or_refused_without_a_crash(folder, pieces, suffix, header) -> None:
    path = folder / f"junk{suffix}"
    path.write_bytes("".join(pieces).encode())
    with suppress(InputError):
        table = read_table(path, NAMES, Layout(header=header))
        assert all(len(table.cells(name)) == len(table) for name in table.names)
