"""Getting a trial's job, tokens and model to its worker."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.user_files import own_modules
from shiftsweep.sweeps.store.paths import model_copy
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.trainables.augmentation.stored import store_augmented


class Shipper:
    """A cluster's workers get copies of models and modules, as they may not see the driver's disk."""

    def __init__(
        self, plan: Plan, storage: Storage, roots: Sequence[Path], threads: int, on_cluster: bool
    ) -> None:
        self._plan, self._storage = plan, storage
        self._common: dict[str, Any] = {"threads": threads, "module_paths": list(map(str, roots))}
        if on_cluster:
            modules = {name: file.read_bytes() for name, file in own_modules(plan, roots).items()}
            self._common |= {"modules": ray.put(modules)}
        self._staged = {name: self._stage(model) for name, model in plan.models.items() if on_cluster}
        self._tokens: dict[tuple[str, int], Any] = {}

    def config_for(self, record: TrialRecord) -> dict[str, Any]:
        params = record.params
        job = self._plan.job(record.number, params, self._storage)
        job = replace(job, model=self._staged.get(params["model"], job.model))
        if (key := (params["model"], params["max_length"])) not in self._tokens:
            self._tokens[key] = ray.put(self._plan.splits(params))
        if augmented := self._plan.augmented(params):
            store_augmented(self._storage, record.number, augmented)
        return {
            "job": ray.put(job),
            "splits": self._tokens[key],
            "is_augmented": bool(augmented),
            **self._common,
        }

    def _stage(self, model: ModelFiles) -> Storage:
        folder = self._storage.within(model_copy(model.fingerprint))
        present = folder.names("")
        for file in model.files():
            if file.name not in present:
                folder.put(file.name, file)
        return Storage(folder.location(""))
