"""Digests of the files that a sweep reads, which tell whether they have changed without parsing them."""

import ast
import inspect
from pathlib import Path

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import Frame, files_of
from shiftsweep.sweeps.config.spec import Spec, SplitSpec
from shiftsweep.sweeps.data.reading import local_path

_READING_KEYS = {"columns", "delimiter", "encoding", "header", "quotes", "sheet"}


def input_digests(spec: Spec, base: Path) -> dict[str, str]:
    """Return a digest for each split of files or of a frame, under a name such as `train/films`."""
    digests = {}
    for name, domain in spec.domains.items():
        for key, split in domain.splits().items():
            if digest := _digest(split, base):
                digests[f"{key}/{name}"] = digest
    return digests


def source_files(definition: type) -> dict[str, Path]:
    """Return the files that a class comes from, by their paths within their folder on the import path.

    Those of a plug-in are its module or package, and whatever that imports from the same folder. No other
    file there is included, because an export gets a copy of them.
    """
    file, package = Path(inspect.getfile(definition)), definition.__module__.partition(".")[0]
    if package == "shiftsweep":
        return {path.name: path for path in file.parent.glob("*.py")}
    root = file.parents[definition.__module__.count(".") + (1 if file.name == "__init__.py" else 0)]
    files, waiting = {}, {package}
    while waiting:
        name = waiting.pop()
        for path in [*root.glob(f"{name}.py"), *root.glob(f"{name}/**/*.py")]:
            if (key := path.relative_to(root).as_posix()) not in files:
                files[key] = path
                if root.name != "site-packages":
                    waiting |= _imported_packages(path) - {"shiftsweep"}
    return files


def _imported_packages(path: Path) -> set[str]:
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return {name.partition(".")[0] for name in names}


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
    keys = split.model_dump(include=_READING_KEYS, exclude_none=True)
    if isinstance(split.rows, Frame):
        return fingerprints.of_value([split.rows.digest(), keys])
    if not (split.path and (files := regular_files(split, base))):
        return None
    path = local_path(split.path, base)
    # Inside a folder, a file's place can be its label.
    names = [file.relative_to(path).as_posix() for file in files] if path.is_dir() else []
    try:
        content = fingerprints.of_files(files)
    except OSError:
        return None
    return fingerprints.of_value([content, names, keys])
