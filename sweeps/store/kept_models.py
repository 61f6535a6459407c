"""Loading the weights that a sweep's trials have kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from safetensors.torch import load_file
from transformers import PreTrainedModel

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.models import find_model, set_trust
from shiftsweep.sweeps.config.space import nest
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.store.paths import model_copy
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.snapshot import load_snapshot
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tasks.registry import find_metrics
from shiftsweep.trainables.parameters import add_adapters, load_trainable_state
from shiftsweep.trainables.settings import ADAPTER, LORA, LoraSettings
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tasks.pretrained import config_of


class KeptModels:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._trusts_code = sweep.config.trust_remote_code

    @cached_property
    def corpus(self) -> Corpus:
        return load_snapshot(self._sweep.folder, self._sweep.manifest)

    @cached_property
    def task(self) -> Task:
        metrics = find_metrics(self._sweep.config.metrics, self._sweep.plugin_folder)
        return self._sweep.task_spec.create_task(self.corpus).with_metrics(metrics)

    def load(self, record: TrialRecord, kept: Path) -> PreTrainedModel:
        """Load the trial's `model` folder `kept`. An adapter is merged into the model it started from."""
        set_trust(kept, self._trusts_code)
        if not (kept / ADAPTER).exists():
            return self.task.load_model(kept)
        with self.original(record.params["model"]) as folder:
            model = self.task.load_model(folder)
        merge = add_adapters(model, LoraSettings(**nest(record.params)[LORA]))
        load_trainable_state(model, load_file(kept / ADAPTER))
        merge()
        self.copy_config(kept, model)
        return model

    def copy_config(self, kept: Path, model: PreTrainedModel) -> None:
        """Give the model what a trial has set in its configuration, which an adapter does not hold."""
        for key in self._sweep.task_spec.config_keys:
            setattr(model.config, key, getattr(config_of(kept), key))

    @contextmanager
    def original(self, name: str) -> Iterator[Path]:
        """Yield the folder of the model that adapters were trained on."""
        stored, storage = self._sweep.manifest.models[name], self._sweep.storage
        if storage.has(f"{model_copy(stored.fingerprint)}/config.json"):
            with storage.fetch(model_copy(stored.fingerprint)) as copy:
                set_trust(copy, self._trusts_code)
                yield copy
            return
        base = self._sweep.manifest.sweep_file(self._sweep.folder).parent
        try:
            model = find_model(name, base, stored.revision, self._trusts_code)
        except InputError as error:
            raise InputError(f"An adapter needs the model that it was trained on. {error}") from error
        if model.fingerprint != stored.fingerprint:
            raise InputError(f"{name} has other files than when its adapter was trained. Restore them.")
        yield model.folder
