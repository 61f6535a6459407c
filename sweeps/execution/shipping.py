"""Preparation of each trial's inputs for its Ray worker, on a thread beside Tune's scheduling loop."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.recording import user_modules
from shiftsweep.sweeps.store.paths import model_copy
from shiftsweep.sweeps.store.records import TrialRecord


class Shipper:
    """Puts inputs into Ray's object store. A cluster also gets copies of the models and of user modules."""

    def __init__(self, plan: Plan, storage: Storage, roots: Sequence[Path], on_cluster: bool) -> None:
        self._plan, self._storage = plan, storage
        self.tune_config: dict[str, Any] = {"module_paths": [str(root) for root in roots]}
        self._staged_models: dict[str, Storage] = {}
        if on_cluster:
            modules = {name: file.read_bytes() for name, file in user_modules(plan, roots).items()}
            self.tune_config["modules"] = ray.put(modules)
            self._staged_models = {name: self._stage(model) for name, model in plan.models.items()}
        self._thread = ThreadPoolExecutor(1, "prepare")
        self._tokens: dict[object, Any] = {}  # Only that thread uses this.

    def prepare(self, record: TrialRecord, running: Collection[TrialRecord]) -> Future[list[Any]]:
        """Start preparing what `TuneTrial.receive` takes, and evict tokens that no running trial uses."""
        return self._thread.submit(self._inputs, record, {_tokens_key(trial) for trial in running})

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _inputs(self, record: TrialRecord, keys_in_use: Collection[object]) -> list[Any]:
        params, key = record.params, _tokens_key(record)
        self._tokens = {kept: tokens for kept, tokens in self._tokens.items() if kept in keys_in_use}
        if key not in self._tokens:
            self._tokens[key] = ray.put(self._plan.splits(params))
        config = self._plan.trial_config(record.number, params, self._storage)
        if staged := self._staged_models:
            others = {name: staged[name] for name in config.other_models}
            config = replace(config, model=staged[params["model"]], other_models=others)
        return [ray.put(config), self._tokens[key], ray.put(self._plan.augmented(params))]

    def _stage(self, model: ModelFiles) -> Storage:
        folder = self._storage.within(model_copy(model.fingerprint))
        present = folder.names("")
        for file in model.files():
            if file.name not in present:
                folder.put(file.name, file)
        return Storage(folder.location(""))


def _tokens_key(record: TrialRecord) -> object:
    return record.params["model"], record.params["max_length"]
