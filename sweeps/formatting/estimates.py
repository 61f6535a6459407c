"""A sweep's label-free estimates, as the terminal and the report show them."""

from collections.abc import Mapping
from typing import Any

from shiftsweep.sweeps.wording import figure

Json = Mapping[str, Any]

ERROR_HEADINGS = ("estimator", "mean", "largest", "interval held the truth", "cases")


def leading_targets(result: Json) -> list[Json]:
    """Return the entries of the best trial for each set of sources."""
    best = {tuple(entry["sources"]): entry["trial"] for entry in reversed(result["targets"])}
    return [entry for entry in result["targets"] if entry["trial"] in best.values()]


def estimators_of(entry: Json, result: Json) -> list[str]:
    """Return the names of an entry's estimators, with the most trusted first."""
    order = dict.fromkeys([result["lead"], *result.get("errors", ()), *entry["estimates"]])
    return [name for name in order if name in entry["estimates"]]


def lead_of(entry: Json, result: Json) -> str:
    return next(
        name for name in estimators_of(entry, result) if entry["estimates"][name]["value"] is not None
    )


def error_rows(result: Json) -> list[list[str]]:
    rows = []
    for name, errors in result["errors"].items():
        held = "-" if errors["held"] is None else f"{errors['held']:.0%}"
        rows.append([name, figure(errors["mean"]), figure(errors["max"]), held, str(errors["n"])])
    return rows
