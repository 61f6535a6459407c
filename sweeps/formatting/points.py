"""Scores and their differences as people quote them: accuracy, F1 and exact match in points out of 100."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shiftsweep.analysis.metrics.builtin import METRICS


@dataclass(frozen=True)
class Unit:
    """The name of a metric and its `Metric.points`. As text, it is the name."""

    name: str
    points: float | None

    def __str__(self) -> str:
        return self.name

    def amount(self, value: float, sign: str = "") -> str:
        """Format a score or a difference. A `sign` of `+` shows that of a positive value too."""
        if self.points is None:
            return f"{value:{sign}z.{2 if self.name == 'perplexity' else 4}f}"
        points = value * self.points
        return f"{points:{sign}z.{2 if 0.005 <= abs(points) < 0.1 else 1}f}"

    def difference(self, value: float, sign: str = "") -> str:
        """Format a difference for a sentence, such as `+2.5 points of accuracy`."""
        return f"{self.amount(value, sign)} {'points of' if self.points else 'in'} {self.name}"

    def score(self, value: float) -> str:
        """Format a score for a sentence, such as `81.5%`."""
        return self.amount(value) + ("%" if self.points else "")


def verdict_unit(result: Mapping[str, Any], key: str = "metric") -> Unit:
    """Return the unit of a confirmation's metric. The result has `points` only for plug-in metrics."""
    name, points = result[key], result.get("points", {})
    return Unit(name, points[name] if name in points else METRICS[name].points)
