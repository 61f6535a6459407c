"""Arrays that are costly to make, kept by the fingerprint of what they were made from."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from shiftsweep.infra import fingerprints
from shiftsweep.infra.files import replacing

Arrays = dict[str, NDArray[Any]]

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("SHIFTSWEEP_CACHE") or user_cache / "shiftsweep")


def cached_arrays(kind: str, key: object, make: Callable[[], Arrays]) -> Arrays:
    """What `make` returns, computed at most once for a key. A cache that fails only costs time."""
    path = cache_folder() / kind / f"{fingerprints.of_value(key)}.safetensors"
    try:
        return load_file(path)
    except (OSError, SafetensorError):
        arrays = make()
    try:
        with replacing(path) as scratch:
            save_file(arrays, scratch)
    except (OSError, SafetensorError) as error:
        log.warning("Could not write to the cache: %s", error)
    return arrays
