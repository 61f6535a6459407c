"""The text that `calibration` prints."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from rich.console import Console

from shiftsweep.analysis.metrics.calibration import MEASURES
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import counted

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
