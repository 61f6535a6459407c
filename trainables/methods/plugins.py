"""Importing a user's method as its files are now, in a process that may have imported them before."""

import importlib
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path

_NEVER_FORGOTTEN = ("__main__", "__mp_main__", "shiftsweep")

_sources: dict[str, tuple[Path, bytes]] = {}  # the file and content of each module, as it was imported
_added_folders: list[str] = []


def forget_stale(module: str, folder: Path) -> None:
    """Make the next import of `module` read what a new process would, with `folder` on its path."""
    _put_on_path(folder)
    importlib.invalidate_caches()
    package = module.partition(".")[0]
    loaded = _loaded(package, folder)
    is_edited = any(name in _sources and _sources[name] != _source(file) for name, file in loaded.items())
    is_beside = (folder / f"{package}.py").is_file() or (folder / package / "__init__.py").is_file()
    # It may be another sweep's module of the same name, or one that the user imported and then edited.
    is_unknown = package in loaded and not (package in _sources and _is_in(folder, package, loaded[package]))
    if is_edited or (is_beside and is_unknown):
        for name, file in {**_of_earlier_folders(), **loaded}.items():
            del sys.modules[name]
            _sources.pop(name, None)
            _remove_bytecode(file)


def remember(module: str, folder: Path) -> None:
    """Record the files of a module that has just been imported, and of those beside the sweep file."""
    for name, file in _loaded(module.partition(".")[0], folder).items():
        _sources.setdefault(name, _source(file))


def _put_on_path(folder: Path) -> None:
    """An earlier sweep's folder would otherwise hide this one's modules."""
    for earlier in _added_folders:
        if earlier in sys.path:
            sys.path.remove(earlier)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        if str(folder) not in _added_folders:
            _added_folders.append(str(folder))


def _loaded(package: str, folder: Path) -> dict[str, Path]:
    """The imported modules of this package, and those that were found in `folder`."""
    return {
        name: file
        for name, file in _files().items()
        if name.partition(".")[0] == package or _is_in(folder, name, file)
    }


def _of_earlier_folders() -> dict[str, Path]:
    return {
        name: file
        for name, file in _files().items()
        if name in _sources and any(_is_in(Path(folder), name, file) for folder in _added_folders)
    }


def _files() -> dict[str, Path]:
    files = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(".py") and name.partition(".")[0] not in _NEVER_FORGOTTEN:
            files[name] = Path(file)
    return files


def _is_in(folder: Path, name: str, file: Path) -> bool:
    top = f"{folder}/{name.partition('.')[0]}"
    return str(file) == f"{top}.py" or str(file).startswith(f"{top}/")


def _source(file: Path) -> tuple[Path, bytes]:
    return file, file.read_bytes() if file.exists() else b""


def _remove_bytecode(file: Path) -> None:
    """Python reuses it after an edit that keeps the file's size and falls in the same second."""
    with suppress(OSError):
        Path(importlib.util.cache_from_source(str(file))).unlink()
