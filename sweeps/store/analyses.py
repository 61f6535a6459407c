"""The latest result of each slow analysis, which the report shows."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from shiftsweep.infra.files import write_json

Command = Literal["correlate", "estimate"]


def save_analysis(folder: Path, command: Command, result: Mapping[str, Any]) -> None:
    with suppress(OSError):  # A read-only sweep can still be analysed.
        write_json(_path(folder, command), result)


def load_analysis(folder: Path, command: Command) -> Any:
    try:
        return json.loads(_path(folder, command).read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _path(folder: Path, command: Command) -> Path:
    return folder / "analyses" / f"{command}.json"
