"""What `similarity` and `correlate` print."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console

from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import figure, with_interval

Found = Mapping[str, Any]


def print_similarity(found: Found) -> None:
    console = console_for(None)
    console.print(
        "{:,} and {:,} texts, embedded by {}".format(*found["texts"], found["embedding"]), style="bold"
    )
    rows = [
        [name, with_interval(each), "higher" if "cosine" in name or name == "mauve" else "lower"]
        for name, each in found["metrics"].items()
    ]
    print_table(console, ["measure", "value (95% interval)", "more alike is"], rows)
    console.print("The first four compare the sets. The pairwise ones follow a published study.", style="dim")
    print_notes(console, found["warnings"])


def print_correlations(found: Found) -> None:
    console = console_for(None)
    for title, own in (
        ("All pairs", found),
        ("Without the in-domain pairs, which flatter every measure", found["out_of_domain"]),
    ):
        console.print(title, style="bold")
        _print_pooled(console, own)
    console.print("right sign: the sources for which more alike goes with a better score", style="dim")
    console.print()
    console.print("By source, over all its targets: Kendall / Pearson", style="bold")
    measures = [name for name in found["pooled"] if not name.startswith("pairwise")]
    rows = [
        [
            source,
            str(own["cosine"]["n"]),
            *(" / ".join(_tested(own[m], c) for c in ("kendall", "pearson")) for m in measures),
        ]
        for source, own in found["by_source"].items()
    ]
    print_table(console, ["source", "n", *measures], rows)
    console.print()
    console.print("For each target, the sources from the nearest", style="bold")
    rows = [
        [
            *([r["sweep"], r["target"]] if not at else ["", ""]),
            s["source"],
            figure(s["wasserstein"]),
            figure(s["score"]),
        ]
        for r in found["rankings"]
        for at, s in enumerate(r["sources"])
    ]
    print_table(console, ["sweep", "target", "source", "wasserstein", "score"], rows)
    print_notes(console, found["warnings"], found["plots"])


def _print_pooled(console: Console, found: Found) -> None:
    rows = [
        [
            measure,
            str(own["n"]),
            *(_tested(own, name) for name in ("kendall", "pearson")),
            *("{right_sign} of {n}".format(**each) for each in found["consistency"][measure].values()),
        ]
        for measure, own in found["pooled"].items()
    ]
    print_table(console, ["measure", "n", "Kendall", "Pearson", "right sign: Kendall", "Pearson"], rows)
    console.print()


def _tested(found: Found, name: str) -> str:
    return "-" if found[name] is None else f"{found[name]:+.2f} (p {found[f'{name}_p']:.2g})"
