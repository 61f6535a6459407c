"""Writing an export's folder, which holds either the whole model or nothing that loads."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shiftsweep.infra.errors import InputError, reporting_full_disk

_STAGING = ".export.partial"


def require_empty_folder(out: Path) -> None:
    """Raise an `InputError` unless `out` is new, empty, or left by an export that was killed."""
    if out.exists() and not (out.is_dir() and (_unfinished(out) or not any(out.iterdir()))):
        raise _used(out)


@contextmanager
def staged_folder(out: Path) -> Iterator[Path]:
    """Yield a folder whose files move to `out` once the block has succeeded, the configuration last."""
    is_new, staged = not out.exists(), out / _STAGING
    try:
        with reporting_full_disk():
            for unfinished in _unfinished(out):
                shutil.rmtree(unfinished)
            staged.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Name another path.") from None
    try:
        with reporting_full_disk():
            yield staged
        files = sorted(staged.iterdir(), key=lambda file: file.name in ("config.json", "adapter_config.json"))
        # A killed export may have moved some of these files already, but no others.
        if {path.name for path in out.iterdir()} - {_STAGING, *(file.name for file in files)}:
            raise _used(out)
        for file in files:
            file.replace(out / file.name)
    finally:
        shutil.rmtree(staged)
        if is_new and not any(out.iterdir()):
            out.rmdir()


def _unfinished(out: Path) -> list[Path]:
    return [path for path in out.glob(".*.partial") if path.is_dir()]


def _used(out: Path) -> InputError:
    return InputError(f"{out} exists already. Name a new or empty folder.")
