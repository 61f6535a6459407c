"""Contract suites for plug-ins, with the tiny models and data that they run on. They need pytest."""

from importlib import import_module
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from shiftsweep.trainables.testing.methods import MethodContract

__all__ = ["MethodContract"]

# These are imported on first use, so that the generated data does not import torch.
_MODULES = {"MethodContract": f"{__name__}.methods"}
pytest.register_assert_rewrite(*_MODULES.values())


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
