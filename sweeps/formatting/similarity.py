"""Whether similarity helps to choose a source, as the terminal and the report show it."""

from collections.abc import Mapping
from typing import Any

CHOICE_HEADINGS = ("measure", "Kendall for a target", "right sign", "adjusted Pearson")
CHOICE_CAPTION = (
    "Kendall is across the sources of one target, averaged over the targets. It is positive if more alike "
    "goes with a better score, as it does on the targets with the right sign. The adjusted correlation is "
    "over all pairs, without each target's and each source's own effect, and has its raw sign. In brackets: "
    "a 95% interval."
)


def choice_rows(correlations: Mapping[str, Any]) -> list[list[str]]:
    rows = []
    for measure, adjusted in correlations["adjusted"].items():
        kendall = correlations["target_consistency"][measure]["kendall"]
        signs = f"{kendall['right_sign']} of {kendall['n']}"
        rows.append([measure, _signed(kendall, "mean"), signs, _signed(adjusted, "pearson")])
    return rows


def _signed(entry: Mapping[str, Any], key: str) -> str:
    if entry[key] is None:
        return "-"
    ends = "" if entry["low"] is None else f" ({entry['low']:+.2f} to {entry['high']:+.2f})"
    return f"{entry[key]:+.2f}{ends}"
