"""The text that `similarity` and `correlate` print."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console

from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import figure, with_interval

Result = Mapping[str, Any]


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
