"""Digests of the files that a sweep reads, which tell whether they have changed without parsing them."""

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


def regular_files(split: SplitSpec, base: Path) -> list[Path]:
    """Return nothing for a `dataset`, a pipe or a path that is not there."""
    try:
        files = files_of(local_path(split.path, base)) if split.path else []
    except InputError:  # reading says so, with the place in the sweep file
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
