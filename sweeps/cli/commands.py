"""The commands that run and show sweeps."""

import json
import signal
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shiftsweep import __version__
from shiftsweep.infra.errors import InputError, ShiftsweepError, WorkFailed, causes_of, listed
from shiftsweep.infra.interrupts import Interrupted
from shiftsweep.infra.ray_jobs import is_jobs_url
from shiftsweep.infra.tracebacks import is_from_training
from shiftsweep.sweeps import api
from shiftsweep.sweeps.api.arguments import folder_of
from shiftsweep.sweeps.cli import analyses, comparing, endings, jobs
from shiftsweep.sweeps.cli.flags import (
    Address,
    Executor,
    File,
    Folder,
    Json,
    RetryFailed,
    Sets,
    overrides_of,
    show,
)
from shiftsweep.sweeps.recipes import recipe_names

if TYPE_CHECKING:
    from shiftsweep.sweeps.store.results import Results

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)

Dir = Annotated[
    Path | None,
    typer.Option("--dir", metavar="DIR", help="The sweep's folder; by default runs/NAME beside FILE."),
]


def run_command() -> None:
    """Run the command, and re-raise an interruption or a broken pipe that Typer has turned into an exit."""
    try:
        app(prog_name="shiftsweep")
    except SystemExit as error:
        for cause in causes_of(error):
            if isinstance(cause, Interrupted | BrokenPipeError):
                raise cause from None
        raise


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _shiftsweep(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the training recipe that holds up on other text domains."""


@app.command()
def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default runs/demo.")] = None,
    as_json: Json = False,
) -> None:
    """Compare plain training with adaptation on a small real model, up to a verdict."""
    with _showing_failure(as_json):
        _show(api.demo(folder), as_json)


@app.command()
def init(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help=f"One of: {listed(recipe_names())}.")],
    path: Annotated[Path | None, typer.Argument(metavar="[PATH]", help="By default RECIPE.yaml.")] = None,
    as_json: Json = False,
) -> None:
    """Write a commented sweep file."""
    written = api.init(recipe, path)
    advice = f"Wrote {written}. Edit it, then `shiftsweep check` it."
    print(json.dumps({"file": str(written)}) if as_json else advice)


@app.command()
def check(
    file: File, folder: Dir = None, address: Address = None, sets: Sets = None, as_json: Json = False
) -> None:
    """Validate a sweep file, and forecast its time and disk."""
    from shiftsweep.sweeps.cli.preview_text import print_preview

    preview = api.check(file, dir=folder, address=address, overrides=overrides_of(sets))
    if as_json:
        print(json.dumps(preview.to_dict()))
    else:
        print_preview(preview)


@app.command()
def run(
    file: File,
    folder: Dir = None,
    address: Address = None,
    sets: Sets = None,
    executor: Executor = None,
    as_json: Json = False,
) -> None:
    """Run a sweep, or resume it if its folder exists."""
    overrides = overrides_of(sets)
    with _showing_failure(as_json):
        _show(api.run(file, dir=folder, address=address, overrides=overrides, executor=executor), as_json)


@app.command()
def resume(
    folder: Folder,
    trials: Annotated[int | None, typer.Option(metavar="N", help="The new total of trials.")] = None,
    retry_failed: RetryFailed = False,
    address: Address = None,
    executor: Executor = None,
    as_json: Json = False,
) -> None:
    """Continue or extend a sweep."""
    if address and is_jobs_url(address):
        flags = {"trials": trials, "retry-failed": retry_failed, "executor": executor}
        jobs.forward("resume", folder, address, flags, as_json)
        return
    with _showing_failure(as_json):
        results = api.resume(
            folder, trials=trials, retry_failed=retry_failed, address=address, executor=executor
        )
        _show(results, as_json)


@app.command()
def status(
    folder: Folder,
    every_trial: Annotated[bool, typer.Option("--all", help="List every trial, however many.")] = False,
    trial: Annotated[int | None, typer.Option(metavar="N", help="Show this trial in full.")] = None,
    address: jobs.OptionalUrl = None,
    as_json: Json = False,
) -> None:
    """Show the leaderboard, or one trial."""
    from shiftsweep.sweeps.cli.trial_text import print_trial

    if trial is None:
        _show(api.status(folder, address=address), as_json, every_trial)
    else:
        show(api.status(folder, trial=trial, address=address), print_trial, as_json)


@app.command()
def debug(
    path: Annotated[
        str,
        typer.Argument(metavar="FILE|DIR", help="A sweep file, for its first trial, or a sweep's folder."),
    ],
    trial: Annotated[
        int | None, typer.Option(metavar="N", help="Of a folder; by default the first that failed, or 0.")
    ] = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Run one trial in this process, where breakpoint() works."""
    from shiftsweep.sweeps.cli.trial_text import print_trial

    try:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            result = api.debug(path, trial=trial, overrides=overrides_of(sets))
    except Exception as error:
        if any(isinstance(cause, BdbQuit) for cause in causes_of(error)):
            raise Interrupted(signal.SIGINT, None) from None
        if isinstance(error, ShiftsweepError) and not is_from_training(error):
            raise
        traceback.print_exc()
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    show(result, print_trial, as_json)
    if result["state"] == "failed":
        raise typer.Exit(1)


@app.command()
def ui(
    folder: Folder,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default 5000, or a free one.")
    ] = None,
) -> None:
    """Serve the MLflow UI, on loopback."""
    from shiftsweep.sweeps.commands.ui import serve_ui

    with serve_ui(folder_of(folder), port) as (url, server):
        print(f"MLflow is at {url}{' (Ctrl-C stops it)' if server else ''}", flush=True)
        if server:
            raise WorkFailed(f"The MLflow server ended with status {server.wait()}.")


app.add_typer(jobs.app)
app.add_typer(endings.app)
app.add_typer(comparing.app)
app.add_typer(analyses.app)


@contextmanager
def _showing_failure(as_json: bool) -> Iterator[None]:
    from shiftsweep.sweeps.store.results import SweepFailed

    try:
        yield
    except SweepFailed as failure:
        if as_json:
            with suppress(BrokenPipeError):  # The failure decides the exit status.
                _show(failure.results, as_json)
        raise


def _show(results: "Results", as_json: bool, every_trial: bool = False) -> None:
    from shiftsweep.sweeps.cli.leaderboard import print_leaderboard

    if as_json:
        print(json.dumps(results.to_dict()))
    else:
        print_leaderboard(results, every_trial)
