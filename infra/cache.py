"""A disk cache of arrays and tables, keyed by a fingerprint of their inputs."""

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
from shiftsweep.infra.files import PRIVATE, atomic_write, make_private_folder

if TYPE_CHECKING:  # Training must work with only torch and transformers installed.
    import pyarrow as pa

Arrays = dict[str, NDArray[Any]]
T = TypeVar("T")

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """Return the cache folder. It holds users' texts, so it is private unless the user created it."""
    configured = os.environ.get("SHIFTSWEEP_CACHE")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(configured or user_cache / "shiftsweep")
    with suppress(OSError):  # A cache that fails only costs time.
        make_private_folder(folder)
        if not configured:
            folder.chmod(PRIVATE)
    return folder


def cached_arrays(kind: str, key: object, make: Callable[[], Arrays]) -> Arrays:
    """Return the arrays that are cached under `kind` and `key`, calling `make` if there are none."""
    return _load_or_make(_path(kind, key, ".safetensors"), make, load_file, save_file)


def cached_table(kind: str, key: object, make: Callable[[], pa.Table]) -> pa.Table:
    """Return the table that is cached under `kind` and `key`, calling `make` if there is none."""
    return _load_or_make(_path(kind, key, ".arrow"), make, _read_table, _write_table)


def _path(kind: str, key: object, suffix: str) -> Path:
    return cache_folder() / kind / f"{fingerprints.of_value(key)}{suffix}"


def _load_or_make(
    path: Path, make: Callable[[], T], load: Callable[[Path], T], save: Callable[[T, Path], None]
) -> T:
    from pyarrow import ArrowException

    cache_errors = (OSError, SafetensorError, ArrowException)
    with suppress(*cache_errors):
        return load(path)
    with ExitStack() as stack:
        # Trials that start together wait for the first one's result.
        with suppress(*cache_errors, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
            return load(path)
        value = make()
        try:
            with atomic_write(path) as scratch:
                save(value, scratch)
        except cache_errors as error:
            log.warning("Could not write to the cache: %s", error)
        return value


def _read_table(path: Path) -> pa.Table:
    import pyarrow as pa

    return pa.ipc.open_file(pa.py_buffer(path.read_bytes())).read_all()


def _write_table(table: pa.Table, path: Path) -> None:
    import pyarrow as pa

    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
