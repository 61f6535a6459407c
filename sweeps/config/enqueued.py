"""Parts of points: what `search.first`, a warm start or a method's turn asks of a trial."""

from collections.abc import Callable, Mapping
from random import Random
from typing import Any

from shiftsweep.sweeps.config.distributions import Distribution, draw, holds
from shiftsweep.sweeps.config.space import Params, Space

EnqueuedParams = Mapping[str, Any]

# A wish may depend on draws that it does not name, as a method's setting does on `method`.
MOST_DRAWS = 2000


def fulfils(point: Mapping[str, Any], wish: EnqueuedParams) -> bool:
    return all(name in point and point[name] == value for name, value in wish.items())


def towards(wish: EnqueuedParams, space: Space, choose: Callable[[str, Distribution], Any]) -> Params:
    """A point with the wished values wherever its draws allow them."""

    def wished(name: str, distribution: Distribution) -> Any:
        return wish[name] if name in wish and holds(distribution, wish[name]) else choose(name, distribution)

    return space.sample(wished)


def is_possible(wish: EnqueuedParams, space: Space) -> bool:
    chance = Random(0)
    points = (towards(wish, space, lambda _name, found: draw(found, chance)) for _ in range(MOST_DRAWS))
    return any(fulfils(point, wish) for point in points)
