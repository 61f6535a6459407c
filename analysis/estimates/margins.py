"""The margin of a label-free estimate, most of which is bias that no resampling of rows can show.

The constants cover 92% of the errors on the development domains of docs/reference/studies.md.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from shiftsweep.analysis.estimates.sides import WeightedScore

_BASE = {"accuracy": 0.113, "macro_f1": 0.14}
_PER_FALL, _PER_GAP = 0.52, 0.11
_WITHOUT_CONFIDENCE = {"accuracy": 0.24, "macro_f1": 0.28}
_DEVIATIONS = 0.7  # The margin of any other metric is this many standard deviations of the source's rows.


def measured_margin(
    name: str,
    metric: WeightedScore,
    values: Mapping[str, float],
    accuracies: Mapping[str, float],
    rows: Mapping[str, int],
) -> float:
    """Return the margin of the first of `values`. `accuracies` are the estimates from confidence, if any."""
    moved = abs(next(iter(values.values())) - values["source"])
    by_chance = math.sqrt(1 / rows["source"] + 1 / rows["target"])  # Two standard errors are at most this.
    if name not in _BASE:
        return metric.deviation * max(_DEVIATIONS, 2 * by_chance) + _PER_FALL * moved
    if "doc" not in accuracies:
        return max(_WITHOUT_CONFIDENCE[name] + _PER_FALL * moved, by_chance)
    # Macro-F1 falls short of accuracy where a class is rare or weak, and can then move further.
    unevenness = abs(accuracies["source"] - values["source"])
    return max(_BASE[name] + _PER_FALL * moved + _PER_GAP * share_gap(accuracies) + unevenness, by_chance)


def share_gap(values: Mapping[str, float]) -> float:
    """Return a sign of other class shares on the target: COT assumes the source's, and DoC does not."""
    return abs(values["cot"] - values["doc"]) if "cot" in values else 0.0


def set_intervals(entry: dict[str, Any], lead: str, margin: float) -> None:
    """Give every estimate the leading one's interval, widened to its own value and sampling range."""
    centre = entry["estimates"][lead]["value"]
    low, high = np.clip([centre - margin, centre + margin], *entry["bounds"]).tolist()
    for estimate in entry["estimates"].values():
        if estimate["value"] is not None:
            own = [
                end
                for key in ("value", "sampling_low", "sampling_high")
                if (end := estimate[key]) is not None
            ]
            estimate |= {"low": min(low, *own), "high": max(high, *own)}
    entry |= {"lead": lead, "margin": margin}
