"""Which point a new trial gets. It follows from the ledger and the trial's number alone."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from random import Random
from typing import Any

from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.sweeps.config.arms import (
    AUGMENTED,
    PLAIN,
    PLAIN_SETTINGS,
    arm_of,
    arms_of,
    is_plain,
    shared_settings,
)
from shiftsweep.sweeps.config.distributions import Distribution
from shiftsweep.sweeps.config.enqueued import MOST_DRAWS, EnqueuedParams, fulfils, is_possible, towards
from shiftsweep.sweeps.config.space import CHOICE, Params, Space
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.patience import method_share, random_trials
from shiftsweep.sweeps.store.records import best_of

_GUIDED_DRAWS = 4  # before a sampler that repeats itself gives way to chance


class Sampler:
    """It never repeats a point, so `search.trials` must not exceed the space's size.

    It keeps the comparison of methods fair. They start in turn on the same shared hyperparameters, and no
    method gets more trials than plain training, as long as that has an untried point.
    """

    def __init__(
        self, ledger: Ledger, space: Space, search: SearchSpec, warm: Sequence[EnqueuedParams]
    ) -> None:
        assert search.trials
        self._ledger, self._space, self._search, self._total = ledger, space, search, search.trials
        self._first: list[EnqueuedParams] = list(search.first)
        self._warm = list(warm)
        self.arms = arms_of(space.dimensions["method"], space.dimensions["augment.ratio"])
        self._open_arms = list(self.arms)  # those that may still have an untried point
        self._share = method_share(self._total, len(self.arms))
        self._trials: Counter[str] = Counter()  # by arm
        # The shared hyperparameters of the trials so far, each with the arms that have had them.
        self._shared: dict[str, tuple[Params, set[str]]] = {}
        self._tried: set[str] = set()
        self._grid: dict[str, Params] = {}  # the untried points
        self.listed: set[int] = set()  # the trials that `search.first` asked for
        if search.sampler == "grid":
            self._lay_out_grid()
        for record in ledger.records.values():
            if record.params:
                self._count(record.number, record.params)

    def propose(self, number: int) -> Params:
        point = self._requested_point(number) or self._starting_point(number) or self._sampled_point(number)
        self._count(number, point)
        return point

    def _lay_out_grid(self) -> None:
        points = list(self._space.grid())
        if self._total < len(points):  # a part of a grid should not be one corner of it
            Random(self._search.seed).shuffle(points)
        else:
            self._open_arms = []  # every point will run, so their order is no matter of fairness
        self._grid = {self._identity(point): point for point in points}

    def _count(self, number: int, point: Mapping[str, Any]) -> None:
        self._tried.add(identity := self._identity(point))
        self._grid.pop(identity, None)
        self._trials[arm_of(point)] += 1
        shared = self._shared_part(point)
        self._shared.setdefault(self._identity(shared), (shared, set()))[1].add(arm_of(point))
        for wishes in (self._first, self._warm):
            if (wish := next((wish for wish in wishes if fulfils(point, wish)), None)) is not None:
                wishes.remove(wish)
                if wishes is self._first:
                    self.listed.add(number)
                return

    def _requested_point(self, number: int) -> Params | None:
        """Return the next point of `first` or of a warm start. One that has been tried is forgotten."""
        while self._first:
            if point := self._fulfil(self._first[0], number):
                return point
            del self._first[0]
        untried_arms = [arm for arm in self._open_arms if not self._trials[arm]]
        if self._share and self._total - number <= len(untried_arms):
            return None
        while self._warm:
            if point := self._fulfil(self._warm[0], number):
                return self._or_plain_point(point, number)
            del self._warm[0]
        return None

    def _starting_point(self, number: int) -> Params | None:
        """Return a point for the arm whose turn it is, until each has had its share."""
        for arm in sorted(self._open_arms, key=lambda arm: self._trials[arm]):
            if self._trials[arm] < self._share:
                of_other_arms = [shared for shared, arms in self._shared.values() if arm not in arms]
                if point := self._point_of_arm(arm, of_other_arms, number):
                    return point
        return None

    def _sampled_point(self, number: int) -> Params:
        point = self._fulfil({}, number)
        assert point
        return self._or_plain_point(point, number)

    def _or_plain_point(self, point: Params, number: int) -> Params:
        """Give the trial to plain training, if the point's method would otherwise get ahead of it."""
        if (
            is_plain(point)
            or PLAIN not in self._open_arms
            or self._trials[arm_of(point)] < self._trials[PLAIN]
        ):
            return point
        preferred = [self._shared_part(point)]
        # A method that leads may owe that to its hyperparameters, so plain training tries them first.
        if best := best_of(self._ledger.records.values(), self._ledger.directions):
            shared, arms = self._shared[self._identity(self._shared_part(best.params))]
            if PLAIN not in arms:
                preferred.insert(0, shared)
        return self._point_of_arm(PLAIN, preferred, number) or point

    def _point_of_arm(self, arm: str, preferred: Sequence[EnqueuedParams], number: int) -> Params | None:
        """Return an untried point with the first of these shared hyperparameters that the arm can have."""
        settings = PLAIN_SETTINGS if arm == PLAIN else {"method": PLAIN if arm == AUGMENTED else arm}
        for shared in (*preferred, {}):
            wish = {**shared, **settings}
            if is_possible(wish, self._space) and (point := self._fulfil(wish, number, arm)):
                return point
        self._open_arms.remove(arm)
        return None

    def _fulfil(self, wish: EnqueuedParams, number: int, arm: str | None = None) -> Params | None:
        points: Iterable[Params] = self._grid.values()
        if self._search.sampler != "grid":
            draws = (towards(wish, self._space, choose) for choose in self._choosers(number))
            points = islice(draws, MOST_DRAWS if wish else None)
        for point in points:
            if (
                fulfils(point, wish)
                and arm in (None, arm_of(point))
                and self._identity(point) not in self._tried
            ):
                return point
        return None

    def _shared_part(self, point: Mapping[str, Any]) -> Params:
        shared = shared_settings(point)
        return {name: shared[name] for name in self._space.searched if name in shared and name != CHOICE}

    def _choosers(self, number: int) -> Iterator[Callable[[str, Distribution], Any]]:
        for attempt in range(_GUIDED_DRAWS if self._search.sampler != "random" else 0):
            yield self._chooser(self._guided(derived_seed(self._search.seed, number, attempt)), number)
        by_chance = self._chooser(RandomSampler(derived_seed(self._search.seed, number)), number)
        yield from (by_chance for _ in count())

    def _guided(self, seed: int) -> BaseSampler:
        startup = random_trials(len(self._space.searched))
        if self._search.sampler == "gp":
            return GPSampler(seed=seed, n_startup_trials=startup, warn_independent_sampling=False)
        return TPESampler(seed=seed, n_startup_trials=startup, multivariate=True, group=True)

    def _chooser(self, sampler: BaseSampler, number: int) -> Callable[[str, Distribution], Any]:
        """It draws as an Optuna trial does, but stores nothing, so that a draw can be turned down."""
        study, trial = self._ledger.study, self._ledger.frozen(number)
        joint = sampler.sample_relative(study, trial, sampler.infer_relative_search_space(study, trial))

        def choose(name: str, distribution: Distribution) -> Any:
            key, own = self._space.optuna_name(name, distribution), distribution.for_optuna()
            is_drawn = key in joint and own._contains(own.to_internal_repr(joint[key]))
            value = joint[key] if is_drawn else sampler.sample_independent(study, trial, key, own)
            return distribution.from_optuna(value)

        return choose

    def _identity(self, point: Mapping[str, Any]) -> str:
        values = (point.get(name) for name in self._space.searched)
        return json.dumps([float(it) if isinstance(it, int) else it for it in values], sort_keys=True)
