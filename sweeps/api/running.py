"""The functions that start and continue a sweep."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.files import user_path
from shiftsweep.infra.notebook import ignore_missing_widgets
from shiftsweep.sweeps import recipes, result_types
from shiftsweep.sweeps.api.arguments import AnyPath, as_yaml, checked, folder_of, optional_path, request_for
from shiftsweep.sweeps.api.concluding import confirm
from shiftsweep.sweeps.api.inspecting import status

if TYPE_CHECKING:
    from shiftsweep.sweeps.planning.preview import Preview
    from shiftsweep.sweeps.store.results import Results

ignore_missing_widgets()

_DEMO_SEEDS = 3


@checked
def init(recipe: str, path: AnyPath | None = None) -> Path:
    """Write a commented sweep file, and return its path.

    Args:
        recipe: The name of a shipped recipe, such as `fine-tuning`.
        path: The file or folder to write to. The default is `<recipe>.yaml`.

    Example:
        >>> shiftsweep.init("fine-tuning", "sweep.yaml")
    """
    return recipes.write_recipe(recipe, optional_path(path))


@checked
def check(
    file: AnyPath | Mapping[str, Any],
    *,
    dir: AnyPath | None = None,
    address: str | None = None,
    overrides: Mapping[str, object] | None = None,
) -> "Preview":
    """Validate a sweep, its data and its resources, without running a trial.

    The arguments are those of `run`. The result says what would run, and forecasts its time and disk.

    Example:
        >>> shiftsweep.check("sweep.yaml").seconds
    """
    from shiftsweep.sweeps.commands.check import preview
    from shiftsweep.sweeps.formatting.notebook import ShownPreview

    return ShownPreview(**vars(preview(request_for(file, dir, overrides, address))))


@checked
def run(
    file: AnyPath | Mapping[str, Any],
    *,
    dir: AnyPath | None = None,
    address: str | None = None,
    overrides: Mapping[str, object] | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Run a sweep, or resume it if its folder exists.

    Args:
        file: The sweep file, or a dictionary with its keys. In that, a split may be a pandas `DataFrame` or
            a `datasets.Dataset`, and paths are relative to the working directory.
        dir: The sweep's folder. The default is `runs/<name>`, beside the file or in the working directory.
        address: The head of a Ray cluster, as `host:port`. By default, trials run on this machine.
        overrides: Values that replace the file's, by their dotted keys. A string is read as YAML.
        executor: `ray`, or `in_process` for debugging. The default is SHIFTSWEEP_EXECUTOR, or else `ray`.
        quiet: Whether to print no progress.

    Raises:
        InputError: The file, its data or its model is wrong.
        WorkFailed: No trial completed.

    Example:
        >>> results = shiftsweep.run("sweep.yaml", overrides={"search.trials": 8})
        >>> results.trials.loc[results.best]
        >>> shiftsweep.run({"name": "reviews", "model": "roberta-base", "domains": {"shop": {"data": frame}}})
    """
    from shiftsweep.sweeps.commands.run import launch_search
    from shiftsweep.sweeps.formatting.notebook import shown

    return shown(launch_search(request_for(file, dir, overrides, address), quiet, executor))


@checked
def resume(
    dir: AnyPath,
    *,
    trials: int | None = None,
    retry_failed: bool = False,
    address: str | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Continue or extend a sweep. `address`, `executor` and `quiet` are as for `run`.

    Args:
        dir: The sweep's folder, or its place in a storage.
        trials: A new total of trials.
        retry_failed: Whether to run the failed trials again.

    Example:
        >>> shiftsweep.resume("runs/reviews", trials=40)
    """
    from shiftsweep.sweeps.commands.run import launch_search
    from shiftsweep.sweeps.formatting.notebook import shown
    from shiftsweep.sweeps.planning.request import from_folder

    return shown(launch_search(from_folder(folder_of(dir), trials, retry_failed, address), quiet, executor))


@checked
def demo(dir: AnyPath | None = None, *, quiet: bool = False) -> "Results":
    """Run and confirm the shipped sweep, which compares plain training with adaptation.

    Args:
        dir: The sweep's folder, which is `runs/demo` by default.
        quiet: As for `run`.

    Example:
        >>> shiftsweep.demo().scores
    """
    results = run(recipes.DEMO, dir=dir or Path("runs", "demo"), quiet=quiet)
    if not (results.confirmation and results.confirmation["state"] == "complete"):
        confirm(results.folder, seeds=_DEMO_SEEDS, quiet=quiet)
    return status(results.folder)


@checked
def submit(
    file: AnyPath, *, address: str, dir: str | None = None, overrides: Mapping[str, object] | None = None
) -> result_types.JobResult:
    """Run a sweep as a job of a Ray cluster. `file` is a sweep file, and `overrides` is as for `run`.

    Args:
        address: The URL of Ray's dashboard.
        dir: The sweep's folder on the head. The default is `~/runs/<name>`.

    Example:
        >>> shiftsweep.submit("sweep.yaml", address="http://127.0.0.1:8265")["job"]
    """
    from shiftsweep.sweeps.commands.submit import remote

    return remote.submit(user_path(file), dir, as_yaml(overrides), address)


@checked
@contextmanager
def ui(dir: AnyPath, *, port: int | None = None) -> Iterator[str]:
    """Serve the MLflow UI for the sweep in `dir` on loopback, during a `with` block, and yield its URL.

    Without a `port`, it takes 5000 or else a free one.

    Example:
        >>> with shiftsweep.ui("runs/reviews") as url:
        ...     input(f"MLflow is at {url}")
    """
    from shiftsweep.sweeps.commands.ui import serve_ui

    with serve_ui(folder_of(dir), port) as (url, _server):
        yield url
