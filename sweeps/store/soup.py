"""A sweep's latest model soup, and its description in words."""

import json
from collections.abc import Mapping
from typing import Any

from shiftsweep.infra.errors import listed
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.sweeps.wording import score_text

SOUP = "soup"  # This folder has `model` and `predictions`, as a trial's does.
RESULT = f"{SOUP}/soup.json"


def load_soup(storage: Storage) -> Any:
    """Return what `soup --json` printed, or None if there is no soup."""
    return json.loads(storage.read(RESULT)) if storage.has(RESULT) else None


def outdated_notices(soup: Mapping[str, Any], best: int | None) -> list[str]:
    """Return a notice if the search has found another best trial since the soup was made."""
    if best in (soup.get("best"), soup["trials"][0]):
        return []
    return [f"This soup is outdated: trial {best} has since become the best. Run `shiftsweep soup` again."]


def soup_sentence(soup: Mapping[str, Any]) -> str:
    leader, *others = soup["trials"]
    if not others:
        return f"No other trial helped on the validation data, so the soup is trial {leader} alone."
    return f"The soup is the mean of trials {listed(soup['trials'])}, out of {len(soup['candidates'])} tried."


def soup_table(soup: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Return the headings, and a row for each split and domain."""
    rows = []
    for name, value in soup["metrics"].items():
        parts, leader = score_parts(name), soup["leader_metrics"].get(name)
        if parts and parts[2] == soup["metric"] and leader is not None:
            rows.append([*parts[:2], score_text(value), score_text(leader), f"{value - leader:+z.4f}"])
    return ["split", "domain", f"soup's {soup['metric']}", f"trial {soup['trials'][0]}", "difference"], rows
