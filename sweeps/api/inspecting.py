"""The functions that look at a sweep's trials, and change nothing."""

from typing import TYPE_CHECKING

from shiftsweep.sweeps.api.arguments import AnyPath, folder_of

if TYPE_CHECKING:
    from shiftsweep.sweeps.store.results import Results


def status(dir: AnyPath, *, address: str | None = None) -> "Results":
    """Return a sweep's results so far. This never disturbs a running sweep.

    Args:
        dir: The sweep's folder, or its place in a storage.
        address: The URL of Ray's dashboard, for a submitted sweep.

    Example:
        >>> shiftsweep.status("runs/reviews").state
    """
    from shiftsweep.sweeps.commands.submit import remote
    from shiftsweep.sweeps.store.results import read_results

    return remote.status(str(dir), address) if address else read_results(folder_of(dir))
