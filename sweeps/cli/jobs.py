"""The commands that hand a sweep to a Ray cluster, and follow it there."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from shiftsweep.infra.files import user_path
from shiftsweep.sweeps import api
from shiftsweep.sweeps.api.arguments import folder_of
from shiftsweep.sweeps.cli.flags import File, Folder, Json, Sets, overrides_of, show
from shiftsweep.sweeps.commands.submit import remote

app = typer.Typer()

Url = Annotated[str, typer.Option(metavar="URL", help="Ray's dashboard, as http://127.0.0.1:8265.")]
OptionalUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Ray's dashboard, for a submitted sweep.")
]
Submitted = Annotated[str, typer.Argument(metavar="DIR", help="The sweep's folder on the head.")]


@app.command()
def submit(
    file: File,
    address: Url,
    folder: Annotated[
        str | None, typer.Option("--dir", metavar="DIR", help="On the head; by default ~/runs/NAME.")
    ] = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Run a sweep as a job of a Ray cluster, so that this machine may close."""
    show(api.submit(file, address=address, dir=folder, overrides=overrides_of(sets)), _print_job, as_json)


@app.command()
def logs(folder: Folder, address: OptionalUrl = None, as_json: Json = False) -> None:
    """Print a sweep's log and its failed trials' tracebacks, or what its latest job has printed."""
    from shiftsweep.sweeps.commands.logs import read_logs

    result = remote.logs(folder, address) if address else read_logs(folder_of(folder))
    show(result, lambda _: print(result["log"].rstrip()), as_json)


@app.command()
def stop(folder: Submitted, address: Url, as_json: Json = False) -> None:
    """Interrupt a submitted sweep."""
    show(remote.stop(folder, address), _print_job, as_json)


@app.command(hidden=True)
def receive(folder: Submitted) -> None:
    """Run a submitted sweep from the files that came with its job."""
    from shiftsweep.sweeps.cli.leaderboard import print_leaderboard
    from shiftsweep.sweeps.commands.run import launch_search
    from shiftsweep.sweeps.planning.request import from_packed

    print_leaderboard(launch_search(from_packed(Path.cwd(), user_path(folder)), quiet=False), False)


def forward(command: str, folder: str, url: str, flags: Mapping[str, object], as_json: bool) -> None:
    """Run a launching command as a job."""
    words = []
    for flag, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                words.append(f"--{flag}" if value is True else f"--{flag}={value}")
    show(remote.launch_again(command, folder, words, url), _print_job, as_json)


def _print_job(result: Mapping[str, Any]) -> None:
    for notice in result.get("notices", ()):
        print(f"Note: {notice}")
    print(f"The job {result['job']} is {result['job_state']}.")
    is_under_way = result["job_state"] in ("pending", "running")
    for command in ("status", "logs", "stop" if is_under_way else "resume"):
        print(" ", shlex.join(["shiftsweep", command, result["folder"], "--address", result["address"]]))
