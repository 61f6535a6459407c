"""One trial: the training loop, tasks, methods and checkpoints. Exports what a plug-in method needs."""

from importlib import import_module
from typing import TYPE_CHECKING

from shiftsweep.trainables.settings import Settings, setting

if TYPE_CHECKING:
    from shiftsweep.trainables.methods.base import Context, Method, Step

__all__ = ["Context", "Method", "Settings", "Step", "setting"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that reading a sweep's settings does not import torch.
    if name in __all__:
        return getattr(import_module("shiftsweep.trainables.methods.base"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
