"""The arguments and options that several commands share."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from shiftsweep.infra.errors import InputError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="The sweep file.")]
# This is a string, since a Path would spoil a URI.
Folder = Annotated[str, typer.Argument(metavar="DIR", help="The sweep's folder, or its place in a storage.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Replace a value, as in search.trials=8."),
]
Address = Annotated[
    str | None,
    typer.Option(metavar="ADDR", help="A Ray cluster's head, as host:port; by default this machine."),
]
Executor = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="ray (the default), or in-process to debug trials without Ray."),
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")]


def overrides_of(sets: list[str] | None) -> dict[str, str]:
    for entry in sets or []:
        if "=" not in entry:
            raise InputError(f"--set {entry} has no value. Write KEY=VALUE.")
    return dict(entry.split("=", 1) for entry in sets or [])


def show(result: Mapping[str, Any], as_text: Callable[[Mapping[str, Any]], None], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
    else:
        as_text(result)
