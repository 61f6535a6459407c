"""Enqueued params: the values that `search.first`, a warm start or a method's turn fixes for a trial."""

from collections.abc import Callable, Mapping
from random import Random
from typing import Any

from shiftsweep.sweeps.config.distributions import Distribution, draw, holds
from shiftsweep.sweeps.config.space import Params, Space

EnqueuedParams = Mapping[str, Any]

# An enqueued value may depend on a draw that is not fixed, as a method's setting depends on `method`.
MOST_DRAWS = 2000


def matches(params: Mapping[str, Any], enqueued: EnqueuedParams) -> bool:
    return all(name in params and params[name] == value for name, value in enqueued.items())


def sample_with(
    enqueued: EnqueuedParams, space: Space, suggest: Callable[[str, Distribution], Any]
) -> Params:
    """Sample a trial's params, with the enqueued values wherever the other draws allow them."""

    def choose(name: str, distribution: Distribution) -> Any:
        if name in enqueued and holds(distribution, enqueued[name]):
            return enqueued[name]
        return suggest(name, distribution)

    return space.sample(choose)


def is_possible(enqueued: EnqueuedParams, space: Space) -> bool:
    rng = Random(0)
    for _ in range(MOST_DRAWS):
        if matches(sample_with(enqueued, space, lambda _name, values: draw(values, rng)), enqueued):
            return True
    return False
