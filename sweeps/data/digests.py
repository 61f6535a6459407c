"""Digests of the files that a sweep reads, which tell whether they have changed without parsing them."""

import inspect
import sys
from pathlib import Path

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import files_of
from shiftsweep.sweeps.config.spec import Spec, SplitSpec
from shiftsweep.sweeps.data.reading import local_path

_READING_KEYS = {"columns", "delimiter", "encoding", "header", "quotes", "sheet"}


def input_digests(spec: Spec, base: Path) -> dict[str, str]:
    """Return a digest for each split that is made of files, under a name such as `train/films`."""
    digests = {}
    for name, domain in spec.domains.items():
        for key, split in domain.splits().items():
            if digest := _digest(split, base):
                digests[f"{key}/{name}"] = digest
    return digests


def source_files(definition: type) -> dict[str, Path]:
    """Return the files that a class comes from, by their paths within their folder on the import path.

    Those of a plug-in are its whole package, or its module and the imported modules beside that.
    """
    package, file = definition.__module__.partition(".")[0], Path(inspect.getfile(definition))
    if folders := getattr(sys.modules[package], "__path__", None):
        folder = file.parent if package == "shiftsweep" else Path(folders[0])
        return {path.relative_to(folder.parent).as_posix(): path for path in folder.rglob("*.py")}
    if file.parent.name == "site-packages":
        return {file.name: file}
    beside = file.parent.glob("*.py")
    return {
        path.name: path for path in beside if getattr(sys.modules.get(path.stem), "__file__", "") == str(path)
    }


def code_digest(definition: type) -> str:
    """Return a digest of a class's name and source, for the cache keys of what it computes."""
    files = sorted(source_files(definition).values())
    return fingerprints.of_value([definition.__qualname__, fingerprints.of_files(files)])


def regular_files(split: SplitSpec, base: Path) -> list[Path]:
    """Return a split's files, or none for a `dataset`, a pipe or a path that does not exist."""
    try:
        files = files_of(local_path(split.path, base)) if split.path else []
    except InputError:  # Reading the split reports this, with its line in the sweep file.
        return []
    return files if all(map(Path.is_file, files)) else []


def _digest(split: SplitSpec, base: Path) -> str | None:
    if not (split.path and (files := regular_files(split, base))):
        return None
    path = local_path(split.path, base)
    # Inside a folder, a file's place can be its label.
    names = [file.relative_to(path).as_posix() for file in files] if path.is_dir() else []
    try:
        content = fingerprints.of_files(files)
    except OSError:
        return None
    return fingerprints.of_value([content, names, split.model_dump(include=_READING_KEYS, exclude_none=True)])
