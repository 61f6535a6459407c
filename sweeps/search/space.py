"""The search space: a distribution for every setting, by its dotted name."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from shiftsweep.sweeps.search.distributions import Distribution

Params = dict[str, Any]


@dataclass(frozen=True)
class Space:
    dimensions: Mapping[str, Distribution]
    blocks: Mapping[str, str]  # for each value of `method`, the key of its block

    @property
    def searched(self) -> list[str]:
        return [name for name, distribution in self.dimensions.items() if not distribution.is_fixed]

    def candidates(self, name: str) -> list[Any]:
        """The choices of a setting, or the two ends of its range."""
        return list(self.dimensions[name].extremes)

    def sample(self, choose: Callable[[str, Distribution], Any]) -> Params:
        """One point. `choose` is asked for each searched setting that applies to the point's method."""

        def value(name: str) -> Any:
            distribution = self.dimensions[name]
            return distribution.extremes[0] if distribution.is_fixed else choose(name, distribution)

        method = value("method")
        return {name: method if name == "method" else value(name) for name in self._names_for(method)}

    def grid_size(self) -> int:
        sizes = (map(len, self._axes(method).values()) for method in self.blocks)
        return sum(map(math.prod, sizes))

    def grid(self) -> Iterator[Params]:
        for method in self.blocks:
            axes = self._axes(method)
            yield from (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))

    def _axes(self, method: str) -> dict[str, Any]:
        return {name: self.dimensions[name].values for name in self._names_for(method)} | {"method": [method]}

    def _names_for(self, method: str) -> list[str]:
        others = set(self.blocks.values()) - {self.blocks[method]}
        return [name for name in self.dimensions if name.partition(".")[0] not in others]


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted names as blocks. Only the first dot counts, as a domain's name may have its own."""
    blocks: dict[str, Any] = {}
    for name, value in flat.items():
        block, dot, key = name.partition(".")
        if dot:
            blocks.setdefault(block, {})[key] = value
        else:
            blocks[name] = value
    return blocks
