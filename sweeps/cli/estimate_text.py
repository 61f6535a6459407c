"""The text that `estimate` prints."""

from rich.console import Console

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.formatting.estimates import (
    ERROR_HEADINGS,
    Json,
    error_rows,
    estimators_of,
    lead_of,
    leading_targets,
)
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import counted, figure, with_interval

_MOST_SLICES = 5


def print_estimates(result: Json) -> None:
    console = console_for(None)
    if "targets" in result:
        for entry in leading_targets(result):
            sources = listed(entry["sources"], most=3)
            title = f"Trial {entry['trial']}, from {sources} to {entry['split']}/{entry['domain']}"
            _print_target(console, entry, result, title)
            print_notes(console, entry["warnings"])
            console.print()
        _print_errors(console, result)
    else:
        _print_target(console, result, result, "On the target")
    console.print(
        "effective rows: how many equally weighted source rows would be as precise as the weighted ones.\n"
        "entropy: 1 of 6 holds the rows that the model is surest of, and 6 of 6 those it is least sure of.\n"
        "The intervals cover the sampling of rows, but not an estimator's bias under the shift.",
        style="dim",
    )
    print_notes(console, result["warnings"])


def _print_target(console: Console, entry: Json, result: Json, title: str) -> None:
    estimates, truth = entry["estimates"], entry["truth"]
    lead = lead_of(entry, result)
    console.print(f"{title}: {result['metric']} {with_interval(estimates[lead])}, by {lead}", style="bold")
    rows = []
    for name in estimators_of(entry, result):
        value, size = estimates[name]["value"], estimates[name]["effective_sample_size"]
        error = "" if truth is None or value is None else f"{value - truth:+.4f}"
        rows.append([name, with_interval(estimates[name]), "" if size is None else f"{size:,.0f}", error])
    headings = ["estimator", "estimate (95% interval)", f"effective rows of {entry['rows']['source']:,}"]
    headings.append("" if truth is None else f"error (hidden labels give {truth:.4f})")
    print_table(console, headings, rows)
    if entry["slices"]:
        rows = []
        for shift in entry["slices"][:_MOST_SLICES]:
            rows.append(
                [shift["name"], f"{shift['source']:.1%}", f"{shift['target']:.1%}", figure(shift["score"])]
            )
        console.print()
        print_table(
            console, ["most shifted slices", "of source", "of target", f"source {result['metric']}"], rows
        )


def _print_errors(console: Console, result: Json) -> None:
    if not result["errors"]:
        return
    trials = counted(len({entry["trial"] for entry in result["targets"]}), "trial")
    console.print(f"Errors on the domains whose labels were hidden, over {trials}", style="bold")
    print_table(console, ERROR_HEADINGS, error_rows(result))
