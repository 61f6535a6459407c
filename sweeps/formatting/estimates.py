"""What the terminal and the report both show of a sweep's estimates."""

from collections.abc import Mapping
from typing import Any

from shiftsweep.sweeps.wording import figure

Found = Mapping[str, Any]

ERROR_HEADINGS = ("estimator", "mean", "largest", "interval held the truth", "cases")


def leading_targets(found: Found) -> list[Found]:
    """Return the entries of the best trial for each set of sources."""
    best = {tuple(entry["sources"]): entry["trial"] for entry in reversed(found["targets"])}
    return [entry for entry in found["targets"] if entry["trial"] in best.values()]


def estimators_of(entry: Found, found: Found) -> list[str]:
    """The most trusted first."""
    order = dict.fromkeys([found["lead"], *found.get("errors", ()), *entry["estimates"]])
    return [name for name in order if name in entry["estimates"]]


def lead_of(entry: Found, found: Found) -> str:
    return next(name for name in estimators_of(entry, found) if entry["estimates"][name]["value"] is not None)


def error_rows(found: Found) -> list[list[str]]:
    return [
        [
            name,
            figure(e["mean"]),
            figure(e["max"]),
            "-" if e["held"] is None else f"{e['held']:.0%}",
            str(e["n"]),
        ]
        for name, e in found["errors"].items()
    ]
