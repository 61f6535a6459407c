"""Changes to environment variables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# Ray's processes run with a private HOME. Workers restore the user's from this variable.
REAL_HOME = "SHIFTSWEEP_REAL_HOME"


def limit_spinning() -> None:
    """Make OpenMP's idle threads sleep soon. This only works before torch is imported.

    By default they spin for milliseconds. On a busy machine that takes the core from the thread that they
    wait for, and a step takes over ten times as long. Sleeping at once would slow an idle machine instead.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
        os.environ.setdefault("KMP_BLOCKTIME", "0")  # This is for the OpenMP of LLVM and of Intel.


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
