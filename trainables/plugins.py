"""Loading a user's own class, which a sweep file names as `package.module:Class`."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, first_line, listed
from shiftsweep.infra.tracebacks import locate, with_place

_NEVER_RELOADED = ("__main__", "__mp_main__", "shiftsweep")

_imported_sources: dict[str, tuple[Path, bytes]] = {}  # These are the files as they were when imported.
_added_folders: set[Path] = set()


def load_plugin(name: str, base_class: type, folder: Path | None = None, required: Sequence[str] = ()) -> Any:
    """Import a plug-in class.

    Args:
        name: The class, as `package.module:Class`.
        base_class: The class that it must subclass.
        folder: The sweep file's folder. If it is given, it is put on the import path, and a module that has
            been edited since it was imported is imported again, as a new worker would import it.
        required: The class attributes that it must set, besides the abstract methods.

    Raises:
        InputError: The plug-in is missing or broken. The message has the file and line, if there is one.
    """
    module_name, _, class_name = name.partition(":")
    package = module_name.partition(".")[0]
    if folder:
        _put_on_path(folder)
        _unload_stale_modules(package, folder)
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} does not import{_explain(error, module_name)}") from error
    finally:
        if folder:
            for imported, file in _plugin_files(package, folder).items():
                _imported_sources.setdefault(imported, _read_source(file))
    plugin = getattr(module, class_name, None)
    if plugin is None:
        raise InputError(f"{name} does not import, as {module_name} has no {class_name}. Correct the name.")
    if not (isinstance(plugin, type) and issubclass(plugin, base_class)):
        raise InputError(f"{name}{locate(plugin)} must be a subclass of shiftsweep's {base_class.__name__}.")
    missing = [attribute for attribute in required if not hasattr(plugin, attribute)]
    missing += sorted(getattr(plugin, "__abstractmethods__", ()))
    if missing:
        raise InputError(f"{name}{locate(plugin)} must define {listed([f'`{key}`' for key in missing])}.")
    return plugin


def _explain(error: BaseException, module_name: str) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        return f" ({first_line(error)}). Install it, or put it beside the sweep file."
    if isinstance(error, SyntaxError) and error.filename:  # Its text already has the file and line.
        return f": {first_line(error)}. Correct the module."
    return f": {with_place(first_line(error), traceback.format_exc())}. Correct the module."


def _put_on_path(folder: Path) -> None:
    # An earlier sweep's folder would hide the modules of this one.
    sys.path[:] = [entry for entry in sys.path if Path(entry) not in _added_folders]
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        _added_folders.add(folder)
    importlib.invalidate_caches()


def _unload_stale_modules(package: str, folder: Path) -> None:
    files = _plugin_files(package, folder)
    known = files.keys() & _imported_sources.keys()
    is_stale = any(_imported_sources[name] != _read_source(files[name]) for name in known)
    is_beside = (folder / f"{package}.py").is_file() or (folder / package / "__init__.py").is_file()
    if is_beside and package in files:
        # It may be another sweep's module of the same name, or one that the user imported and then edited.
        is_stale |= package not in known or not _lies_in(folder, package, files[package])
    if not is_stale:
        return
    for name, file in _module_files().items():
        is_earlier = name in _imported_sources and any(_lies_in(old, name, file) for old in _added_folders)
        if name in files or is_earlier:
            del sys.modules[name]
            _imported_sources.pop(name, None)
            # Python reuses bytecode after an edit that keeps the file's size and falls in the same second.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()


def _plugin_files(package: str, folder: Path) -> dict[str, Path]:
    """Return the files of the imported modules that belong to `package` or were found in `folder`."""
    return {
        name: file
        for name, file in _module_files().items()
        if name.partition(".")[0] == package or _lies_in(folder, name, file)
    }


def _module_files() -> dict[str, Path]:
    files = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")  # `getattr` would wake up lazy modules.
        if isinstance(file, str) and file.endswith(".py") and name.partition(".")[0] not in _NEVER_RELOADED:
            files[name] = Path(file)
    return files


def _lies_in(folder: Path, module_name: str, file: Path) -> bool:
    top = f"{folder}/{module_name.partition('.')[0]}"
    return str(file) == f"{top}.py" or str(file).startswith(f"{top}/")


def _read_source(file: Path) -> tuple[Path, bytes]:
    return file, file.read_bytes() if file.exists() else b""
