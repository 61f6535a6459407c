"""What `estimate` prints."""

from rich.console import Console

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.formatting.estimates import (
    ERROR_HEADINGS,
    Found,
    error_rows,
    estimators_of,
    lead_of,
    leading_targets,
)
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import counted, figure, with_interval

_MOST_SLICES = 5


def print_estimates(found: Found) -> None:
    console = console_for(None)
    if "targets" in found:
        for entry in leading_targets(found):
            sources = listed(entry["sources"], most=3)
            title = f"Trial {entry['trial']}, from {sources} to {entry['split']}/{entry['domain']}"
            _print_target(console, entry, found, title)
            print_notes(console, entry["warnings"])
            console.print()
        _print_errors(console, found)
    else:
        _print_target(console, found, found, "On the target")
    console.print(
        "effective rows: how many equally weighted source rows would be as precise as the weighted ones.\n"
        "entropy: 1 of 6 holds the rows that the model is surest of, and 6 of 6 those it is least sure of.\n"
        "The intervals cover the sampling of rows, but not an estimator's bias under the shift.",
        style="dim",
    )
    print_notes(console, found["warnings"])


def _print_target(console: Console, entry: Found, found: Found, title: str) -> None:
    estimates, truth = entry["estimates"], entry["truth"]
    order, lead = estimators_of(entry, found), lead_of(entry, found)
    console.print(f"{title}: {found['metric']} {with_interval(estimates[lead])}, by {lead}", style="bold")
    rows = [
        [
            name,
            with_interval(each),
            "" if each["effective_sample_size"] is None else f"{each['effective_sample_size']:,.0f}",
            "" if truth is None or each["value"] is None else f"{each['value'] - truth:+.4f}",
        ]
        for name in order
        for each in [estimates[name]]
    ]
    error = "" if truth is None else f"error (hidden labels give {truth:.4f})"
    print_table(
        console,
        ["estimator", "estimate (95% interval)", f"effective rows of {entry['rows']['source']:,}", error],
        rows,
    )
    if entry["slices"]:
        shifts = [
            [s["name"], f"{s['source']:.1%}", f"{s['target']:.1%}", figure(s["score"])]
            for s in entry["slices"]
        ]
        console.print()
        print_table(
            console,
            ["most shifted slices", "of source", "of target", f"source {found['metric']}"],
            shifts[:_MOST_SLICES],
        )


def _print_errors(console: Console, found: Found) -> None:
    if not found["errors"]:
        return
    trials = len({entry["trial"] for entry in found["targets"]})
    console.print(
        f"Errors on the domains whose labels were hidden, over {counted(trials, 'trial')}", style="bold"
    )
    print_table(console, ERROR_HEADINGS, error_rows(found))
