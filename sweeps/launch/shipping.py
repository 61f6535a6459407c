"""Getting a trial's job, tokens and model to its worker."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.plan import Plan
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.trainables.augmentation.stored import store_augmented


class Shipper:
    """With `stage_models`, workers take models from storage, as they may not see the driver's disk."""

    def __init__(self, plan: Plan, storage: Storage, base: Path, threads: int, stage_models: bool) -> None:
        self._plan, self._storage = plan, storage
        self._common = {"threads": threads, "module_path": str(base)}
        self._staged = {name: self._stage(model) for name, model in plan.models.items() if stage_models}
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
        folder = self._storage.within(f"models/{model.fingerprint}")
        present = folder.names("")
        for file in model.files():
            if file.name not in present:
                with folder.committing(file.name) as copy:
                    shutil.copyfile(file, copy)
        return Storage(folder.location(""))
