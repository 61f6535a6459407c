"""The text that `calibration`, `estimate`, `similarity` and `correlate` print."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from rich.console import Console

from shiftsweep.analysis.metrics.calibration import MEASURES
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

Result = Mapping[str, Any]

_BAR = 30
_BY_DOMAIN = ("accuracy", "ece", "ece_if_calibrated", "overconfidence", "underconfidence", "log_loss")
_MOST_SLICES = 5


def print_calibration(result: Result) -> None:
    console = console_for(None)
    if "domains" in result:
        _print_domains(console, result)
        _print_augmentation(console, result["augmentation"])
    else:
        _print_measures(console, result)
        _print_bins(console, result["bins"])
    binning = result["binning"]
    console.print()
    console.print(
        f"ece: p = {binning['p']:g}, over {counted(binning['bins'], 'bin')} of equal {binning['kind']}. "
        "ece_if_calibrated: what chance alone would give at this size.",
        style="dim",
    )
    if result["resamples"]:
        console.print("In brackets: a 95% bootstrap interval over the rows.", style="dim")
    print_notes(console, result["notices"], result["plots"])


def _print_measures(console: Console, result: Result) -> None:
    console.print(counted(result["rows"], "prediction"), style="bold")
    summaries = {"as it is": result}
    if result["scaled"]:
        summaries["temperature-scaled"] = result["scaled"]
    rows = []
    for name in ("accuracy", "confidence", "ece", "ece_if_calibrated", *MEASURES[1:]):
        rows.append([name, *(_figure(summary, name) for summary in summaries.values())])
    print_table(console, ["", *summaries], rows)


def _print_bins(console: Console, bins: Sequence[Result]) -> None:
    largest, rows = max(entry["rows"] for entry in bins), []
    for entry in bins:
        edges, bar = f"{entry['low']:.3f} to {entry['high']:.3f}", "#" * round(_BAR * entry["rows"] / largest)
        rows.append(
            [edges, f"{entry['confidence']:.3f}", f"{entry['accuracy']:.3f}", f"{entry['rows']:,}", bar]
        )
    console.print()
    print_table(console, ["bin", "confidence", "accuracy", "rows", ""], rows)


def _print_domains(console: Console, result: Result) -> None:
    console.print(f"Trial {result['trial']}", style="bold")
    rows = []
    for entry in result["domains"]:
        rows.append([entry["split"], entry["domain"], "", *(_brief(entry, name) for name in _BY_DOMAIN)])
        if entry["scaled"]:
            scaled = [_brief(entry["scaled"], name) for name in _BY_DOMAIN]
            rows.append(["", "", f"{entry['temperature']:.2f}", *scaled])
    print_table(console, ["split", "domain", "temperature", *_BY_DOMAIN], rows)


def _print_augmentation(console: Console, cells: Sequence[Result]) -> None:
    for (split, domain), group in groupby(cells, lambda cell: (cell["split"], cell["domain"])):
        rows = []
        for cell in group:
            ranges = [_range(spread) for spread in cell["metrics"].values()]
            rows.append([cell["kind"] or "none", f"{cell['ratio']:+.0%}", str(cell["trials"]), *ranges])
        console.print()
        console.print(f"Augmentation on {split}/{domain}: the mean and range over trials", style="bold")
        print_table(console, ["kind", "added", "trials", *cell["metrics"]], rows)


def _brief(summary: Result, name: str) -> str:
    return _figure(summary if name == "ece" else {**summary, "intervals": {}}, name, digits=3)


def _figure(summary: Result, name: str, digits: int = 4) -> str:
    if summary[name] is None:
        return "undefined"
    ends = " to ".join(f"{end:.{digits}f}" for end in summary["intervals"].get(name, ()))
    return f"{summary[name]:.{digits}f}" + (f" ({ends})" if ends else "")


def _range(spread: Result | None) -> str:
    return "{mean:.3f} ({min:.3f} to {max:.3f})".format(**spread) if spread else "undefined"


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


def print_similarity(result: Result) -> None:
    console = console_for(None)
    first, second = result["texts"]
    console.print(f"{first:,} and {second:,} texts, embedded by {result['embedding']}", style="bold")
    rows = [
        [name, with_interval(estimate), "higher" if "cosine" in name or name == "mauve" else "lower"]
        for name, estimate in result["metrics"].items()
    ]
    print_table(console, ["measure", "value (95% interval)", "more alike is"], rows)
    console.print("The first four compare the sets. The pairwise ones follow a published study.", style="dim")
    print_notes(console, result["warnings"])


def print_correlations(result: Result) -> None:
    console = console_for(None)
    console.print("All pairs", style="bold")
    _print_pooled(console, result)
    console.print("Without the in-domain pairs, which flatter every measure", style="bold")
    _print_pooled(console, result["out_of_domain"])
    console.print("right sign: the sources for which more alike goes with a better score", style="dim")
    console.print()
    console.print("By source, over all its targets: Kendall / Pearson", style="bold")
    measures = [name for name in result["pooled"] if not name.startswith("pairwise")]
    rows = []
    for source, by_measure in result["by_source"].items():
        cells = [" / ".join(_coefficients(by_measure[measure])) for measure in measures]
        rows.append([source, str(by_measure["cosine"]["n"]), *cells])
    print_table(console, ["source", "n", *measures], rows)
    console.print()
    console.print("For each target, the sources from the nearest", style="bold")
    rows = []
    for ranking in result["rankings"]:
        heading = [ranking["sweep"], ranking["target"]]
        for source in ranking["sources"]:
            rows.append([*heading, source["source"], figure(source["wasserstein"]), figure(source["score"])])
            heading = ["", ""]
    print_table(console, ["sweep", "target", "source", "wasserstein", "score"], rows)
    print_notes(console, result["warnings"], result["plots"])


def _print_pooled(console: Console, result: Result) -> None:
    rows = []
    for measure, correlation in result["pooled"].items():
        signs = [
            f"{count['right_sign']} of {count['n']}" for count in result["consistency"][measure].values()
        ]
        rows.append([measure, str(correlation["n"]), *_coefficients(correlation), *signs])
    print_table(console, ["measure", "n", "Kendall", "Pearson", "right sign: Kendall", "Pearson"], rows)
    console.print()


def _coefficients(correlation: Result) -> list[str]:
    texts = []
    for name in ("kendall", "pearson"):
        value = correlation[name]
        texts.append("-" if value is None else f"{value:+.2f} (p {correlation[f'{name}_p']:.2g})")
    return texts
