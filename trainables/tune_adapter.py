"""A trial as a Ray Tune trainable. An actor runs one trial after another."""

import gc
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import ray
import ray.tune

from shiftsweep.infra import fingerprints
from shiftsweep.infra.cache import cache_folder
from shiftsweep.infra.errors import Outage, first_line
from shiftsweep.infra.files import atomic_write
from shiftsweep.trainables.config import TrialConfig, TrialResult
from shiftsweep.trainables.examples import with_training
from shiftsweep.trainables.libraries import import_libraries

if TYPE_CHECKING:
    from shiftsweep.trainables.worker import Worker

_POLL_SECONDS = 0.1
_NO_CUDA = "A trial ran on the CPU, as torch cannot use its node's GPU. Check the driver and torch's build."


class TuneTrial(ray.tune.Trainable):
    """Runs a trial once the driver has sent its inputs with `receive`.

    Tune's config gives the `threads` and the `module_paths` of plug-ins, and on a cluster a reference to
    their sources, `modules`. Training happens only inside `step`, so a worker whose driver has died stops
    within one result.
    """

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._tune_config = new_config
        self._inputs: list[Any] = []
        self._results: Iterator[TrialResult] | None = None
        return True

    def receive(self, inputs: list[Any]) -> None:
        """Take references to the trial's config, its splits and its augmented training examples."""
        self._inputs = inputs  # They are used in `step`, where Tune can attribute an error to the trial.

    def step(self) -> dict[str, Any]:
        _worker()  # The libraries can load while the driver prepares the data.
        if not self._inputs:
            time.sleep(_POLL_SECONDS)
            return {"report": None}
        if self._results is None:
            paths = list(self._tune_config["module_paths"])
            if "modules" in self._tune_config:
                paths.append(_unpack_modules(self._tune_config["modules"]))
            sys.path += [path for path in paths if path not in sys.path]
            # Unpickling the config imports libraries, some of which keep their callers' frames alive.
            # It happens here so that those frames hold none of the trial's data.
            self._results = _run(ray.get(self._inputs[0]), self._inputs[1:], self._tune_config)
        return {"report": next(self._results)}


@cache
def _worker() -> "Worker":
    import_libraries()
    import torch
    import transformers

    from shiftsweep.trainables.running.runner import best_device
    from shiftsweep.trainables.worker import Worker

    transformers.logging.disable_progress_bar()
    return Worker(best_device() if ray.get_gpu_ids() else torch.device("cpu"))


def _run(config: TrialConfig, data: list[Any], tune_config: dict[str, Any]) -> Iterator[TrialResult]:
    import torch

    from shiftsweep.trainables.running.memory import keep_freed_memory
    from shiftsweep.trainables.trial import run_trial

    gc.collect()  # This frees the optimiser of a trial that was pruned.
    torch.set_num_threads(tune_config["threads"])
    worker = _worker()
    splits, augmented = ray.get(data)
    node = {"node": ray.util.get_node_ip_address()} if "modules" in tune_config else {}
    if config.settings.fast:
        keep_freed_memory()
    notices = [_NO_CUDA] if ray.get_gpu_ids() and worker.device.type == "cpu" else []
    for result in run_trial(config, with_training(splits, augmented), worker):
        yield replace(result, hardware={**result.hardware, **node}, notices=[*result.notices, *notices])


@cache
def _unpack_modules(modules: Any) -> str:
    sources: dict[str, bytes] = ray.get(modules)
    fingerprint = fingerprints.of_value({name: source.hex() for name, source in sources.items()})
    folder = cache_folder() / "modules" / fingerprint
    try:
        for name, source in sources.items():
            with atomic_write(folder / name) as copy:
                copy.write_bytes(source)
    except OSError as error:
        raise Outage(f"A worker could not write your modules to its cache ({first_line(error)}).") from error
    return str(folder)
