"""Portable sweeps, which survive without their folder because `storage` has a copy of its files."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from shiftsweep.infra import fingerprints
from shiftsweep.infra.cache import cache_folder
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import atomic_write
from shiftsweep.infra.lock import is_held
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.store.manifest import NAME, Manifest, holds_sweep, parse_manifest, read_manifest
from shiftsweep.sweeps.store.paths import LOCK, MODULES, RUN_IDS, model_copy
from shiftsweep.sweeps.store.snapshot import rows_file


def publish(folder: Path, manifest: Manifest, user_files: Mapping[str, Path], storage: Storage) -> None:
    """Copy the folder's files to the storage. The manifest goes last, after all that it names."""
    rows = {(name := rows_file(part.fingerprint)): folder / name for part in manifest.data.parts}
    for name, file in {**rows, **user_files, NAME: folder / NAME}.items():
        if _may_change(name) or not storage.has(name):
            storage.put(name, file)


def read_published(storage: Storage) -> Manifest | None:
    return parse_manifest(storage.read(NAME), storage.root) if storage.has(NAME) else None


def recover(manifest: Manifest, storage: Storage, folder: Path, with_models: bool) -> None:
    """Update the folder from the storage, since another machine may have launched the sweep meanwhile."""
    if holds_sweep(folder) and read_manifest(folder).id != manifest.id:
        raise InputError(f"{folder} and {storage.root} hold different sweeps. Name another --dir.")
    names = [rows_file(part.fingerprint) for part in manifest.data.parts]
    names += storage.files(MODULES)
    if storage.has(RUN_IDS):
        names.append(RUN_IDS)
    for model in manifest.models.values():
        if with_models and not model.revision:
            names += storage.files(model_copy(model.fingerprint))
    for name in (*names, NAME):
        if _may_change(name) or not (folder / name).exists():
            with storage.fetch(name) as path:
                copy_into(folder, {name: path})


def cache_portable_sweep(uri: str) -> Path:
    """Return a folder in the cache for the sweep at this place in a storage."""
    if not (manifest := read_published(storage := Storage(uri))):
        raise InputError(
            f"{uri} holds no sweep. Give its `storage` and its folder's name, as in s3://bucket/reviews."
        )
    folder = cache_folder() / "sweeps" / fingerprints.of_value(manifest.id)
    if not is_held(folder / LOCK):  # Otherwise its driver has the newer files.
        recover(manifest, storage, folder, with_models=False)
    return folder.resolve()


def copy_into(folder: Path, files: Mapping[str, Path]) -> None:
    for name, file in files.items():
        with atomic_write(folder / name) as copy:
            shutil.copyfile(file, copy)


def _may_change(name: str) -> bool:
    """Return whether a file can change. All others are named by their content."""
    return name in (NAME, RUN_IDS) or name.startswith(MODULES)
