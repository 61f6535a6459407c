"""The commands as functions. Each imports what it needs, so that none pays for another's libraries."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import user_path
from shiftsweep.sweeps import recipes

if TYPE_CHECKING:
    from shiftsweep.sweeps.planning.preview import Preview
    from shiftsweep.sweeps.store.results import Results

AnyPath = str | PathLike[str]


def init(recipe: str, path: AnyPath | None = None) -> Path:
    """Write a commented sweep file, and return its path."""
    return recipes.write_recipe(recipe, _optional(path))


def check(
    file: AnyPath,
    *,
    dir: AnyPath | None = None,
    address: str | None = None,
    overrides: Mapping[str, object] | None = None,
) -> "Preview":
    """Validate the file, its data and its resources, and say what would run."""
    from shiftsweep.sweeps.commands.check import preview
    from shiftsweep.sweeps.planning.request import from_file

    return preview(from_file(user_path(file), _optional(dir), _as_yaml(overrides), address))


def run(
    file: AnyPath,
    *,
    dir: AnyPath | None = None,
    address: str | None = None,
    overrides: Mapping[str, object] | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Run the sweep, or resume it if its folder exists.

    `overrides` replace values of the file by their dotted keys, as in `{"search.trials": 8}`.
    `executor` is "ray" or "in_process". The default is the variable SHIFTSWEEP_EXECUTOR, or else "ray".
    """
    from shiftsweep.sweeps.commands.run import launch_search
    from shiftsweep.sweeps.planning.request import from_file

    return launch_search(
        from_file(user_path(file), _optional(dir), _as_yaml(overrides), address), quiet, executor
    )


def resume(
    dir: AnyPath,
    *,
    trials: int | None = None,
    retry_failed: bool = False,
    address: str | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Continue the sweep in `dir`, up to a total of `trials` if that is given."""
    from shiftsweep.sweeps.commands.run import launch_search
    from shiftsweep.sweeps.planning.request import from_folder

    return launch_search(from_folder(folder_of(dir), trials, retry_failed, address), quiet, executor)


def demo(dir: AnyPath | None = None, *, quiet: bool = False) -> "Results":
    """Run the shipped sweep, by default into `runs/demo`."""
    return run(recipes.DEMO, dir=dir or Path("runs", "demo"), quiet=quiet)


def submit(
    file: AnyPath, *, address: str, dir: str | None = None, overrides: Mapping[str, object] | None = None
) -> dict[str, Any]:
    """Run the sweep as a job of the Ray cluster whose dashboard is at `address`."""
    from shiftsweep.sweeps.commands.submit import remote

    return remote.submit(user_path(file), dir, _as_yaml(overrides), address)


def status(dir: AnyPath, *, address: str | None = None) -> "Results":
    """The results so far; with `address`, of a submitted sweep. This never disturbs a running one."""
    from shiftsweep.sweeps.commands.submit import remote
    from shiftsweep.sweeps.store.results import read_results

    return remote.status(str(dir), address) if address else read_results(folder_of(dir))


def confirm(
    dir: AnyPath,
    *,
    top: int | None = None,
    by: str | None = None,
    trials: Sequence[int] = (),
    against: int | None = None,
    seeds: int | None = None,
    retry_failed: bool = False,
    address: str | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Retrain finalists and a baseline on fresh seeds. Returns what `confirm --json` prints."""
    from shiftsweep.sweeps.commands.confirm.command import launch_confirmation
    from shiftsweep.sweeps.commands.confirm.options import ConfirmOptions
    from shiftsweep.sweeps.planning.request import from_folder

    choices = ConfirmOptions(top, by, tuple(trials), against, seeds)
    return launch_confirmation(
        from_folder(folder_of(dir), None, retry_failed, address), choices, quiet, executor
    )


def report(dir: AnyPath, *, out: AnyPath | None = None) -> dict[str, Any]:
    """Write the sweep's HTML report, by default into its folder. Returns what `report --json` prints."""
    from shiftsweep.sweeps.reporting.report import report_of

    return report_of(folder_of(dir), _optional(out))


def soup(dir: AnyPath) -> dict[str, Any]:
    """Average the kept trials' weights as far as that helps. Returns what `soup --json` prints."""
    from shiftsweep.sweeps.commands.soup.command import soup_of

    return soup_of(folder_of(dir))


def export(
    dir: AnyPath, out: AnyPath, *, trial: int | None = None, soup: bool = False, register: str | None = None
) -> dict[str, Any]:
    """Write a trial's model, by default the best one's. Returns what `export --json` prints."""
    from shiftsweep.sweeps.exporting.export import export_of

    return export_of(folder_of(dir), user_path(out), trial, register, soup)


def predict(
    model: AnyPath,
    file: AnyPath,
    out: AnyPath,
    *,
    overrides: Mapping[str, object] | None = None,
    trust_remote_code: bool = False,
    calibrated: bool = False,
) -> dict[str, Any]:
    """Write an exported model's predictions for a file, which `overrides` give a domain's keys.

    With `calibrated`, the logits are divided by the model's temperature.
    """
    from shiftsweep.sweeps.exporting.predicting import predictions_of

    return predictions_of(
        user_path(model), user_path(file), user_path(out), _as_yaml(overrides), trust_remote_code, calibrated
    )


def calibration(
    path: AnyPath,
    *,
    bins: int = 15,
    binning: str = "width",
    p: float = 1,
    resamples: int = 1000,
    trial: int | None = None,
    plot: AnyPath | None = None,
) -> dict[str, Any]:
    """What `calibration --json` prints, for a predictions file or a sweep's folder."""
    from shiftsweep.sweeps.commands.calibration.command import calibration_of

    return calibration_of(user_path(path), bins, binning, p, resamples, trial, _optional(plot))


def similarity(
    a: AnyPath,
    b: AnyPath,
    *,
    embedding: AnyPath | None = None,
    samples: int = 1000,
    task: str = "classification",
    column: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """What `similarity --json` prints, for two files of texts."""
    from shiftsweep.sweeps.commands.similarity import similarity_of

    return similarity_of([user_path(a), user_path(b)], _text(embedding), samples, task.lower(), column, seed)


def correlate(
    *sweeps: AnyPath,
    tracking: str | None = None,
    embedding: AnyPath | None = None,
    metric: str | None = None,
    plot: AnyPath | None = None,
) -> dict[str, Any]:
    """What `correlate --json` prints. With `tracking`, a sweep may be given by its name."""
    from shiftsweep.sweeps.commands.correlate.command import correlations_of

    folders = [folder_of(sweep) if "://" in str(sweep) else user_path(sweep) for sweep in sweeps]
    return correlations_of(folders, tracking, _text(embedding), metric, _optional(plot))


def estimate(
    dir: AnyPath | None = None,
    *,
    source: AnyPath | None = None,
    target: AnyPath | None = None,
    slices: Sequence[str] = (),
    rules: Mapping[str, str | Callable[[str], object]] | None = None,
    edges: Sequence[str] = (),
    noise: Mapping[str, Any] | None = None,
    metric: str = "accuracy",
    ridge: float = 0,
    embedding: AnyPath | None = None,
    resamples: int = 200,
    top: int = 10,
) -> dict[str, Any]:
    """What `estimate --json` prints. `rules` name slices: regular expressions or functions of a text."""
    from shiftsweep.analysis.estimates.estimate import Options
    from shiftsweep.sweeps.commands.estimate.request import Request

    options = Options(metric.lower(), resamples, ridge)
    request = Request(slices, rules or {}, edges, {} if noise is None else noise, options, _text(embedding))
    if source and target and not dir:
        from shiftsweep.sweeps.commands.estimate.files import of_files

        return of_files(user_path(source), user_path(target), request)
    if source or target or not dir:
        raise InputError("Give either a sweep's folder, or both --source and --target.")
    from shiftsweep.sweeps.commands.estimate.sweep import of_sweep

    return of_sweep(folder_of(dir), request, top)


@contextmanager
def ui(dir: AnyPath, *, port: int | None = None) -> Iterator[str]:
    """Serve the MLflow UI on loopback for the length of a `with` block, and give the sweep's URL."""
    from shiftsweep.sweeps.commands.ui import viewing

    with viewing(folder_of(dir), port) as (url, _server):
        yield url


def folder_of(dir: AnyPath) -> Path:
    if "://" not in str(dir):
        return user_path(dir).resolve()
    from shiftsweep.sweeps.store.portable import stand_in_for

    return stand_in_for(str(dir))


def _optional(path: AnyPath | None) -> Path | None:
    return None if path is None else user_path(path)


def _text(path: AnyPath | None) -> str | None:
    return None if path is None else str(path)


def _as_yaml(overrides: Mapping[str, object] | None) -> dict[str, str]:
    """A string is YAML, as after `--set`. Other values become JSON, which is YAML too."""
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        for key, value in (overrides or {}).items()
    }
