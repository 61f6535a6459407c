"""Atomic writes of local files, and private folders."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shiftsweep.infra.errors import InputError, reporting_full_disk

PRIVATE = 0o700


def make_private_folder(folder: Path) -> None:
    """Create a folder that only this user can open. One that exists keeps its permissions."""
    folder.mkdir(mode=PRIVATE, parents=True, exist_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def user_output(path: Path) -> Iterator[Path]:
    """Work like `atomic_write` for a path that the user has named, where a failure is an `InputError`."""
    try:
        with reporting_full_disk(), atomic_write(path) as scratch:
            yield scratch
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Name another path.") from None


def write_json(path: Path, content: object) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def user_path(written: str | os.PathLike[str]) -> Path:
    """Expand `~` to the home folder. Unlike `Path.expanduser`, leave a name such as `~data` alone."""
    return Path(os.path.expanduser(written))  # noqa: PTH111
