"""Importing a worker's libraries, which takes seconds."""

import gc
import os
from functools import cache
from importlib import import_module

from shiftsweep.infra.environment import REAL_HOME, limit_spinning


@cache
def import_libraries() -> None:
    if REAL_HOME in os.environ:  # This must be restored before a library looks for its cache.
        os.environ["HOME"] = os.environ[REAL_HOME]
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages give torch fewer page faults.
    limit_spinning()
    # In bf16 a CPU compiles kernels for each shape of a batch, and its usual 1,024 would take 250 MB.
    for cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache_size, "96")
    # Modules live as long as the process, so the collector need never look at them.
    gc.disable()
    for name in ("tune_adapter", "trial"):
        import_module(f"{__package__}.{name}")
    gc.freeze()
    gc.enable()
