"""The text that `estimate` and `evaluate` print."""

import shlex

from rich.console import Console

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.formatting.estimates import (
    ERROR_HEADINGS,
    INTERVALS,
    Json,
    earlier_sentence,
    error_rows,
    estimators_of,
    label_sentences,
    label_table,
    leading_targets,
)
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import counted, figure, score_text, with_interval

_MOST_SLICES = 5
_MOST_TRIALS = 10


def print_estimates(result: Json) -> None:
    console = console_for(None)
    if result["lead"] == "sample":  # There are no other estimators to set beside it.
        _print_labels(console, result)
        return
    if "targets" in result:
        for entry in leading_targets(result):
            sources = f" from {listed(entry['sources'], most=3)} to" if entry["sources"] else " on"
            _print_target(
                console, entry, result, f"Trial {entry['trial']},{sources} {entry['split']}/{entry['domain']}"
            )
            print_notes(console, entry["warnings"])
            console.print()
        _print_errors(console, result)
    else:
        _print_target(console, result, result, "On the target")
    _print_labels(console, result)
    console.print(
        "effective rows: how many equally weighted source rows would be as precise as the weighted ones.\n"
        "entropy: 1 of 6 holds the rows that the model is surest of, and 6 of 6 those it is least sure of.\n"
        f"{INTERVALS} A sampling range covers only the luck of the rows.",
        style="dim",
    )
    if not result["labels"]:
        console.print("For a narrower interval, label some rows: add --sample 100 --out todo.csv")
    print_notes(console, result["warnings"])


def _print_labels(console: Console, result: Json) -> None:
    for summary in result["labels"]:
        headline, *others = label_sentences(summary, result["metric"])
        console.print(f"\n{headline}", style="bold")
        print_table(console, *label_table(summary))
        console.print(" ".join(others))
        print_notes(console, summary["warnings"])


def _print_target(console: Console, entry: Json, result: Json, title: str) -> None:
    estimates, truth, lead = entry["estimates"], entry["truth"], entry["lead"]
    console.print(f"{title}: {result['metric']} {with_interval(estimates[lead])}, by {lead}", style="bold")
    if entry["back_tested_on"] and lead != "ppi":
        console.print(f"The interval comes from the errors on {entry['back_tested_on']} labelled domains.")
    rows = []
    for name in estimators_of(entry, result):
        estimate = estimates[name]
        value, size, low = estimate["value"], estimate["effective_sample_size"], estimate["sampling_low"]
        sampling = "" if low is None else f"{figure(low)} to {figure(estimate['sampling_high'])}"
        error = "" if truth is None or value is None else f"{value - truth:+.4f}"
        rows.append([name, with_interval(estimate), sampling, "" if size is None else f"{size:,.0f}", error])
    headings = ["estimator", "estimate (interval)", "sampling range"]
    headings.append(f"effective rows of {entry['rows']['source']:,}")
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
    if result["errors"]:
        trials = counted(len({entry["trial"] for entry in result["targets"]}), "trial")
        console.print(f"Errors on the domains whose labels were hidden, over {trials}", style="bold")
        print_table(console, ERROR_HEADINGS, error_rows(result))
    for estimate in result["earlier"]:
        console.print(earlier_sentence(estimate))


def print_sample(result: Json) -> None:
    console = console_for(None)
    console.print(f"Wrote {counted(result['rows'], 'row')} to {result['file']}")
    classes = f": {listed(result['classes'], most=100)}" if result["classes"] else ""
    console.print(f"Fill in `label` with {result['advice']}{classes}.")
    console.print(f"Then, in place of --sample and --out, give --labels {shlex.quote(result['file'])}")
    print_notes(console, result["warnings"])


def print_evaluation(result: Json) -> None:
    console = console_for(None)
    for domain, count in result["rows"].items():
        scored = [trial for trial in result["trials"] if trial["domain"] == domain and trial["from"]]
        console.print(
            f"test/{domain}: {counted(count, 'row')}, {counted(len(scored), 'trial')} scored", style="bold"
        )
        rows = [
            [str(trial["trial"]), score_text(trial["metrics"].get(result["metric"])), trial["from"]]
            for trial in scored[:_MOST_TRIALS]
        ]
        if rows:
            print_table(console, ["trial", result["metric"], "from its"], rows)
    console.print(f"Trial {result['best']} stays the best, since test scores decide nothing.")
    for estimate in result["estimates"]:
        console.print(earlier_sentence(estimate))
    print_notes(console, result["notices"])
    if result["report"]:
        console.print(f"The report: {result['report']}")
