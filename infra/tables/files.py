"""The entry point of the readers: it finds the files that a path means, and picks each one's reader."""

import glob
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.tables.arrow import read_parquet
from shiftsweep.infra.tables.conll import CONLL, looks_like_conll, read_conll
from shiftsweep.infra.tables.data_sets import is_saved_dataset
from shiftsweep.infra.tables.decoding import Document, read_document
from shiftsweep.infra.tables.delimited import read_delimited
from shiftsweep.infra.tables.frames import Frame
from shiftsweep.infra.tables.layout import Layout
from shiftsweep.infra.tables.plain import read_text
from shiftsweep.infra.tables.records import read_json
from shiftsweep.infra.tables.table import Shard, Table
from shiftsweep.infra.tables.workbook import read_workbook

_REFUSED_SUFFIXES = (
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
    ".zip",
    ".tar",
    ".bz2",
    ".xz",
    ".zst",
    ".pkl",
    ".arrow",
)
_UNLABELLED_FOLDERS = ("unsup", "unlabelled", "unlabeled")
DELIMITED = (".csv", ".tsv", ".tab", ".psv")
JSON = (".jsonl", ".json", ".ndjson")
PARQUET = (".parquet", ".pq")
WORKBOOK = (".xlsx", ".xlsm")
_DATA_SUFFIXES = (*DELIMITED, *JSON, *PARQUET, *WORKBOOK, *CONLL, ".txt")
# These are hidden files, Spark's _SUCCESS, Excel's lock files, and the notes that come with a download.
_NOT_DATA = (".", "_", "~$", "readme.", "license.", "licence.", "dataset_info.", "dataset_infos.")


def files_of(path: Path) -> list[Path]:
    """Return the file, the data files of a folder, or a glob's matches, sorted."""
    return _list_files(path)[0]


def read_table(path: Path | Frame, wanted: Collection[str], layout: Layout = Layout()) -> Table:  # noqa: B008
    """Read the table in a file, a folder, a glob of shards or a frame.

    `wanted` holds every column name that the caller could use, and serves to find the header under
    title rows. Choosing among the columns, and reporting missing ones, is left to the caller.
    """
    if isinstance(path, Frame):
        return path.table()
    files, unread = _list_files(path)
    has_class_folders = path.is_dir() and files[0].parent != path
    read = _read_labelled_text if has_class_folders else _read_file
    shards = []
    for file in files:
        try:
            shards.append(read(file, wanted, layout))
        except OSError as error:
            raise _unreadable(file, error) from None
        except MemoryError:
            raise InputError(f"{file} does not fit in the memory that is free. Use a part of it.") from None
    notices = []
    if unread:
        names = listed((entry.relative_to(path) for entry in unread), most=3)
        notices.append(f"{path}: files or folders not read: {len(unread):,} ({names}).")
    return Table(str(path), shards, notices)


def _list_files(path: Path) -> tuple[list[Path], list[Path]]:
    """Return the files to read, and whatever else their folder holds."""
    try:
        if path.is_dir():
            return listing_of(path)
        return [path] if path.exists() else _expand_glob(path), []
    except OSError as error:
        raise _unreadable(path, error) from None


def _read_file(path: Path, wanted: Collection[str], layout: Layout) -> Shard:
    suffix = suffix_of(path)
    if suffix in _REFUSED_SUFFIXES:
        raise InputError(
            f"{path}: {suffix} files are not read. Unpack it, or save it as CSV, JSON Lines, Parquet or "
            ".xlsx. A folder written by `save_to_disk` goes under `dataset`."
        )
    if suffix in PARQUET:
        return read_parquet(path)
    if suffix in WORKBOOK:
        return read_workbook(path, wanted, layout)
    document = read_document(path, layout.encoding)
    if layout.may_be_conll and _is_conll(document, suffix, layout):
        return read_conll(document, wanted)
    if suffix in DELIMITED:
        return read_delimited(document, wanted, layout)
    if suffix in JSON or (_opens_as_json(document) and layout.header is None):
        return read_json(document, wanted, layout)
    return read_text(document, wanted, layout)


def _is_conll(document: Document, suffix: str, layout: Layout) -> bool:
    if suffix in (*JSON, ".csv") or layout.header is not None or _opens_as_json(document):
        return False
    return suffix in CONLL or looks_like_conll(document)


def _read_labelled_text(path: Path, wanted: Collection[str], layout: Layout) -> Shard:
    """Read a file that is one text, in a folder that is named after its class."""
    document = read_document(path, layout.encoding)
    if _opens_as_json(document):  # RACE sorts its .txt files into folders too.
        return read_json(document, wanted, layout)
    label = "" if path.parent.name.lower() in _UNLABELLED_FOLDERS else path.parent.name
    how = f"a folder for each class, {document.encoding}, one text a file"
    columns = [[document.text.rstrip("\r\n")], [label], [f"{path.parent.name}/{path.name}"]]
    return Shard(document.source, how, ["text", "label", "file"], columns, "line", [1])


def _opens_as_json(document: Document) -> bool:
    return "".join(document.open().read(100).split()).startswith(('{"', '[{"'))


def _expand_glob(pattern: Path) -> list[Path]:
    # Folders that exist are taken literally, so that brackets in their names are not patterns.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    rest = pattern.relative_to(root)
    paths = (root / name for name in glob.glob(str(rest), root_dir=root, recursive=True))  # noqa: PTH207
    files = sorted(path for path in paths if path.is_file() and not path.name.startswith(("~$", "_SUCCESS")))
    if files:
        return files
    present = {entry.name.casefold(): entry.name for entry in sorted(root.iterdir())}
    near = get_close_matches(rest.parts[0].casefold(), present, n=1)
    if near:
        hint = f"Did you mean {root.joinpath(present[near[0]], *rest.parts[1:])}?"
    else:
        hint = f"Correct the path; {root} holds {listed(present.values(), most=10) or 'nothing'}."
    problem = "matches no file" if glob.has_magic(str(rest)) else "does not exist"
    raise InputError(f"{pattern} {problem}. {hint}")


def _unreadable(path: Path, error: OSError) -> InputError:
    reason = error.strerror or error
    return InputError(f"{path} cannot be read: {reason}. Check the file and its permissions.")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def listing_of(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the files to read, and the files and subfolders that are skipped."""
    if is_saved_dataset(folder):
        raise InputError(f"{folder} was written by `save_to_disk`. Name it as `{{dataset: {folder}}}`.")
    entries = _entries(folder)
    shards = [entry for entry in entries if suffix_of(entry) in _DATA_SUFFIXES and not entry.is_dir()]
    below = [inner for entry in entries if entry.is_dir() for inner in _entries(entry)]
    texts = [entry for entry in below if suffix_of(entry) == ".txt" and not entry.is_dir()]
    if _has_class_folders(shards, texts):
        loose = [entry for entry in entries if not entry.is_dir()]
        return texts, sorted({*loose, *below} - set(texts))
    if not shards:
        deeper = (
            file for file in folder.glob("*/**/*") if suffix_of(file) in _DATA_SUFFIXES and file.is_file()
        )
        example = next(deeper, Path("a.csv"))
        ending = example.name[example.name.lower().rindex(suffix_of(example)) :]
        raise InputError(
            f"{folder} has no data files ({listed(_DATA_SUFFIXES)}); it holds "
            f"{listed((entry.name for entry in entries), most=5) or 'nothing'}. "
            f"Name a file, or a pattern such as {folder / '**' / f'*{ending}'}."
        )
    return shards, sorted(set(entries) - set(shards))


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.lower().startswith(_NOT_DATA))


def _has_class_folders(shards: list[Path], texts: list[Path]) -> bool:
    """Return whether the subfolders are classes. A few text files may lie beside them, as in IMDb."""
    if not shards:
        return bool(texts)
    has_tables = any(suffix_of(shard) != ".txt" for shard in shards)
    return not has_tables and len(texts) > len(shards) and len({text.parent for text in texts}) > 1
