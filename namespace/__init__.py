"""Find the training recipe that holds up on other text domains.

Example:
    >>> import shiftsweep
    >>> results = shiftsweep.run("sweep.yaml")
    >>> verdicts = shiftsweep.confirm(results.folder)
    >>> shiftsweep.export(results.folder, "model")
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from shiftsweep.sweeps import *  # noqa: F403
else:
    # The names are looked up on first use, so that importing one trial's code does not import the rest.
    def __getattr__(name: str) -> object:
        sweeps = import_module("shiftsweep.sweeps")
        if name != "__all__" and name not in sweeps.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(sweeps, name)

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
