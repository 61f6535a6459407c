"""The functions that look at a sweep's trials, and change nothing."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import user_path
from shiftsweep.sweeps.api.arguments import AnyPath, checked, folder_of, request_for

if TYPE_CHECKING:
    from shiftsweep.sweeps.store.results import Results


@overload
def status(dir: AnyPath, *, trial: None = None, address: str | None = None) -> "Results": ...


@overload
def status(dir: AnyPath, *, trial: int, address: str | None = None) -> dict[str, Any]: ...


@checked
def status(
    dir: AnyPath, *, trial: int | None = None, address: str | None = None
) -> "Results | dict[str, Any]":
    """Return a sweep's results so far. This never disturbs a running sweep.

    Args:
        dir: The sweep's folder, or its place in a storage.
        trial: A trial's number. The result is then a dictionary with all that is known of that trial.
        address: The URL of Ray's dashboard, for a submitted sweep.

    Example:
        >>> shiftsweep.status("runs/reviews").state
        >>> print(shiftsweep.status("runs/reviews", trial=3)["traceback"])
    """
    from shiftsweep.sweeps.commands.submit import remote
    from shiftsweep.sweeps.commands.trial_details import read_trial
    from shiftsweep.sweeps.formatting.notebook import shown
    from shiftsweep.sweeps.store.results import read_results

    if trial is None:
        return shown(remote.status(str(dir), address) if address else read_results(folder_of(dir)))
    if address:
        raise InputError("--trial reads the sweep's folder. Remove --address, and run this on the head.")
    return read_trial(folder_of(dir), trial)


@checked
def debug(
    path: AnyPath | Mapping[str, Any],
    *,
    trial: int | None = None,
    overrides: Mapping[str, object] | None = None,
) -> dict[str, Any]:
    """Run one trial in this process, so that `breakpoint()` works. Nothing in the sweep changes.

    The trial's exception is raised as it is. The result has its `params`, `metrics` and `history`.

    Args:
        path: A sweep's folder; or a sweep file or dictionary, whose first trial is run.
        trial: The trial of a folder. The default is the first that failed, or else trial 0.
        overrides: Values that replace those of the file or dictionary, as for `run`.

    Example:
        >>> shiftsweep.debug("runs/reviews", trial=3)["metrics"]
    """
    if not isinstance(path, Mapping) and ("://" in str(path) or user_path(path).is_dir()):
        if overrides:
            raise InputError("--set is for a sweep file, as a stored trial has its settings. Remove it.")
        from shiftsweep.sweeps.commands.debug import debug_stored_trial

        return debug_stored_trial(folder_of(path), trial)
    if trial:
        raise InputError(f"--trial is {trial}, which needs the folder of a sweep that has run. Name that.")
    request = request_for(path, None, overrides, None)
    from shiftsweep.sweeps.commands.debug import debug_first_trial

    return debug_first_trial(request)
