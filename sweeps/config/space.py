"""The search space: a distribution for every hyperparameter, by its dotted name."""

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

CHOICE = "choice"  # This key lists the groups. In a trial's params, it holds the index of its group.
# Stored sweeps may lack these settings, and then have the values that turn them off.
ADDED_SETTINGS = {
    "early_stopping.every": 0.0,
    "pretrain.epochs": 0.0,
    "class_shares": "none",
    "gradient_checkpointing": False,
}


@dataclass(frozen=True)
class Space:
    """A conditional search space. A trial's params lack the hyperparameters that have no effect in it.

    A hyperparameter comes after those that decide whether it is used. With `params.choice`, a trial is
    sampled from one of the `groups`, and `dimensions` only span theirs.
    """

    dimensions: Mapping[str, Distribution]
    blocks: Mapping[str, str]  # This maps each value of `method` to the key of its block.
    unused_when: UnusedWhen
    groups: Sequence["Space"] = ()
    # Trials with LoRA get this learning rate, if the file gives none and only some trials use LoRA.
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
        """The groups, or the space itself if it has none."""
        return self.groups or [self]

    @cached_property
    def searched(self) -> list[str]:
        return [
            name
            for name, distribution in self.dimensions.items()
            if not distribution.is_fixed and self.is_used(name)
        ]

    def is_used(self, name: str) -> bool:
        """Return whether any trial can have this hyperparameter."""
        if self.groups:
            return name == CHOICE or any(group.is_used(name) for group in self.groups)
        return name in self.dimensions and not any(
            all(value in values for value in self.candidates(other))
            for other, values in self.unused_when.get(name, {}).items()
        )

    def candidates(self, name: str) -> list[Any]:
        """Return the choices of a hyperparameter, or the two ends of its range."""
        return list(self.dimensions[name].extremes)

    def sample(self, choose: Callable[[str, Distribution], Any]) -> Params:
        """Return a trial's params. `choose` is asked for each searched hyperparameter that it uses."""
        if self.groups:
            index = choose(CHOICE, self.dimensions[CHOICE])
            return {CHOICE: index, **self.groups[index].sample(choose)}
        params: Params = {}
        for name, distribution in self.dimensions.items():
            if self._applies(name, params):
                params[name] = (
                    distribution.extremes[0] if distribution.is_fixed else choose(name, distribution)
                )
        return self._with_lora_rate(params)

    def optuna_name(self, name: str, distribution: Distribution) -> str:
        """Return a name for Optuna, which allows each name only one distribution across the groups."""
        by_group = [group.dimensions.get(name) for group in self.groups]
        return name if distribution == self.dimensions[name] else f"{name}@{by_group.index(distribution)}"

    def for_optuna(self, params: Params) -> dict[str, tuple[Any, BaseDistribution]]:
        """Return the values that were sampled for a trial, each with its distribution."""
        dimensions = self.dimensions
        if self.groups:
            dimensions = {CHOICE: dimensions[CHOICE], **self.groups[params[CHOICE]].dimensions}
        return {
            self.optuna_name(name, distribution): (
                distribution.to_optuna(params[name]),
                distribution.for_optuna(),
            )
            for name, distribution in dimensions.items()
            if name in params and not distribution.is_fixed and holds(distribution, params[name])
        }

    def size(self) -> float:
        """Return the number of distinct trials, which a continuous range makes infinite."""
        if any(group.dimensions[name].values is None for group in self.plain for name in group.searched):
            return math.inf
        return sum(math.prod(map(len, axes.values())) for axes in self._subgrids())

    def repeats_recipes(self) -> bool:
        """Return whether some trials are likely to differ only in their seed."""
        return "seed" in self.searched and math.isfinite(self.size())

    def grid(self) -> Iterator[Params]:
        for axes in self._subgrids():
            for values in product(*axes.values()):
                params = dict(zip(axes, values, strict=True))
                yield self.plain[params.get(CHOICE, 0)]._with_lora_rate(params)

    def written(self) -> dict[str, Any]:
        """Return the space as the `params` of a sweep file, with `model` among them."""
        groups = [group._written_settings() for group in self.plain]
        common = {}
        for name, value in groups[0].items():
            if all(name in group and group[name] == value for group in groups):
                common[name] = value
        rests = [{name: group[name] for name in group if name not in common} for group in groups]
        return nest(common) | ({CHOICE: rests} if self.groups else {})

    def _written_settings(self) -> dict[str, Any]:
        settings = {name: distribution.written() for name, distribution in self.dimensions.items()}
        if self.lora_rate:
            del settings["learning_rate"]  # It differs between the trials.
        return settings

    def _with_lora_rate(self, params: Params) -> Params:
        if self.lora_rate and params["lora.rank"]:
            return params | {"learning_rate": self.lora_rate}
        return params

    def _subgrids(self) -> Iterator[dict[str, Any]]:
        """Yield a grid's axes for each combination of the hyperparameters that switch others on."""
        if self.groups:
            for index, group in enumerate(self.groups):
                yield from ({CHOICE: [index]} | axes for axes in group._subgrids())
            return
        deciding = {other for rules in self.unused_when.values() for other in rules}
        combinations: list[Params] = [{}]
        for name in [name for name in self.dimensions if name in deciding]:
            extended: list[Params] = []
            for params in combinations:
                values = self.dimensions[name].values or ()
                extended += [params | {name: v} for v in values] if self._applies(name, params) else [params]
            combinations = extended
        for params in combinations:
            names = [name for name in self.dimensions if self._applies(name, params)]
            yield {name: [params[name]] if name in params else self.dimensions[name].values for name in names}

    def _applies(self, name: str, params: Params) -> bool:
        rules = self.unused_when.get(name, {})
        return not any(other in params and params[other] in values for other, values in rules.items())


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted names into blocks. Only the first dot counts, as a domain's name may have dots."""
    blocks: dict[str, Any] = {}
    for name, value in flat.items():
        block, dot, key = name.partition(".")
        if dot:
            blocks.setdefault(block, {})[key] = value
        else:
            blocks[name] = value
    return blocks


def without_seed(params: Mapping[str, Any]) -> Params:
    """Return a trial's recipe. The index of its group is left out too, as it does not affect a run."""
    return {name: value for name, value in params.items() if name not in ("seed", CHOICE)}


def with_added_settings(stored: Mapping[str, Any]) -> Params:
    """Return stored params with the settings that did not exist yet, at the values that turn them off."""
    params = dict(stored)
    if params:
        for name, off in ADDED_SETTINGS.items():
            params.setdefault(name, off)
        if params.get("method") == "coral":
            params.setdefault("coral.unlabelled", None)
        if "class_weights" not in nest(params):
            params["class_weights"] = "none"
        if params.get("lora.rank"):
            params.setdefault("lora.target_modules", None)
    return params


def hashable(value: object) -> object:
    """Return a hashable form of a value, in which 3 equals 3.0."""
    if isinstance(value, Mapping):
        return frozenset((key, hashable(inner)) for key, inner in value.items())
    return tuple(map(hashable, value)) if isinstance(value, list) else value
