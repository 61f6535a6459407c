"""A sweep's scores, pooled by the kind and amount of augmentation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

import numpy as np

_MAX_RATIOS, _RATIO_BINS = 8, 5


class Run(NamedTuple):
    kind: str | None  # This is None without augmentation.
    ratio: float
    metrics: Mapping[str, float]


class Cell(TypedDict):
    kind: str | None
    ratio: float
    trials: int
    metrics: dict[str, Any]  # Each has a `mean`, `min` and `max`, or is None if no trial defines it.


def cells_of(runs: Sequence[Run], metrics: Sequence[str]) -> list[Cell]:
    """Group the runs by kind and ratio. Ratios from a range are pooled into bins of equal width."""
    ratios = {run.ratio for run in runs}
    width = max(ratios) / _RATIO_BINS if len(ratios) > _MAX_RATIOS else None
    pooled: dict[tuple[str, float], list[Run]] = defaultdict(list)
    for run in runs:
        pooled[run.kind or "", np.ceil(round(run.ratio / width, 9)) if width else run.ratio].append(run)
    return [
        Cell(
            kind=group[0].kind,
            ratio=round(fmean(run.ratio for run in group), 9),
            trials=len(group),
            metrics={name: _summarise(group, name) for name in metrics},
        )
        for _, group in sorted(pooled.items())
    ]


def _summarise(runs: Sequence[Run], metric: str) -> dict[str, float] | None:
    values = [run.metrics[metric] for run in runs if metric in run.metrics]
    return {"mean": fmean(values), "min": min(values), "max": max(values)} if values else None
