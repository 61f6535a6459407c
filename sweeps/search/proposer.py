"""Which point a new trial gets. It follows from the ledger and the trial's number alone."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, islice
from random import Random
from typing import Any

from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.sweeps.file.spec import SearchSpec
from shiftsweep.sweeps.search.distributions import Distribution
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.pace import method_share, random_trials
from shiftsweep.sweeps.search.space import Params, Space
from shiftsweep.sweeps.search.wishes import MOST_DRAWS, Wish, fulfils, towards

_GUIDED_DRAWS = 4  # before a sampler that repeats itself gives way to chance


class Proposer:
    """It never repeats a point, so `search.trials` must not exceed the space's size."""

    def __init__(self, ledger: Ledger, space: Space, search: SearchSpec, warm: Sequence[Wish]) -> None:
        assert search.trials
        self._ledger, self._space, self._search, self._total = ledger, space, search, search.trials
        self._first: list[Wish] = list(search.first)
        self._warm = list(warm)
        self._by_method = Counter(dict.fromkeys(space.blocks, 0))
        self._share = method_share(self._total, len(space.blocks))
        self._tried: set[str] = set()
        self._grid: dict[str, Params] = {}  # the untried points
        self.listed: set[int] = set()  # the trials that `search.first` asked for
        if search.sampler == "grid":
            self._lay_out_grid()
        for record in ledger.records.values():
            if record.params:
                self._count(record.number, record.params)

    def propose(self, number: int) -> Params:
        point = next(filter(None, (self._fulfil(wish, number) for wish in self._wishes(number))))
        self._count(number, point)
        return point

    def _lay_out_grid(self) -> None:
        points = list(self._space.grid())
        if self._total < len(points):  # a part of a grid should not be one corner of it
            Random(self._search.seed).shuffle(points)
        else:
            self._share = 0
        self._grid = {self._identity(point): point for point in points}

    def _count(self, number: int, point: Mapping[str, Any]) -> None:
        self._tried.add(identity := self._identity(point))
        self._grid.pop(identity, None)
        self._by_method[point["method"]] += 1
        for wishes in (self._first, self._warm):
            if (wish := next((wish for wish in wishes if fulfils(point, wish)), None)) is not None:
                wishes.remove(wish)
                if wishes is self._first:
                    self.listed.add(number)
                return

    def _wishes(self, number: int) -> Iterator[Wish]:
        """The most urgent first. One that is passed over has no untried point, and is forgotten."""
        owed = sum(not trials for trials in self._by_method.values()) if self._share else 0
        for wishes in (self._first, self._warm if self._total - number > owed else []):
            while wishes:
                yield wishes[0]
                del wishes[0]
        for method, trials in sorted(self._by_method.items(), key=lambda entry: entry[1]):
            if trials < self._share:
                yield {"method": method}
                self._by_method[method] = self._share
        yield {}

    def _fulfil(self, wish: Wish, number: int) -> Params | None:
        if self._search.sampler == "grid":
            return next((point for point in self._grid.values() if fulfils(point, wish)), None)
        draws = (towards(wish, self._space, choose) for choose in self._choosers(number))
        points = islice(draws, MOST_DRAWS if wish else None)
        return next(
            (it for it in points if fulfils(it, wish) and self._identity(it) not in self._tried), None
        )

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
