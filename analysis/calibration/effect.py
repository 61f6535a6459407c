"""A sweep's scores by kind and amount of augmentation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

import numpy as np

_MOST_RATIOS, _STRETCHES = 8, 5


class Run(NamedTuple):
    kind: str | None  # None without augmentation
    ratio: float
    metrics: Mapping[str, float]


class Cell(TypedDict):
    kind: str | None
    ratio: float
    trials: int
    metrics: dict[str, Any]  # each has a `mean`, `min` and `max`, or is None if no trial defines it


def cells_of(runs: Sequence[Run], metrics: Sequence[str]) -> list[Cell]:
    """Ratios that were drawn from a range are pooled, in stretches of equal width."""
    ratios = {run.ratio for run in runs}
    width = max(ratios) / _STRETCHES if len(ratios) > _MOST_RATIOS else None
    pooled: dict[tuple[str, float], list[Run]] = defaultdict(list)
    for run in runs:
        pooled[run.kind or "", np.ceil(round(run.ratio / width, 9)) if width else run.ratio].append(run)
    return [
        Cell(
            kind=own[0].kind,
            ratio=round(fmean(run.ratio for run in own), 9),
            trials=len(own),
            metrics={name: _spread([r.metrics[name] for r in own if name in r.metrics]) for name in metrics},
        )
        for _, own in sorted(pooled.items())
    ]


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    return {"mean": fmean(values), "min": min(values), "max": max(values)} if values else None
