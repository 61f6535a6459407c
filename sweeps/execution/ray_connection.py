"""A launch's connection to Ray. It imports no heavy library, so that it can start before they load."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from shiftsweep.infra import ray_cluster
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.infra.private_ray import PrivateRay
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.manifest import holds_sweep

_EARLY_WORKERS = 2  # Only the plan says whether more would have a trial to run.
_PRELOAD = "shiftsweep.trainables.preload"
_GPU_TOOLS = ("nvidia-smi", "rocm-smi")


class RayConnection:
    def __init__(self, request: LaunchRequest, interrupts: Interrupts) -> None:
        self._request, self._interrupts = request, interrupts
        self.is_private = request.address is None and not ray_cluster.is_connected()
        self._resources = ExitStack()
        self._scratch: Path | None = None
        self._gpus = 0

    @property
    def scratch(self) -> Path:
        assert self._scratch, "Ray has not started."
        return self._scratch

    def start_early(self) -> None:
        """For a new sweep on this machine's CPUs, let workers load their libraries while the driver does."""
        resources, trials = self._request.spec.resources, self._request.spec.search.trials
        may_use_gpu = resources.gpus != 0 and any(map(shutil.which, _GPU_TOOLS))
        if self.is_private and not may_use_gpu and not holds_sweep(self._request.folder):
            self.start(workers=min(count for count in (_EARLY_WORKERS, resources.parallel, trials) if count))

    def start(self, workers: int = 1, gpus: int = 0) -> None:
        """Connect, unless that is done. A private Ray gets these GPUs, and starts these workers at once."""
        if gpus != self._gpus:  # An early start had to guess that there are none.
            self.close()
        if self._scratch:
            return
        # With a GPU, a library could start CUDA before the worker is told which one is its own.
        private = PrivateRay(gpus, workers, preload=None if gpus else _PRELOAD)
        with self._interrupts.deferred():  # If `ray.init` is cut short, it leaves its processes behind.
            scratch = self._resources.enter_context(ray_cluster.scratch_folder(self._request.folder))
            self._resources.enter_context(ray_cluster.connected(self._request.address, scratch, private))
            self._scratch, self._gpus = scratch, gpus
            self._interrupts.install()

    def close(self) -> None:
        self._scratch = None
        self._resources.close()
