"""A trial's checkpoints. Each is one safetensors file with JSON in its header; nothing is unpickled."""

import json
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from shiftsweep.infra.errors import Unreachable
from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import Point, trial_folder

log = logging.getLogger(__name__)

_KEPT = 2  # the older one stands in if the newer turns out to be damaged
_LEAST_SECONDS = 30.0
_TRAINING_PER_WRITING = 20


@dataclass
class Position:
    """How far a trial has come."""

    fit: int = 0
    step: int = 0  # within that fit
    earlier_steps: int = 0  # of the fits before it
    fit_scores: list[list[float]] = field(default_factory=list)  # of the earlier fits that score it
    history: list[Point] = field(default_factory=list)
    parts: int = 1  # in which a batch is taken, so as to fit in memory


class Checkpoints:
    """They are written on a thread, while training goes on."""

    def __init__(self, storage: Storage, number: int, seconds: float | None) -> None:
        self._storage = storage
        self._folder = trial_folder(number, "checkpoints")
        self._seconds = seconds
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._has_missed = False
        self._plan_next(cost=0.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._thread.shutdown()

    def due(self) -> bool:
        if self._writing and self._writing.done():
            self.wait()
        return self._seconds == 0 or (not self._writing and time.monotonic() >= self._next)

    def write(self, position: Position, state: Callable[[], dict[str, torch.Tensor]]) -> None:
        """`state` gives copies."""
        self.wait()
        began = time.monotonic()
        name = f"fit-{position.fit:04}-step-{position.step:09}.safetensors"
        self._writing = self._thread.submit(self._store, name, json.dumps(asdict(position)), state(), began)

    def wait(self) -> None:
        """Raises what the last write raised, but training outlasts one that found the storage away."""
        writing, self._writing = self._writing, None
        try:
            if writing:
                writing.result()
                self._has_missed = False
        except Unreachable as error:
            if self._has_missed:
                raise
            log.warning("A checkpoint was not written: %s", error)
            self._has_missed = True
            self._plan_next(cost=0.0)

    def _store(self, name: str, position: str, tensors: dict[str, torch.Tensor], began: float) -> None:
        with self._storage.committing(f"{self._folder}/{name}") as path:
            save_file(tensors, path, metadata={"position": position})
        # A name after this one is a damaged file that `latest` passed over.
        names = self._storage.names(self._folder)
        for stale in set(names) - set(names[: names.index(name) + 1][-_KEPT:]):
            self._storage.remove(f"{self._folder}/{stale}")
        self._plan_next(cost=time.monotonic() - began)

    def latest(self) -> tuple[Position, dict[str, torch.Tensor]]:
        """The newest checkpoint that opens, or the start."""
        for name in reversed(self._storage.names(self._folder)):
            try:
                with self._storage.fetched(f"{self._folder}/{name}") as path, safe_open(path, "pt") as file:
                    tensors = {key: file.get_tensor(key) for key in file.offset_keys()}
                    return Position(**json.loads(file.metadata()["position"])), tensors
            except SafetensorError as error:
                log.warning("Passing over the damaged checkpoint %s/%s: %s", self._folder, name, error)
        return Position(), {}

    def _plan_next(self, cost: float) -> None:
        automatic = max(_LEAST_SECONDS, _TRAINING_PER_WRITING * cost)
        self._next = time.monotonic() + (automatic if self._seconds is None else self._seconds)
