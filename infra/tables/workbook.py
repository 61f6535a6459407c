"""The reader of Excel workbooks."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from shiftsweep.infra.errors import InputError, first_line, listed, suggest
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import limits
from shiftsweep.infra.tables.grid import Grid, shard_of
from shiftsweep.infra.tables.header import Row, named_header
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.table import Shard, text_of


def read_workbook(path: Path, wanted: Collection[str], layout: Layout) -> Shard:
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings():
        # Its warnings are about styles and validation rules, which do not bear on values.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            limits.check_unpacked_size(str(path), sum(part.file_size for part in ZipFile(file).infolist()))
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                sheets = book.worksheets
                sheet = _choose_sheet(path, sheets, wanted, layout.sheet)
                source = f"{path}, sheet {sheet.title}" if len(sheets) > 1 else str(path)
                grid = Grid(source, f"Excel, sheet {sheet.title}", "row", _rows(sheet))
                return shard_of(grid, wanted, layout)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Damage surfaces as a zip, XML, key or value error.
            raise InputError(
                f"{path} is not a readable Excel workbook ({first_line(error)}). "
                "Save it again as .xlsx without a password, or as CSV."
            ) from error


def _choose_sheet(path: Path, sheets: list[Any], wanted: Collection[str], name: str | None) -> Any:
    """Return the named sheet, else the one visible sheet with wanted columns, else the one with content."""
    if name:
        for sheet in sheets:
            if fold(sheet.title) == fold(name):
                return sheet
        titles = [sheet.title for sheet in sheets]
        raise InputError(f"{path} has no sheet {name!r}. Correct `sheet`. {suggest(name, titles)}")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    heads = {sheet: list(islice(_rows(sheet), limits.HEADER_SEARCH_ROWS)) for sheet in visible}
    used = [sheet for sheet, head in heads.items() if any(row.filled for row in head)]
    candidates = [sheet for sheet in used if named_header(heads[sheet], wanted)] or used or sheets[:1]
    if len(candidates) > 1:
        raise InputError(
            f"{path} has several sheets that could be the table: {listed(s.title for s in candidates)}. "
            f"Choose one, as in `sheet: {candidates[0].title}`."
        )
    return candidates[0]


def _rows(sheet: Any) -> Iterator[Row]:
    # Some programs record a wrong size, and openpyxl would stop there.
    sheet.reset_dimensions()
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        # Excel escapes a carriage return, and openpyxl leaves it so.
        yield Row(number, [text_of(value).replace("_x000D_", "\r") for value in values])
