"""One trial: the training loop, tasks, methods and checkpoints. This module exports what plug-ins need."""

from importlib import import_module
from typing import TYPE_CHECKING

from shiftsweep.trainables.settings import Settings, setting

if TYPE_CHECKING:
    from shiftsweep.trainables.examples import Examples
    from shiftsweep.trainables.methods.base import Context, Method, Step
    from shiftsweep.trainables.stages import Stage, StageData

__all__ = ["Context", "Examples", "Method", "Settings", "Stage", "StageData", "Step", "setting"]

# These are imported on first use, so that reading a sweep's settings does not import torch.
_MODULES = {
    "Context": "methods.base",
    "Examples": "examples",
    "Method": "methods.base",
    "Stage": "stages",
    "StageData": "stages",
    "Step": "methods.base",
}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
