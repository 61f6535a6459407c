"""The Pareto front: the points that no other point beats on every objective."""

from collections.abc import Sequence


def pareto_front(costs: Sequence[Sequence[float]]) -> set[int]:
    """Return the indices of the undominated points. Lower is better in each coordinate."""
    front: list[int] = []
    # In this order a point can only be dominated by an earlier one.
    for index in sorted(range(len(costs)), key=lambda index: tuple(costs[index])):
        if not any(_dominates(costs[other], costs[index]) for other in front):
            front.append(index)
    return set(front)


def _dominates(one: Sequence[float], other: Sequence[float]) -> bool:
    return tuple(one) != tuple(other) and all(a <= b for a, b in zip(one, other, strict=True))
