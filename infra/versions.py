"""The code and library versions that a result depends on."""

import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from shiftsweep.infra import fingerprints

_LIBRARIES = ("shiftsweep", "torch", "transformers", "tokenizers", "numpy", "ray", "optuna", "mlflow")
_version = cache(version)  # Each call searches the installed packages.


def current_versions(code: Iterable[Path]) -> dict[str, str]:
    """Return the library versions, and under `code` a fingerprint of the given source files."""
    libraries = {name: _version(name) for name in _LIBRARIES}
    return {"python": platform.python_version(), **libraries, "code": fingerprints.of_files(code)}
