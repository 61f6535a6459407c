"""Recording a launch's plan in the sweep's folder."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, Outage, first_line
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.resolved import ResolvedConfig
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.store.ledger import Ledger, now
from shiftsweep.sweeps.store.manifest import Manifest, StoredModel
from shiftsweep.sweeps.store.paths import Paths, home_of
from shiftsweep.sweeps.store.snapshot import save_snapshot


def record_plan(
    document: Document,
    plan: Plan,
    file: Path,
    folder: Path,
    old: Manifest | None,
    versions: Mapping[str, str],
) -> tuple[Manifest, Paths, Storage]:
    """Record the plan. The manifest is written last, so all that it names exists by then."""
    manifest = described(plan, file, folder, old, versions)
    paths = Paths.of(folder, manifest, plan.config)
    with document.blaming("storage"):
        storage = _claimed(paths.storage)
    if old is None:
        with document.blaming("ledger"):
            Ledger.create(paths.ledger, manifest.id, plan.directions)
    manifest.write(folder)
    return manifest, paths, storage


def described(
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
        directions={metric.name: metric.direction for metric in plan.task.metrics},
        searched=plan.space.searched,
        warm_points=list(plan.warm_points),
        models={
            name: StoredModel(revision=model.revision, fingerprint=model.fingerprint)
            for name, model in plan.models.items()
        },
        data=save_snapshot(folder, plan.corpus),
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
