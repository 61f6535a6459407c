"""Recording a plan in the sweep's folder, and listing the user's files that other machines need."""

import os
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, Outage, first_line
from shiftsweep.infra.files import user_path
from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.resolved import ResolvedConfig
from shiftsweep.sweeps.data.digests import source_files
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.store.ledger import Ledger, now
from shiftsweep.sweeps.store.manifest import Manifest, StoredMetric, StoredModel
from shiftsweep.sweeps.store.paths import MODULES, Paths, home_of, model_copy
from shiftsweep.sweeps.store.portable import copy_into
from shiftsweep.sweeps.store.snapshot import save_snapshot
from shiftsweep.sweeps.tasks.registry import task_digest
from shiftsweep.trainables.tasks.language_model.scratch import Shape


def record_plan(
    document: Document,
    plan: Plan,
    file: Path,
    folder: Path,
    old: Manifest | None,
    versions: Mapping[str, str],
) -> tuple[Manifest, Paths, Storage]:
    """Record the plan. The manifest is written last, so all that it names exists by then."""
    manifest = build_manifest(plan, file, folder, old, versions)
    paths = Paths.of(folder, manifest, plan.config)
    with document.blaming("storage"):
        storage = _claimed(paths.storage)
    if old is None:
        with document.blaming("ledger"):
            Ledger.create(paths.ledger, manifest.id, plan.directions)
    if manifest.task_digest:  # An export needs the task as it was trained, whatever becomes of the file.
        for plugin in plan.plugins:
            copy_into(folder / MODULES, source_files(plugin))
    manifest.write(folder)
    return manifest, paths, storage


def build_manifest(
    plan: Plan, file: Path, folder: Path, old: Manifest | None, versions: Mapping[str, str]
) -> Manifest:
    """Return the plan's manifest, and write the folder's copy of the rows."""
    return Manifest(
        id=old.id if old else uuid.uuid4().hex,
        created=old.created if old else now(),
        file=str(file),
        file_from_folder=os.path.relpath(file, folder),
        home=old.home if old else home_of(plan.spec.ledger, plan.spec.storage, folder),
        config=ResolvedConfig.model_validate(_without_passwords(plan.config.model_dump())),
        metrics={metric.name: StoredMetric.model_validate(metric) for metric in plan.task.metrics},
        task_digest=task_digest(plan.spec.task, plan.task_spec),
        searched=plan.space.searched,
        warm_points=list(plan.warm_points),
        models={
            name: StoredModel(revision=model.revision, fingerprint=model.fingerprint)
            for name, model in plan.models.items()
        },
        data=save_snapshot(folder, plan.corpus),
        added_tests=old.added_tests if old else {},
        notices=list(plan.notices),
        versions=dict(versions),
    )


def _claimed(storage: Storage) -> Storage:
    try:
        return storage.claim()
    except (OSError, ValueError, Outage) as error:
        raise InputError(
            f"{storage.root} cannot be written ({first_line(error)}). Check your access to it. "
            "It must be a folder or an s3:// URI."
        ) from error


def _without_passwords(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_passwords(inner) for key, inner in value.items()}
    return without_passwords(value) if isinstance(value, str) else value


def user_modules(plan: Plan, roots: Sequence[Path]) -> dict[str, Path]:
    """Return the modules that were imported from `roots`, with the rest of their packages, by path."""
    if not plan.plugins:
        return {}
    files: dict[str, Path] = {}
    for name, module in list(sys.modules.items()):
        if "." in name or name in ("__main__", "__mp_main__", "shiftsweep"):
            continue
        attributes = getattr(module, "__dict__", {})
        for location in map(Path, attributes.get("__path__") or [attributes.get("__file__") or ""]):
            if location.parent in roots:
                sources = location.rglob("*.py") if location.is_dir() else [location]
                files |= {file.relative_to(location.parent).as_posix(): file for file in sources}
    return files


def model_copies(folder: Path, manifest: Manifest, base: Path | None) -> dict[str, Path]:
    """Return the folder's copies of the local models that are missing from `base`."""
    copies = {
        name: folder / model_copy(model.fingerprint)
        for name, model in manifest.models.items()
        if not (model.revision or (base and (base / user_path(name)).is_dir()))
    }
    return {name: copy for name, copy in copies.items() if copy.is_dir()}


def user_files(plan: Plan, roots: Sequence[Path]) -> dict[str, Path]:
    """Return the files by their names in a sweep's folder. Hub models are found by their revision."""
    files = {f"{MODULES}/{name}": file for name, file in user_modules(plan, roots).items()}
    for model in _from_folders(plan.models):
        files |= {f"{model_copy(model.fingerprint)}/{file.name}": file for file in model.files()}
    return files


def _from_folders(models: Mapping[str, ModelFiles]) -> list[ModelFiles]:
    return [model for name, model in models.items() if not (model.revision or Shape.named(name))]
