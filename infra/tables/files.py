"""Which files a path means, and which reader each of them needs."""

import glob
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.tables.arrow import read_parquet
from shiftsweep.infra.tables.decoding import read_document
from shiftsweep.infra.tables.delimited import read_delimited
from shiftsweep.infra.tables.hub import is_saved_dataset
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.plain import read_text
from shiftsweep.infra.tables.records import read_json
from shiftsweep.infra.tables.table import Shard, Table
from shiftsweep.infra.tables.workbook import read_workbook

_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
_JSON = (".jsonl", ".json", ".ndjson")
_PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
_DATA = (*_DELIMITED, *_JSON, *_PARQUET, *_WORKBOOK, ".txt")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".tar", ".bz2", ".xz", ".zst", ".pkl", ".arrow")
# Hidden files, Spark's _SUCCESS, Excel's lock files, and the notes that come with a download.
_NOT_DATA = (".", "_", "~$", "readme.", "license.", "licence.", "dataset_info.", "dataset_infos.")


def files_of(path: Path) -> list[Path]:
    """A file, the data files of a folder, or a glob's matches, sorted."""
    try:
        if path.is_dir():
            return _in_folder(path)
        return [path] if path.exists() else _matches(path)
    except OSError as error:
        raise _unreadable(path, error) from None


def read_table(path: Path, wanted: Collection[str], layout: Layout = Layout()) -> Table:  # noqa: B008
    """The table in a file, a folder or a glob of shards.

    `wanted` holds every column name that the caller could use, and serves to find the header under
    title rows. Choosing among the columns, and reporting missing ones, is left to the caller.
    """
    files = files_of(path)
    shards = []
    for file in files:
        try:
            shards.append(_read_file(file, wanted, layout))
        except OSError as error:
            raise _unreadable(file, error) from None
        except MemoryError:
            raise InputError(f"{file} does not fit in the memory that is free. Use a part of it.") from None
    return Table(str(path), shards)


def _read_file(path: Path, wanted: Collection[str], layout: Layout) -> Shard:
    suffix = _suffix(path)
    if suffix in _UNREAD:
        raise InputError(
            f"{path}: {suffix} files are not read. Unpack it, or save it as CSV, JSON Lines, Parquet or "
            ".xlsx. A folder written by `save_to_disk` goes under `dataset`."
        )
    if suffix in _PARQUET:
        return read_parquet(path)
    if suffix in _WORKBOOK:
        return read_workbook(path, wanted, layout)
    document = read_document(path, layout.encoding)
    if suffix in _DELIMITED:
        return read_delimited(document, wanted, layout)
    opens_as_json = "".join(document.opened().read(100).split()).startswith(('{"', '[{"'))
    if suffix in _JSON or (opens_as_json and layout.header is None):
        return read_json(document, wanted)
    return read_text(document, wanted, layout)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _in_folder(folder: Path) -> list[Path]:
    if is_saved_dataset(folder):
        raise InputError(f"{folder} was written by `save_to_disk`. Name it as `{{dataset: {folder}}}`.")
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.lower().startswith(_NOT_DATA))
    files = [entry for entry in entries if _suffix(entry) in _DATA and not entry.is_dir()]
    if not files:
        raise InputError(
            f"{folder} has no data files ({listed(_DATA)}); it holds "
            f"{listed((entry.name for entry in entries), most=5) or 'nothing'}. "
            f"Name a file, or a pattern such as {folder / '**' / '*.csv'}."
        )
    return files


def _matches(pattern: Path) -> list[Path]:
    # Folders that exist are taken literally, so that brackets in their names are not patterns.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    rest = pattern.relative_to(root)
    found = (root / name for name in glob.glob(str(rest), root_dir=root, recursive=True))  # noqa: PTH207
    files = sorted(file for file in found if file.is_file() and not file.name.startswith(("~$", "_SUCCESS")))
    if files:
        return files
    present = {entry.name.casefold(): entry.name for entry in sorted(root.iterdir())}
    near = get_close_matches(rest.parts[0].casefold(), present, n=1)
    hint = (
        f"Did you mean {root.joinpath(present[near[0]], *rest.parts[1:])}?"
        if near
        else f"Correct the path; {root} holds {listed(present.values(), most=10) or 'nothing'}."
    )
    problem = "matches no file" if glob.has_magic(str(rest)) else "does not exist"
    raise InputError(f"{pattern} {problem}. {hint}")


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"{path} cannot be read: {error.strerror or error}. Check the file and its permissions."
    )
