"""The manifest, `sweep.json`, which records a sweep's config and the fingerprints of its data and models."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import write_json
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.resolved import ResolvedConfig

FORMAT = 1
NAME = "sweep.json"
NO_FILE = "<dictionary>"  # A sweep from Python has this name for its file, in the working directory.


class StoredModel(BaseModel):
    revision: str | None
    fingerprint: str


class StoredMetric(BaseModel, from_attributes=True):
    direction: str
    points: float | None


class StoredPart(BaseModel):
    split: str
    domain: str
    rows: int
    fingerprint: str
    origin: str
    is_added: bool = False

    @property
    def name(self) -> str:
        return f"{self.split}/{self.domain}"


class StoredCorpus(BaseModel):
    parts: list[StoredPart]
    merges: dict[str, dict[str, list[str]]]
    notices: list[str]
    digests: dict[str, str] = {}  # Each covers a split's files and the keys by which they are read.


class AddedTest(BaseModel):
    """What is known of a test split that `evaluate` has added."""

    notices: list[str]
    estimate: dict[str, Any] | None  # This is the best trial's estimate until then, with its error.


class Manifest(BaseModel, validate_by_name=True, serialize_by_alias=True):
    format: int = FORMAT
    id: str
    created: int  # This is in milliseconds since 1970.
    file: str
    file_from_folder: str  # This finds the sweep file after the two were moved together.
    home: str | None = None  # This names a portable sweep's folder in its storage. Others use their id.
    config: ResolvedConfig = Field(alias="sweep")  # It holds no password.
    searched: list[str]
    metrics: dict[str, StoredMetric] = {}  # With these, commands need not import a plug-in metric.
    task_digest: str | None = None  # This fingerprints the source of a plug-in task.
    warm_points: list[dict[str, Any]] = []  # The warm start's sweep may have been deleted since.
    models: dict[str, StoredModel]
    data: StoredCorpus
    added_tests: dict[str, AddedTest] = {}  # The keys are domains.
    notices: list[str]
    versions: dict[str, str]  # The latest launch ran on these.

    def metric(self, name: str) -> StoredMetric:
        """Describe a metric. A folder of version 0.1 lists none, as they were all built in."""
        return self.metrics.get(name) or StoredMetric.model_validate(METRICS[name])

    def sweep_file(self, folder: Path) -> Path:
        """Return where the sweep file is, or where it was."""
        moved_along = (folder / self.file_from_folder).resolve()
        if moved_along.name == NO_FILE:
            return Path(self.file) if Path(self.file).parent.is_dir() else moved_along
        return moved_along if moved_along.is_file() else Path(self.file)

    def write(self, folder: Path) -> None:
        write_json(folder / NAME, self.model_dump())


def stored_document(folder: Path, manifest: Manifest) -> Document:
    return Document(str(folder / NAME), manifest.config.model_dump())


def holds_sweep(folder: Path) -> bool:
    return (folder / NAME).is_file()


def read_manifest(folder: Path) -> Manifest:
    if not holds_sweep(folder):
        inside = sorted(
            path.parent for pattern in ("*", "runs/*") for path in folder.glob(f"{pattern}/{NAME}")
        )
        fix = f"Did you mean {inside[0]}?" if inside else "Name the folder that `shiftsweep run FILE` made."
        raise InputError(f"{folder} holds no sweep: it has no {NAME}. {fix}")
    return parse_manifest((folder / NAME).read_bytes(), str(folder))


def parse_manifest(text: bytes, place: str) -> Manifest:
    try:
        content = json.loads(text)
        if content["format"] > FORMAT:
            raise InputError(
                f"{place} has format {content['format']}, which needs a newer shiftsweep. Upgrade it."
            )
        return Manifest.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{place}/{NAME} is damaged ({first_line(error)}). Restore it from a copy."
        ) from None
