"""A trial as a Ray Tune trainable. An actor runs one trial after another."""

import gc
import os
import sys
from collections.abc import Iterator
from typing import Any

import ray
import ray.tune

from shiftsweep.infra.ray_cluster import REAL_HOME
from shiftsweep.trainables.augmentation.stored import stored_augmented
from shiftsweep.trainables.examples import with_training
from shiftsweep.trainables.job import Report


class TuneTrial(ray.tune.Trainable):
    """Its config holds references to the `job` and the `splits`, and the `module_path` of plug-ins.

    It trains only inside `step`, so a worker whose driver has died stops within one report.
    """

    def setup(self, config: dict[str, Any]) -> None:
        if REAL_HOME in os.environ:
            os.environ["HOME"] = os.environ[REAL_HOME]
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Nothing runs before the first `step`, where Tune can pin an error on the trial.
        self._reports = _reports(new_config)
        return True

    def step(self) -> dict[str, Any]:
        return {"report": next(self._reports)}


def _reports(config: dict[str, Any]) -> Iterator[Report]:
    import torch
    import transformers

    from shiftsweep.trainables.runner import best_device
    from shiftsweep.trainables.trial import run_trial

    gc.collect()  # frees the model of a trial that was pruned
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(config["threads"])
    if config["module_path"] not in sys.path:
        sys.path.append(config["module_path"])
    job, splits = ray.get([config["job"], config["splits"]])
    if config["is_augmented"]:
        splits = with_training(splits, stored_augmented(job.storage, job.number))
    yield from run_trial(job, splits, best_device() if ray.get_gpu_ids() else torch.device("cpu"))
