"""What `calibration` prints."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from rich.console import Console

from shiftsweep.analysis.calibration.measures import MEASURES
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import counted

Found = Mapping[str, Any]

_BAR = 30
_BY_DOMAIN = ("accuracy", "ece", "ece_if_calibrated", "overconfidence", "underconfidence", "log_loss")


def print_calibration(found: Found) -> None:
    console = console_for(None)
    if "domains" in found:
        _print_domains(console, found)
        _print_augmentation(console, found["augmentation"])
    else:
        _print_measures(console, found)
        _print_bins(console, found["bins"])
    binning = found["binning"]
    console.print()
    console.print(
        f"ece: p = {binning['p']:g}, over {counted(binning['bins'], 'bin')} of equal {binning['kind']}. "
        "ece_if_calibrated: what chance alone would give at this size.",
        style="dim",
    )
    if found["resamples"]:
        console.print("In brackets: a 95% bootstrap interval over the rows.", style="dim")
    print_notes(console, found["notices"], found["plots"])


def _print_measures(console: Console, found: Found) -> None:
    console.print(counted(found["rows"], "prediction"), style="bold")
    versions = {"as it is": found, **({"temperature-scaled": found["scaled"]} if found["scaled"] else {})}
    names = ["accuracy", "confidence", "ece", "ece_if_calibrated", *MEASURES[1:]]
    print_table(console, ["", *versions], [[n, *(_figure(v, n) for v in versions.values())] for n in names])


def _print_bins(console: Console, bins: Sequence[Found]) -> None:
    most = max(found["rows"] for found in bins)
    rows = [
        [
            f"{found['low']:.3f} to {found['high']:.3f}",
            f"{found['confidence']:.3f}",
            f"{found['accuracy']:.3f}",
            f"{found['rows']:,}",
            "#" * round(_BAR * found["rows"] / most),
        ]
        for found in bins
    ]
    console.print()
    print_table(console, ["bin", "confidence", "accuracy", "rows", ""], rows)


def _print_domains(console: Console, found: Found) -> None:
    console.print(f"Trial {found['trial']}", style="bold")
    rows = []
    for entry in found["domains"]:
        rows.append([entry["split"], entry["domain"], "", *(_brief(entry, name) for name in _BY_DOMAIN)])
        if entry["scaled"]:
            rows.append(
                ["", "", f"{entry['temperature']:.2f}", *(_brief(entry["scaled"], n) for n in _BY_DOMAIN)]
            )
    print_table(console, ["split", "domain", "temperature", *_BY_DOMAIN], rows)


def _print_augmentation(console: Console, cells: Sequence[Found]) -> None:
    for (split, domain), group in groupby(cells, lambda cell: (cell["split"], cell["domain"])):
        own = list(group)
        rows = [
            [c["kind"] or "none", f"{c['ratio']:+.0%}", str(c["trials"]), *map(_range, c["metrics"].values())]
            for c in own
        ]
        console.print()
        console.print(f"Augmentation on {split}/{domain}: the mean and range over trials", style="bold")
        print_table(console, ["kind", "added", "trials", *own[0]["metrics"]], rows)


def _brief(summary: Found, name: str) -> str:
    return _figure(summary if name == "ece" else {**summary, "intervals": {}}, name, digits=3)


def _figure(summary: Found, name: str, digits: int = 4) -> str:
    if summary[name] is None:
        return "undefined"
    ends = " to ".join(f"{end:.{digits}f}" for end in summary["intervals"].get(name, ()))
    return f"{summary[name]:.{digits}f}" + f" ({ends})" * bool(ends)


def _range(spread: Found | None) -> str:
    return "{mean:.3f} ({min:.3f} to {max:.3f})".format(**spread) if spread else "undefined"
