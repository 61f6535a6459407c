"""The distributions of hyperparameters. A fixed value is a choice with one option."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

KINDS = ("choice", "uniform", "log_uniform", "int")


@dataclass(frozen=True)
class Choice:
    values: Sequence[Any]

    @property
    def is_fixed(self) -> bool:
        return len(self.values) == 1

    @property
    def extremes(self) -> Sequence[Any]:
        return self.values

    def covers(self, other: "Distribution") -> bool:
        return other.values is not None and all(value in self.values for value in other.values)

    def written(self) -> Any:
        return self.values[0] if self.is_fixed else {"choice": list(self.values)}

    def for_optuna(self) -> BaseDistribution:
        return CategoricalDistribution([self.to_optuna(value) for value in self.values])

    def to_optuna(self, value: Any) -> Any:
        return json.dumps(value, sort_keys=True) if isinstance(value, list | dict) else value

    def from_optuna(self, stored: Any) -> Any:
        return next(value for value in self.values if self.to_optuna(value) == stored)

    def holds_optuna(self, stored: Any) -> bool:
        return any(self.to_optuna(value) == stored for value in self.values)


@dataclass(frozen=True)
class Range:
    """A range of numbers, which includes both its ends."""

    kind: str
    low: float
    high: float

    @property
    def is_fixed(self) -> bool:
        return False

    @property
    def values(self) -> Sequence[int] | None:
        """The whole numbers in the range, or None if it is continuous."""
        return range(int(self.low), int(self.high) + 1) if self.kind == "int" else None

    @property
    def extremes(self) -> Sequence[Any]:
        return self.low, self.high

    def covers(self, other: "Distribution") -> bool:
        return all(map(self.holds_optuna, other.extremes)) and (
            self.values is None or other.values is not None
        )

    def written(self) -> Any:
        return {self.kind: [self.low, self.high]}

    def for_optuna(self) -> BaseDistribution:
        if self.kind == "int":
            return IntDistribution(int(self.low), int(self.high))
        return FloatDistribution(self.low, self.high, log=self.kind == "log_uniform")

    def to_optuna(self, value: Any) -> Any:
        return value

    def from_optuna(self, stored: Any) -> Any:
        return stored

    def holds_optuna(self, value: object) -> bool:
        if not isinstance(value, int | float):
            return False
        return self.low <= value <= self.high and (self.kind != "int" or value == int(value))


Distribution = Choice | Range


def is_distribution(written: object) -> bool:
    return isinstance(written, dict) and len(written) == 1 and next(iter(written)) in KINDS


def from_written(written: Any) -> Distribution:
    """Return the distribution that `written` has serialised. It is not validated again."""
    if not is_distribution(written):
        return Choice([written])
    ((kind, values),) = written.items()
    return Choice(values) if kind == "choice" else Range(kind, *values)


def spanning(distributions: Sequence[Distribution]) -> Distribution:
    """Return the narrowest distribution that covers them all, except for a null beside a range."""
    values = [value for distribution in distributions for value in distribution.extremes]
    if not (
        kinds := [distribution.kind for distribution in distributions if isinstance(distribution, Range)]
    ):
        return Choice([value for index, value in enumerate(values) if value not in values[:index]])
    numbers = [value for value in values if isinstance(value, int | float)]
    if "log_uniform" in kinds and min(numbers) > 0:
        return Range("log_uniform", min(numbers), max(numbers))
    is_whole = set(kinds) == {"int"} and all(number == int(number) for number in numbers)
    return Range("int" if is_whole else "uniform", min(numbers), max(numbers))


def holds(distribution: Distribution, value: object) -> bool:
    return distribution.covers(Choice([value]))


def draw(distribution: Distribution, rng: Random) -> Any:
    """Return a uniform draw, which is much cheaper than asking Optuna."""
    values = distribution.values
    return rng.choice(values) if values else rng.uniform(*distribution.extremes)
