"""Converting the arguments of the API's functions."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from shiftsweep.infra.files import user_path

AnyPath = str | PathLike[str]


def folder_of(dir: AnyPath) -> Path:
    if "://" not in str(dir):
        return user_path(dir).resolve()
    from shiftsweep.sweeps.store.portable import cache_portable_sweep

    return cache_portable_sweep(str(dir))


def optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else user_path(path)


def optional_text(path: AnyPath | None) -> str | None:
    return None if path is None else str(path)


def as_yaml(overrides: Mapping[str, object] | None) -> dict[str, str]:
    """A string is YAML, as after `--set`. Other values become JSON, which is YAML too."""
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        for key, value in (overrides or {}).items()
    }
