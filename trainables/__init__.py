"""One trial: the training loop, tasks, methods and checkpoints. This module exports what plug-ins need."""

from importlib import import_module
from typing import TYPE_CHECKING

from shiftsweep.trainables.settings import Settings, setting

if TYPE_CHECKING:
    from shiftsweep.trainables.examples import Examples
    from shiftsweep.trainables.methods.base import Context, Method, Step
    from shiftsweep.trainables.stages import Stage, StageData
    from shiftsweep.trainables.tasks.base import Evaluation, Losses, Task
    from shiftsweep.trainables.tasks.pretrained import load_pretrained

__all__ = ["Context", "Examples", "Method", "Settings", "Stage", "StageData", "Step", "setting"]
__all__ += ["Evaluation", "Losses", "Task", "load_pretrained"]


def __getattr__(name: str) -> object:
    # Names are imported on first use, so that reading a sweep's settings does not import torch.
    if name in __all__:
        for module in ("examples", "tasks.pretrained", "tasks.base", "stages", "methods.base"):
            if value := getattr(import_module(f"{__name__}.{module}"), name, None):
                return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
