"""A trial's checkpoints. Each is one safetensors file with JSON in its header; nothing is unpickled."""

import json
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Self, TypedDict

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from shiftsweep.infra.errors import Unreachable
from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import Point, trial_folder
from shiftsweep.trainables.retreat import Retreat

log = logging.getLogger(__name__)

_KEPT = 2  # The older checkpoint is used if the newer one turns out to be damaged.
_MIN_SECONDS = 30.0
_TRAINING_PER_WRITING = 20  # By default, writing takes at most a twentieth of the time.


class BestStep(TypedDict):
    """The step whose weights early stopping has kept so far."""

    step: int
    score: float
    objectives: list[float]


@dataclass
class Position:
    """How far a trial has come. The fields' names are keys of a checkpoint's JSON."""

    fit: int = 0
    stage: int = 0
    step: int = 0  # At step 0, a checkpoint holds only what the previous stage handed over.
    earlier_steps: int = 0  # This counts the steps of all earlier fits and stages.
    fit_scores: list[list[float]] = field(default_factory=list)  # These are the earlier fits' objectives.
    history: list[Point] = field(default_factory=list)
    retreat: Retreat = field(default_factory=Retreat)
    best: BestStep | None = None
    validations_since_best: int = 0
    notices: list[str] = field(default_factory=list)  # These are the earlier fits' and stages'.

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        # A checkpoint of version 0.1 has only the number of micro-batches, as `parts`.
        retreat = fields.pop("retreat", {"micro_batches": fields.pop("parts", 1)})
        return cls(retreat=Retreat(**retreat), **fields)


class Checkpoints:
    """Writes checkpoints on a thread, while training goes on."""

    def __init__(self, storage: Storage, number: int, seconds: float | None) -> None:
        self._storage, self._seconds = storage, seconds
        self._folder = trial_folder(number, "checkpoints")
        self._executor = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._missed_last_write = False
        self._plan_next(cost=0.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._executor.shutdown()

    def is_due(self) -> bool:
        if self._writing and self._writing.done():
            self.wait()
        return self._seconds == 0 or (not self._writing and time.monotonic() >= self._next_time)

    def write(self, position: Position, state: Callable[[], dict[str, torch.Tensor]]) -> None:
        """Start writing a checkpoint. `state` must return copies, since training will change the tensors."""
        self.wait()
        start = time.monotonic()
        stage = f".{position.stage:02}" if position.stage else ""  # Names sort in the order of training.
        name = f"fit-{position.fit:04}{stage}-step-{position.step:09}.safetensors"
        self._writing = self._executor.submit(self._store, name, position.to_json(), state(), start)

    def wait(self) -> None:
        """Wait for the last write and raise its error. Unreachable storage is tolerated once in a row."""
        writing, self._writing = self._writing, None
        try:
            if writing:
                writing.result()
                self._missed_last_write = False
        except Unreachable as error:
            if self._missed_last_write:
                raise
            log.warning("A checkpoint was not written: %s", error)
            self._missed_last_write = True
            self._plan_next(cost=0.0)

    def _store(self, name: str, position: str, tensors: dict[str, torch.Tensor], start: float) -> None:
        with self._storage.commit(f"{self._folder}/{name}") as path:
            save_file(tensors, path, metadata={"position": position})
        # A name after this one is a damaged file that `latest` skipped.
        names = self._storage.names(self._folder)
        for stale in set(names) - set(names[: names.index(name) + 1][-_KEPT:]):
            self._storage.remove(f"{self._folder}/{stale}")
        self._plan_next(cost=time.monotonic() - start)

    def latest(self) -> tuple[Position, dict[str, torch.Tensor]]:
        """Return the newest checkpoint that can be read, or the start of the trial."""
        for name in reversed(self._storage.names(self._folder)):
            try:
                with self._storage.fetch(f"{self._folder}/{name}") as path, safe_open(path, "pt") as file:
                    tensors = {key: file.get_tensor(key) for key in file.offset_keys()}
                    return Position.from_json(file.metadata()["position"]), tensors
            except SafetensorError as error:
                log.warning("Passing over the damaged checkpoint %s/%s: %s", self._folder, name, error)
        return Position(), {}

    def _plan_next(self, cost: float) -> None:
        automatic = max(_MIN_SECONDS, _TRAINING_PER_WRITING * cost)
        self._next_time = time.monotonic() + (automatic if self._seconds is None else self._seconds)
