"""The user's plug-ins and local models, of which other machines need copies."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from shiftsweep.infra.files import user_path
from shiftsweep.infra.models import ModelFiles
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.paths import MODULES, model_copy

if TYPE_CHECKING:
    from shiftsweep.sweeps.planning.plan import Plan


def own_modules(plan: "Plan", roots: Sequence[Path]) -> dict[str, Path]:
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


def own_files(plan: "Plan", roots: Sequence[Path]) -> dict[str, Path]:
    """Return the files by their names in a sweep's folder. Hub models are found by their revision."""
    files = {f"{MODULES}/{name}": file for name, file in own_modules(plan, roots).items()}
    for model in _from_folders(plan.models):
        files |= {f"{model_copy(model.fingerprint)}/{file.name}": file for file in model.files()}
    return files


def _from_folders(models: Mapping[str, ModelFiles]) -> list[ModelFiles]:
    from shiftsweep.trainables.tasks.language_model.scratch import Shape

    return [model for name, model in models.items() if not (model.revision or Shape.named(name))]
