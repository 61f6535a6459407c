"""Getting a trial's job, tokens and model to its worker."""

import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.plan import Plan
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.trainables.tune_adapter import Parcel


class Shipper:
    """With `stage_models`, workers take models from storage, as they may not see the driver's disk."""

    def __init__(self, plan: Plan, storage: Storage, base: Path, threads: int, stage_models: bool) -> None:
        self._plan, self._storage = plan, storage
        self._common = {"threads": threads, "module_path": str(base)}
        self._staged = {name: self._stage(model) for name, model in plan.models.items() if stage_models}
        self._tokens: dict[tuple[str, int], Any] = {}
        self._parcels: dict[int, Parcel] = {}

    def config_for(self, record: TrialRecord) -> dict[str, Any]:
        params = record.params
        job = self._plan.job(record.number, params, self._storage)
        job = replace(job, model=self._staged.get(params["model"], job.model))
        if (key := (params["model"], params["max_length"])) not in self._tokens:
            self._tokens[key] = ray.put(self._plan.splits(params))
        self._parcels[record.number] = Parcel(
            [ray.put(job), self._tokens[key], ray.put(self._plan.augmented(params))]
        )
        return {"parcel": self._parcels[record.number], **self._common}

    def release_all_but(self, running: Collection[int]) -> None:
        for number in self._parcels.keys() - running:
            self._parcels.pop(number).references.clear()

    def _stage(self, model: ModelFiles) -> Storage:
        folder = f"models/{model.fingerprint}"
        present = self._storage.names(folder)
        for file in model.files():
            if file.name not in present:
                with self._storage.committing(f"{folder}/{file.name}") as copy:
                    shutil.copyfile(file, copy)
        return Storage(self._storage.location(folder))
