"""The text that `calibration`, `similarity`, `correlate` and `rank-sources` print."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from rich.console import Console

from shiftsweep.analysis.metrics.calibration import MEASURES
from shiftsweep.sweeps.formatting.similarity import CHOICE_CAPTION, CHOICE_HEADINGS, choice_rows
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import counted, figure, with_interval

Result = Mapping[str, Any]

_BAR = 30
_BY_DOMAIN = ("accuracy", "ece", "ece_if_calibrated", "overconfidence", "underconfidence", "log_loss")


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
    console.print("Does the nearer source do better? Without the in-domain pairs", style="bold")
    print_table(console, CHOICE_HEADINGS, choice_rows(result["out_of_domain"]))
    console.print(CHOICE_CAPTION, style="dim")
    console.print()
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


def print_source_ranking(result: Result) -> None:
    console = console_for(None)
    console.print(f"The sources for {result['split']}/{result['target']}, from the nearest", style="bold")
    rows = [
        [entry["source"], f"{entry['rows']:,}", *map(with_interval, entry["similarity"].values())]
        for entry in result["sources"]
    ]
    print_table(console, ["source", "rows", *result["sources"][0]["similarity"]], rows)
    console.print(
        f"Ranked by {result['measure']}, with {result['embedding']}. Wasserstein and jsd are distances. "
        "In brackets: a 95% interval.",
        style="dim",
    )
    console.print(result["advice"])
    print_notes(console, result["warnings"])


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
