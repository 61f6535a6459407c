"""Arrays and tables that are costly to make, kept by the fingerprint of what they were made from."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from shiftsweep.infra import fingerprints
from shiftsweep.infra.files import PRIVATE, make_private_folder, replacing

if TYPE_CHECKING:  # training needs only torch and transformers
    import pyarrow as pa

Arrays = dict[str, NDArray[Any]]
T = TypeVar("T")

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """Return the cache. It holds users' texts, so it is private unless it is a folder that they made."""
    named = os.environ.get("SHIFTSWEEP_CACHE")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(named or user_cache / "shiftsweep")
    with suppress(OSError):  # a cache that fails only costs time
        make_private_folder(folder)
        if not named:
            folder.chmod(PRIVATE)
    return folder


def cached_arrays(kind: str, key: object, make: Callable[[], Arrays]) -> Arrays:
    return _cached(_path(kind, key, ".safetensors"), make, load_file, save_file)


def cached_table(kind: str, key: object, make: Callable[[], pa.Table]) -> pa.Table:
    return _cached(_path(kind, key, ".arrow"), make, _read_table, _write_table)


def _path(kind: str, key: object, suffix: str) -> Path:
    return cache_folder() / kind / f"{fingerprints.of_value(key)}{suffix}"


def _cached(
    path: Path, make: Callable[[], T], load: Callable[[Path], T], save: Callable[[T, Path], None]
) -> T:
    """What `make` returns, computed at most once for a path. A cache that fails only costs time."""
    from pyarrow import ArrowException

    faults = (OSError, SafetensorError, ArrowException)
    with suppress(*faults):
        return load(path)
    with ExitStack() as stack:
        # Trials that start together wait for the first one's result.
        with suppress(*faults, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
            return load(path)
        made = make()
        try:
            with replacing(path) as scratch:
                save(made, scratch)
        except faults as error:
            log.warning("Could not write to the cache: %s", error)
        return made


def _read_table(path: Path) -> pa.Table:
    import pyarrow as pa

    return pa.ipc.open_file(pa.py_buffer(path.read_bytes())).read_all()


def _write_table(table: pa.Table, path: Path) -> None:
    import pyarrow as pa

    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
