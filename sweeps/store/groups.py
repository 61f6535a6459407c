"""The groups that a trial's method has reweighted, such as topics or domains."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.trainables.config import Group, group_metric

HEADINGS = ("group", "weight", "share", "loss", "baseline", "from", "top words")


def curve_of(record: TrialRecord, group: Group, what: str) -> dict[int, float]:
    """Return a group's `loss` or `weight` at each logged step."""
    name = f"train/{group_metric(group, what)}"
    return {point["step"]: point["metrics"][name] for point in record.history if name in point["metrics"]}


def weighted_groups(record: TrialRecord) -> list[dict[str, Any]]:
    """Return the groups with their latest loss and mean weight, with the heaviest first."""
    groups = [
        {
            **group,
            "loss": record.metrics.get(f"train/{group_metric(group, 'loss')}"),
            "weight": fmean(curve_of(record, group, "weight").values() or [1.0]),
        }
        for group in record.groups
    ]
    return sorted(groups, key=lambda group: -group["weight"])


def group_rows(groups: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    return [
        [
            group["name"],
            f"{group['weight']:.2f}",
            f"{group['share']:.1%}",
            *("" if group[name] is None else f"{group[name]:.4g}" for name in ("loss", "baseline")),
            listed(f"{domain} {share:.0%}" for domain, share in group["domains"].items() if share >= 0.005),
            " ".join(group["words"]),
        ]
        for group in groups
    ]
