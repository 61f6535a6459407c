"""Short digests that identify content across machines, and the library versions that results depend on."""

import hashlib
import json
import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

LENGTH = 16
_LIBRARIES = ("shiftsweep", "torch", "transformers", "tokenizers", "numpy", "ray", "optuna", "mlflow")
_version = cache(version)  # Each call searches the installed packages.


def of_value(value: object) -> str:
    """Return the digest of a value that JSON can hold. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:LENGTH]


def of_stream(values: Iterable[object]) -> str:
    """Return the digest of a long sequence, without holding it all as one string."""
    digest = hashlib.sha256()
    for value in values:
        digest.update(json.dumps(value).encode() + b"\n")
    return digest.hexdigest()[:LENGTH]


def of_files(paths: Iterable[Path]) -> str:
    """Return the digest of the files' content, in the order given."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return of_value(digests)


def of_arrays(*arrays: Any) -> str:
    return of_value([hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])


@cache
def of_code(package: ModuleType) -> str:
    """Return the digest of a package's source, for the cache keys of what that package computes."""
    return of_files(sorted(Path(package.__path__[0]).rglob("*.py")))


def derived_seed(*parts: object) -> int:
    """Return a 32-bit seed for one purpose, independent of the seeds derived for others."""
    return int(of_value(parts)[:8], 16)


def current_versions(code: Iterable[Path]) -> dict[str, str]:
    """Return the library versions, and under `code` a fingerprint of the given source files."""
    libraries = {name: _version(name) for name in _LIBRARIES}
    return {"python": platform.python_version(), **libraries, "code": of_files(code)}
