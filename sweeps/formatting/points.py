"""Scores and their differences as people quote them: accuracy, F1 and exact match in points out of 100."""

_POINTS = {"accuracy": 100, "macro_f1": 100, "f1": 1, "exact_match": 1}  # in a unit of the metric


def has_points(metric: str) -> bool:
    return metric in _POINTS


def points_in(metric: str) -> int:
    return _POINTS.get(metric, 1)


def amount(value: float, metric: str, sign: str = "") -> str:
    """Format a score or a difference. A `sign` of `+` shows that of a positive value too."""
    if metric not in _POINTS:
        return f"{value:{sign}z.{2 if metric == 'perplexity' else 4}f}"
    points = value * _POINTS[metric]
    return f"{points:{sign}z.{2 if 0.005 <= abs(points) < 0.1 else 1}f}"


def with_unit(value: float, metric: str, sign: str = "") -> str:
    """Format a difference for a sentence, such as `+2.5 points of accuracy`."""
    return f"{amount(value, metric, sign)} {'points of' if metric in _POINTS else 'in'} {metric}"


def as_score(value: float, metric: str) -> str:
    """Format a score for a sentence, such as `81.5%`."""
    return amount(value, metric) + ("%" if metric in _POINTS else "")
