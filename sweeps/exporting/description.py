"""What an export adds to its `config.json`, under the key `shiftsweep`."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import write_json
from shiftsweep.sweeps.store.manifest import holds_sweep

FORMAT = 1
_KEY = "shiftsweep"
ADAPTER_DESCRIPTION = "shiftsweep.json"  # An adapter has no `config.json` of its own.


class Description(BaseModel, extra="allow"):
    """The other keys are the task's own, from `TaskSpec.export_settings`."""

    format: int = FORMAT
    task: str
    labels: list[str]
    merges: dict[str, dict[str, list[str]]]  # These are the sources' merged classes.
    temperature: float | None
    has_own_code: bool = False  # Its sweep trusted that code, and the model needs it.
    max_length: int
    batch_size: int
    precision: str  # The trial was scored in this precision.
    trained_on: list[str]
    sweep: str
    trial: int  # For a soup, this is the first ingredient.
    soup: list[int] = []  # A soup is the mean of these trials.
    refit: bool = False  # It was trained again, on the validation rows too.
    params: dict[str, Any]

    def add_to(self, folder: Path) -> None:
        amend(folder / "config.json", {_KEY: self.model_dump()})


def amend(path: Path, keys: dict[str, Any]) -> None:
    write_json(path, json.loads(path.read_bytes()) | keys)


def read_description(folder: Path) -> Description:
    if holds_sweep(folder):
        raise InputError(
            f"{folder} is a sweep's folder. Write its model with `shiftsweep export`, and name that."
        )
    if (folder / ADAPTER_DESCRIPTION).exists():
        raise InputError(
            f"{folder} is an adapter, which PEFT loads. For a whole model, export without --adapter."
        )
    try:
        content = json.loads((folder / "config.json").read_bytes())[_KEY]
        if content["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {content['format']}, which needs a newer shiftsweep. Upgrade it."
            )
        return Description.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} is no exported model ({first_line(error)}). Name a folder that `export` wrote."
        ) from None
