"""The commands that set recipes and sweeps side by side."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from shiftsweep.sweeps.api import comparing
from shiftsweep.sweeps.cli.flags import Folder, Json, show

app = typer.Typer()

Metric = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as recall.spam; by default the objective.")
]


@app.command()
def table(
    folder: Folder,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Show the best recipe for each value of a setting."),
    ] = None,
    format: Annotated[
        str, typer.Option(metavar="markdown|csv|latex", help="LaTeX needs booktabs.")
    ] = "markdown",
    metric: Metric = None,
    split: Annotated[
        str | None, typer.Option(metavar="test|validation|held_out", help="By default test, if there is one.")
    ] = None,
    top: Annotated[int | None, typer.Option(metavar="K", help="Show only the K best recipes.")] = None,
    as_json: Json = False,
) -> None:
    """Print recipes against domains, as mean and standard deviation over seeds."""
    result = comparing.table(folder, by=by or [], format=format, metric=metric, split=split, top=top)
    show(result, _print_table, as_json)


@app.command()
def compare(
    folders: Annotated[
        list[str], typer.Argument(metavar="DIR DIR...", help="Sweeps' folders. The first is the baseline.")
    ],
    metric: Metric = None,
    as_json: Json = False,
) -> None:
    """Compare the best recipes of sweeps, on the test rows that they share."""
    from shiftsweep.sweeps.cli.comparison_text import print_comparison

    show(comparing.compare(*folders, metric=metric), print_comparison, as_json)


def _print_table(result: Mapping[str, Any]) -> None:
    """Keep the notes out of the table, which may be redirected to a file."""
    from shiftsweep.sweeps.formatting.terminal import console_for, print_notes

    print(result["text"], end="", flush=True)
    print_notes(console_for(sys.stderr), result["notices"])
