"""The data files of a folder: shards of a table, or texts in a subfolder for each class."""

from pathlib import Path

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.tables.hub import is_saved_dataset

DELIMITED = (".csv", ".tsv", ".tab", ".psv")
JSON = (".jsonl", ".json", ".ndjson")
PARQUET = (".parquet", ".pq")
WORKBOOK = (".xlsx", ".xlsm")
_DATA = (*DELIMITED, *JSON, *PARQUET, *WORKBOOK, ".txt")
# These are hidden files, Spark's _SUCCESS, Excel's lock files, and the notes that come with a download.
_NOT_DATA = (".", "_", "~$", "readme.", "license.", "licence.", "dataset_info.", "dataset_infos.")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def listing_of(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the files to read, and the files and subfolders that are skipped."""
    if is_saved_dataset(folder):
        raise InputError(f"{folder} was written by `save_to_disk`. Name it as `{{dataset: {folder}}}`.")
    entries = _entries(folder)
    shards = [entry for entry in entries if suffix_of(entry) in _DATA and not entry.is_dir()]
    below = [inner for entry in entries if entry.is_dir() for inner in _entries(entry)]
    texts = [entry for entry in below if suffix_of(entry) == ".txt" and not entry.is_dir()]
    if _has_class_folders(shards, texts):
        loose = [entry for entry in entries if not entry.is_dir()]
        return texts, sorted({*loose, *below} - set(texts))
    if not shards:
        deeper = (file for file in folder.glob("*/**/*") if suffix_of(file) in _DATA and file.is_file())
        example = next(deeper, Path("a.csv"))
        ending = example.name[example.name.lower().rindex(suffix_of(example)) :]
        raise InputError(
            f"{folder} has no data files ({listed(_DATA)}); it holds "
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
