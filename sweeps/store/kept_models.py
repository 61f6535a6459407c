"""The weights that a sweep's trials have kept, as whole models."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from safetensors.torch import load_file
from transformers import PreTrainedModel

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.models import find_model, set_trust
from shiftsweep.sweeps.config.space import nested
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.planning.user_files import model_copy
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.snapshot import load_snapshot
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tasks.registry import READERS
from shiftsweep.trainables.parameters import add_adapters, load_trainable_state
from shiftsweep.trainables.settings import ADAPTER, LORA, LoraSettings
from shiftsweep.trainables.tasks.base import Task


class KeptModels:
    def __init__(self, sweep: Sweep) -> None:
        self._manifest, self._paths = sweep.manifest, sweep.paths
        self._trusts_code = sweep.config.trust_remote_code

    @cached_property
    def corpus(self) -> Corpus:
        return load_snapshot(self._paths.folder, self._manifest)

    @cached_property
    def task(self) -> Task:
        return READERS[self._manifest.config.task]().task(self.corpus)

    def load(self, record: TrialRecord, kept: Path) -> PreTrainedModel:
        """`kept` is the trial's `model` folder. An adapter is merged into the model that it started from."""
        set_trust(kept, self._trusts_code)
        if not (kept / ADAPTER).exists():
            return self.task.load_model(kept)
        with self._original(record.params["model"]) as folder:
            model = self.task.load_model(folder)
        merge = add_adapters(model, LoraSettings(**nested(record.params)[LORA]))
        load_trainable_state(model, load_file(kept / ADAPTER))
        merge()
        return model

    @contextmanager
    def _original(self, name: str) -> Iterator[Path]:
        stored, storage = self._manifest.models[name], self._paths.storage
        if storage.has(f"{model_copy(stored.fingerprint)}/config.json"):
            with storage.fetched(model_copy(stored.fingerprint)) as copy:
                set_trust(copy, self._trusts_code)
                yield copy
            return
        base = self._manifest.sweep_file(self._paths.folder).parent
        try:
            found = find_model(name, base, stored.revision, self._trusts_code)
        except InputError as error:
            raise InputError(f"An adapter needs the model that it was trained on. {error}") from error
        if found.fingerprint != stored.fingerprint:
            raise InputError(f"{name} has other files than when its adapter was trained. Restore them.")
        yield found.folder
