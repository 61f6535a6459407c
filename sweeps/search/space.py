"""The search space: a distribution for every setting, by its dotted name."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from shiftsweep.sweeps.search.distributions import Distribution
from shiftsweep.trainables.settings import UnusedWhen

Params = dict[str, Any]


@dataclass(frozen=True)
class Space:
    """A setting comes after those that decide whether it is used, and a point lacks the unused ones."""

    dimensions: Mapping[str, Distribution]
    blocks: Mapping[str, str]  # for each value of `method`, the key of its block
    unused_when: UnusedWhen

    @property
    def searched(self) -> list[str]:
        return [name for name, found in self.dimensions.items() if not found.is_fixed and self.is_used(name)]

    def is_used(self, name: str) -> bool:
        """Whether any point can have this setting."""
        return name in self.dimensions and not any(
            all(value in values for value in self.candidates(other))
            for other, values in self.unused_when.get(name, {}).items()
        )

    def candidates(self, name: str) -> list[Any]:
        """The choices of a setting, or the two ends of its range."""
        return list(self.dimensions[name].extremes)

    def sample(self, choose: Callable[[str, Distribution], Any]) -> Params:
        """One point. `choose` is asked for each searched setting that the point uses."""
        point: Params = {}
        for name, distribution in self.dimensions.items():
            if self._applies(name, point):
                point[name] = (
                    distribution.extremes[0] if distribution.is_fixed else choose(name, distribution)
                )
        return point

    def grid_size(self) -> int:
        return sum(math.prod(map(len, axes.values())) for axes in self._subgrids())

    def grid(self) -> Iterator[Params]:
        for axes in self._subgrids():
            yield from (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))

    def _subgrids(self) -> list[dict[str, Any]]:
        """The axes for each combination of the settings that decide which others are used."""
        deciding = {other for rules in self.unused_when.values() for other in rules}
        decided: list[Params] = [{}]
        for name in (name for name in self.dimensions if name in deciding):
            values = self.dimensions[name].values or ()
            decided = [
                point | more
                for point in decided
                for more in ([{name: value} for value in values] if self._applies(name, point) else [{}])
            ]
        return [
            {
                name: [point[name]] if name in point else distribution.values
                for name, distribution in self.dimensions.items()
                if self._applies(name, point)
            }
            for point in decided
        ]

    def _applies(self, name: str, point: Params) -> bool:
        rules = self.unused_when.get(name, {})
        return not any(other in point and point[other] in values for other, values in rules.items())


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
