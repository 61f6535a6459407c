"""Scores and their differences as people quote them: accuracy, F1 and exact match in points out of 100."""

from shiftsweep.analysis.metrics.builtin import METRICS


def points_in(metric: str) -> float | None:
    """Return the points in one unit of a metric, or None if it is not quoted in points."""
    return METRICS[metric].points if metric in METRICS else None


def amount(value: float, metric: str, sign: str = "") -> str:
    """Format a score or a difference. A `sign` of `+` shows that of a positive value too."""
    if (unit := points_in(metric)) is None:
        return f"{value:{sign}z.{2 if metric == 'perplexity' else 4}f}"
    points = value * unit
    return f"{points:{sign}z.{2 if 0.005 <= abs(points) < 0.1 else 1}f}"


def with_unit(value: float, metric: str, sign: str = "") -> str:
    """Format a difference for a sentence, such as `+2.5 points of accuracy`."""
    return f"{amount(value, metric, sign)} {'points of' if points_in(metric) else 'in'} {metric}"


def as_score(value: float, metric: str) -> str:
    """Format a score for a sentence, such as `81.5%`."""
    return amount(value, metric) + ("%" if points_in(metric) else "")
