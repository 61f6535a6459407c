"""A request to launch a sweep, from a sweep file, a dictionary or a sweep's folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.config.dictionaries import YamlWriter
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.parsing import apply_overrides, read_sweep_file
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.config.validation import validate
from shiftsweep.sweeps.store.manifest import NAME, NO_FILE, holds_sweep, read_manifest, stored_document
from shiftsweep.sweeps.store.paths import MODULES


@dataclass(frozen=True)
class LaunchRequest:
    document: Document
    spec: Spec
    file: Path
    folder: Path
    address: str | None = None
    from_folder: bool = False  # If this is true, the folder's copy of the rows may replace missing files.
    retry_failed: bool = False
    trials: int | None = None  # This replaces the folder's total.
    packed: Path | None = None  # The copies in this folder replace all the user's files.

    @property
    def base(self) -> Path:
        """The folder that the sweep file's paths are relative to."""
        return self.file.parent

    @property
    def module_roots(self) -> list[Path]:
        """The folders in which plug-ins are looked for, in order."""
        if self.packed:
            return [self.packed / MODULES]
        return [self.base, self.folder / MODULES] if self.from_folder else [self.base]

    @property
    def file_is_newer(self) -> bool:
        return self.file.exists() and self.file.stat().st_mtime > (self.folder / NAME).stat().st_mtime


def from_file(
    file: Path, folder: Path | None, overrides: Mapping[str, object], address: str | None
) -> LaunchRequest:
    if holds_sweep(file):
        raise InputError(f"{file} is a sweep's folder. Continue it with `shiftsweep resume`, or name a file.")
    writer = YamlWriter()
    document = writer.attach_frames(read_sweep_file(file, writer.overrides(overrides)))
    spec = validate(document)
    file = file.parent.resolve() / file.name
    return LaunchRequest(
        document, spec, file, (folder or file.parent / "runs" / spec.name).resolve(), address
    )


def from_dictionary(
    values: Mapping[str, object], folder: Path | None, overrides: Mapping[str, object], address: str | None
) -> LaunchRequest:
    """Return the request for a dictionary, whose paths are relative to the working directory."""
    writer, base = YamlWriter(), Path.cwd()
    document = writer.attach_frames(apply_overrides(writer.document(values), writer.overrides(overrides)))
    if "name" not in document.values:
        document.values["name"] = _default_name(folder.resolve()) if folder else "sweep"
    spec = validate(document)
    folder = (folder or base / "runs" / spec.name).resolve()
    return LaunchRequest(document, spec, base / NO_FILE, folder, address)


def _default_name(folder: Path) -> str:
    """Name a sweep after its folder. It keeps that name if the folder gets another."""
    return read_manifest(folder).config.name if holds_sweep(folder) else folder.name


def from_folder(folder: Path, trials: int | None, retry_failed: bool, address: str | None) -> LaunchRequest:
    manifest = read_manifest(folder)
    document = stored_document(folder, manifest)
    if trials is not None:
        document.values["search"]["trials"] = trials
        document.places["search", "trials"] = "--trials"
    folder = folder.resolve()
    file = manifest.sweep_file(folder)
    return LaunchRequest(document, validate(document), file, folder, address, True, retry_failed, trials)


def from_packed(packed: Path, folder: Path) -> LaunchRequest:
    """Return the request of the job that `submit` starts."""
    manifest = read_manifest(packed)
    document, file = Document(manifest.file, manifest.config.model_dump()), Path(manifest.file)
    return LaunchRequest(document, validate(document), file, folder.resolve(), "auto", packed=packed)
