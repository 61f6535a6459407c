"""Enqueued params: the values that `search.first`, a warm start or a method's turn fixes for a trial."""

from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any

from shiftsweep.infra.errors import suggest
from shiftsweep.sweeps.config.distributions import Distribution, draw, holds, is_distribution
from shiftsweep.sweeps.config.document import Document, Keys
from shiftsweep.sweeps.config.params import checked_value
from shiftsweep.sweeps.config.space import CHOICE, Params, Space
from shiftsweep.sweeps.config.validation import quote_value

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


def read_first(document: Document, entries: list[dict[str, Any]], space: Space) -> list[Params]:
    """Return the enqueued params of each entry, with dotted names and normalised values."""
    return [
        _read_entry(document, ("search", "first", index), entry, space) for index, entry in enumerate(entries)
    ]


def _read_entry(document: Document, keys: Keys, entry: Mapping[str, Any], space: Space) -> Params:
    enqueued = {}
    for name, written in _flatten(entry, space):
        try:
            enqueued[name] = _read_value(name, written, space)
        except ValueError as error:
            raise document.error((*keys, name), str(error)) from None
    if not is_possible(enqueued, space):
        raise document.error(
            keys,
            f"has {quote_value(enqueued, most=300)}, but no trial can have all these. Remove those that "
            "have no effect beside the others, or that belong to another group of `params.choice`.",
        )
    return enqueued


def _flatten(entry: Mapping[str, Any], space: Space) -> Iterator[tuple[str, Any]]:
    for name, value in entry.items():
        if isinstance(value, dict) and any(known.startswith(f"{name}.") for known in space.dimensions):
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            yield name, value


def _read_value(name: str, written: Any, space: Space) -> Any:
    if name not in space.dimensions:
        raise ValueError(f"is not a setting of this sweep. {suggest(name, space.dimensions)}")
    if is_distribution(written):
        raise ValueError("is a distribution, but must be one value. Leave it out to have it sampled.")
    value = written if name == CHOICE else checked_value(name, written, space)
    if not holds(allowed := space.dimensions[name], value):
        raise ValueError(
            f"is {quote_value(value)}, but the sweep has {quote_value(allowed.written())}. "
            "Change one to fit the other."
        )
    return value
