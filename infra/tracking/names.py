"""The names that MLflow accepts for metrics, parameters and tags."""

import re
from collections.abc import Iterable

from shiftsweep.infra import fingerprints

_LONGEST_NAME = 250
_MEANING = "name."


def accepted_name(name: str) -> str:
    """Return a name that MLflow accepts. One that had to change gets a suffix, so that no two collide."""
    parts = [re.sub(r"[^\w.\- :]|^\.+$", "_", part) or "_" for part in name.split("/")]
    accepted = "/".join(parts)
    if accepted == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{accepted[: _LONGEST_NAME - 7]}-{fingerprints.of_value(name)[:6]}"


def meanings_of(names: Iterable[str]) -> dict[str, str]:
    """Return a tag `name.<accepted name>` that holds the original, for each name that has to change."""
    tags = {}
    for name in names:
        if (accepted := accepted_name(name)) != name:
            tags[_MEANING + accepted[len(_MEANING) - _LONGEST_NAME :]] = name
    return tags
