"""A trial as a Ray Tune trainable. An actor runs one trial after another."""

import gc
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import ray
import ray.tune

from shiftsweep.infra import fingerprints
from shiftsweep.infra.cache import cache_folder
from shiftsweep.infra.errors import Outage, first_line
from shiftsweep.infra.files import replacing
from shiftsweep.trainables.augmentation.stored import stored_augmented
from shiftsweep.trainables.config import TrialResult
from shiftsweep.trainables.examples import with_training
from shiftsweep.trainables.libraries import import_libraries

if TYPE_CHECKING:
    from shiftsweep.trainables.worker import Worker

_NO_CUDA = "A trial ran on the CPU, as torch cannot use its node's GPU. Check the driver and torch's build."


class TuneTrial(ray.tune.Trainable):
    """Its config holds references to the `job` and the `splits`, and the `module_paths` of plug-ins.

    On a cluster it has a reference to their sources, `modules`.

    It trains only inside `step`, so a worker whose driver has died stops within one report.
    """

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Nothing runs before the first `step`, where Tune can pin an error on the trial.
        self._reports = _reports(new_config)
        return True

    def step(self) -> dict[str, Any]:
        return {"report": next(self._reports)}


@cache
def _worker() -> "Worker":
    import_libraries()
    import torch
    import transformers

    from shiftsweep.trainables.running.runner import best_device
    from shiftsweep.trainables.worker import Worker

    transformers.logging.disable_progress_bar()
    return Worker(best_device() if ray.get_gpu_ids() else torch.device("cpu"))


def _reports(config: dict[str, Any]) -> Iterator[TrialResult]:
    worker = _worker()
    import torch

    from shiftsweep.trainables.running.memory import keep_freed_memory
    from shiftsweep.trainables.trial import run_trial

    gc.collect()  # frees the optimiser of a trial that was pruned
    torch.set_num_threads(config["threads"])
    copies = [_unpacked(config["modules"])] if "modules" in config else []
    sys.path += [path for path in (*config["module_paths"], *copies) if path not in sys.path]
    job, splits = ray.get([config["job"], config["splits"]])
    if job.settings.fast:
        keep_freed_memory()
    if config["is_augmented"]:
        splits = with_training(splits, stored_augmented(job.storage, job.number))
    node = {"node": ray.util.get_node_ip_address()} if "modules" in config else {}
    notices = [_NO_CUDA] if ray.get_gpu_ids() and worker.device.type == "cpu" else []
    for report in run_trial(job, splits, worker):
        yield replace(report, hardware={**report.hardware, **node}, notices=[*report.notices, *notices])


@cache
def _unpacked(modules: Any) -> str:
    sources: dict[str, bytes] = ray.get(modules)
    folder = (
        cache_folder() / "modules" / fingerprints.of_value({name: own.hex() for name, own in sources.items()})
    )
    try:
        for name, source in sources.items():
            with replacing(folder / name) as copy:
                copy.write_bytes(source)
    except OSError as error:
        raise Outage(f"A worker could not write your modules to its cache ({first_line(error)}).") from error
    return str(folder)
