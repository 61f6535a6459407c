"""A stored sweep. Commands read a sweep's folder through this class."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from shiftsweep.analysis.predictions import stored_table
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.resolved import ResolvedConfig
from shiftsweep.sweeps.store.confirmations import CONFIRM
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import Manifest, read_manifest
from shiftsweep.sweeps.store.paths import MODULES, Paths
from shiftsweep.sweeps.store.records import TrialRecord, rank_trials
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.registry import find_task, task_digest
from shiftsweep.trainables.config import predictions_file


@dataclass
class Sweep:
    """Reading a sweep takes no lock, and imports neither Ray, torch nor MLflow."""

    manifest: Manifest
    paths: Paths

    @staticmethod
    def open(folder: Path) -> "Sweep":
        manifest = read_manifest(folder)
        return Sweep(manifest, Paths.of(folder, manifest))

    @property
    def config(self) -> ResolvedConfig:
        return self.manifest.config

    @property
    def folder(self) -> Path:
        return self.paths.folder

    @property
    def storage(self) -> Storage:
        return self.paths.storage

    @property
    def plugin_folder(self) -> Path:
        """Where the user's modules are. A folder that has copies of them uses those."""
        copies = self.folder / MODULES
        return copies if copies.is_dir() else self.manifest.sweep_file(self.folder).parent

    @cached_property
    def task_spec(self) -> TaskSpec:
        task_spec = find_task(self.config.task, self.plugin_folder)
        if task_digest(self.config.task, task_spec) != self.manifest.task_digest:
            raise InputError(
                f"The task {self.config.task} has changed since this sweep was trained. Put back the source "
                f"that is in {self.folder / MODULES}."
            )
        return task_spec

    @property
    def predicts_classes(self) -> bool:
        # Without classes, a plug-in task need not be imported to know that.
        return bool(self.config.labels) and self.task_spec.predicts_classes

    @cached_property
    def ledger(self) -> Ledger:
        """The trials of the search, as they were when this attribute was first used."""
        return Ledger.open(self.paths.ledger, self.manifest.id, writing=False)

    @cached_property
    def confirmation_ledger(self) -> Ledger | None:
        """The runs of all confirmations, if `confirm` has been run."""
        return self.ledger.sibling(CONFIRM)

    @cached_property
    def completed(self) -> list[TrialRecord]:
        """The completed trials, with the best first."""
        return rank_trials(self.ledger.records.values(), self.ledger.directions)

    def require_completed(self) -> list[TrialRecord]:
        if not self.completed:
            raise InputError(f"{self.folder} has no completed trial yet. Wait for one, or resume the sweep.")
        return self.completed

    def predictions(self, number: int, split: str, domain: str) -> pa.Table:
        with self.storage.fetch(predictions_file(number, split, domain)) as path:
            return stored_table(path)
