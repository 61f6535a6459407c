"""The search space: a distribution for every setting, by its dotted name."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from optuna.distributions import BaseDistribution

from shiftsweep.sweeps.config.distributions import Choice, Distribution, holds, spanning
from shiftsweep.trainables.settings import UnusedWhen

Params = dict[str, Any]

CHOICE = "choice"  # the key that lists groups of settings, and the setting that says which a point is from


@dataclass(frozen=True)
class Space:
    """A setting comes after those that decide whether it is used, and a point lacks the unused ones.

    Where settings are coupled, a point is from one of the `groups`, and `dimensions` only span theirs.
    """

    dimensions: Mapping[str, Distribution]
    blocks: Mapping[str, str]  # for each value of `method`, the key of its block
    unused_when: UnusedWhen
    groups: Sequence["Space"] = ()
    # The rate of the points with LoRA, if the file gives no rate and only some points have LoRA.
    lora_rate: float | None = None

    @classmethod
    def of(cls, groups: Sequence["Space"]) -> "Space":
        if len(groups) == 1:
            return groups[0]
        dimensions: dict[str, Distribution] = {CHOICE: Choice(list(range(len(groups))))}
        for name in dict.fromkeys(name for group in groups for name in group.dimensions):
            having = [group for group in groups if name in group.dimensions]
            using = [group for group in having if group.is_used(name)]
            dimensions[name] = spanning([group.dimensions[name] for group in using or having])
        return cls(dimensions, {m: key for group in groups for m, key in group.blocks.items()}, {}, groups)

    @property
    def plain(self) -> Sequence["Space"]:
        """Its groups, or else itself."""
        return self.groups or [self]

    @cached_property
    def searched(self) -> list[str]:
        return [name for name, found in self.dimensions.items() if not found.is_fixed and self.is_used(name)]

    def is_used(self, name: str) -> bool:
        """Whether any point can have this setting."""
        if self.groups:
            return name == CHOICE or any(group.is_used(name) for group in self.groups)
        return name in self.dimensions and not any(
            all(value in values for value in self.candidates(other))
            for other, values in self.unused_when.get(name, {}).items()
        )

    def candidates(self, name: str) -> list[Any]:
        """The choices of a setting, or the two ends of its range."""
        return list(self.dimensions[name].extremes)

    def sample(self, choose: Callable[[str, Distribution], Any]) -> Params:
        """One point. `choose` is asked for each searched setting that the point uses."""
        if self.groups:
            index = choose(CHOICE, self.dimensions[CHOICE])
            return {CHOICE: index, **self.groups[index].sample(choose)}
        point: Params = {}
        for name, distribution in self.dimensions.items():
            if self._applies(name, point):
                point[name] = (
                    distribution.extremes[0] if distribution.is_fixed else choose(name, distribution)
                )
        return self._with_lora_rate(point)

    def optuna_name(self, name: str, distribution: Distribution) -> str:
        """Optuna allows a name one distribution, so those that differ between groups each get their own."""
        own = [group.dimensions.get(name) for group in self.groups]
        return name if distribution == self.dimensions[name] else f"{name}@{own.index(distribution)}"

    def for_optuna(self, point: Params) -> dict[str, tuple[Any, BaseDistribution]]:
        """The values that were drawn for a point, each with its distribution."""
        dimensions = self.dimensions
        if self.groups:
            dimensions = {CHOICE: dimensions[CHOICE], **self.groups[point[CHOICE]].dimensions}
        return {
            self.optuna_name(name, found): (found.to_optuna(point[name]), found.for_optuna())
            for name, found in dimensions.items()
            if name in point and not found.is_fixed and holds(found, point[name])
        }

    def size(self) -> float:
        """The number of points, which a continuous range makes infinite."""
        if any(group.dimensions[name].values is None for group in self.plain for name in group.searched):
            return math.inf
        return sum(math.prod(map(len, axes.values())) for axes in self._subgrids())

    def repeats_recipes(self) -> bool:
        """Whether trials are to be expected that differ only in their seed."""
        return "seed" in self.searched and math.isfinite(self.size())

    def grid(self) -> Iterator[Params]:
        for axes in self._subgrids():
            for values in product(*axes.values()):
                point = dict(zip(axes, values, strict=True))
                yield self.plain[point.get(CHOICE, 0)]._with_lora_rate(point)

    def written(self) -> dict[str, Any]:
        """As `params` of a sweep file, but with `model`."""
        own = [group._written_settings() for group in self.plain]
        common = {
            name: value
            for name, value in own[0].items()
            if all(name in it and it[name] == value for it in own)
        }
        rests = [{name: value for name, value in it.items() if name not in common} for it in own]
        return nested(common) | ({CHOICE: rests} if self.groups else {})

    def _written_settings(self) -> dict[str, Any]:
        settings = {name: distribution.written() for name, distribution in self.dimensions.items()}
        if self.lora_rate:
            del settings["learning_rate"]  # no one value says it
        return settings

    def _with_lora_rate(self, point: Params) -> Params:
        if self.lora_rate and point["lora.rank"]:
            return point | {"learning_rate": self.lora_rate}
        return point

    def _subgrids(self) -> list[dict[str, Any]]:
        """The axes for each combination of the settings that decide which others are used."""
        if self.groups:
            return [{CHOICE: [at]} | axes for at, own in enumerate(self.groups) for axes in own._subgrids()]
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


def without_seed(params: Mapping[str, Any]) -> Params:
    """Return a point's recipe. The number of its group is left out too, as it changes nothing in a run."""
    return {name: value for name, value in params.items() if name not in ("seed", CHOICE)}


def frozen(value: object) -> object:
    """Return a hashable form of a value, in which 3 equals 3.0."""
    if isinstance(value, Mapping):
        return frozenset((key, frozen(inner)) for key, inner in value.items())
    return tuple(map(frozen, value)) if isinstance(value, list) else value
