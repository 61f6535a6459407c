"""Proposing trials and judging them at their rungs, through Optuna and with no memory but the ledger."""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optuna.samplers import BaseSampler, GPSampler, PartialFixedSampler, RandomSampler, TPESampler

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.sweeps.file.spec import SearchSpec
from shiftsweep.sweeps.search.distributions import Distribution
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.pruners import make_pruner
from shiftsweep.sweeps.search.records import TrialRecord, ranked
from shiftsweep.sweeps.search.space import Params, Space


class Searcher:
    """`search` must have its `trials` and `pruner` filled in."""

    def __init__(self, ledger: Ledger, space: Space, search: SearchSpec, keep: int) -> None:
        assert search.trials
        assert search.pruner
        self._ledger, self._space, self._search, self._total = ledger, space, search, search.trials
        self._keep = keep
        self._unfinished = [number for number, record in ledger.records.items() if not record.outcome]
        self._grid = self._untried_grid_points()
        ledger.study.pruner = make_pruner(search.pruner)

    @property
    def has_next(self) -> bool:
        return bool(self._unfinished) or len(self._ledger.records) < self._total

    def next_trial(self) -> int:
        """The number of an unfinished trial, or else of a new one. The ledger has its settings."""
        number = self._unfinished.pop(0) if self._unfinished else self._ledger.add()
        if not self._ledger.records[number].params:
            self._ledger.note(number, params=self._propose(number))
        return number

    def hand_back(self, number: int) -> None:
        self._unfinished.append(number)

    def should_prune(self, number: int, rung: int, objective: float) -> bool:
        if self._search.pruner == "none":
            return False
        trial = self._ledger.live(number)
        if trial.user_attrs.get("passed", 0) >= rung:
            return False  # judged before an interruption
        if rung not in self._ledger.study.get_trials(deepcopy=False)[number].intermediate_values:
            trial.report(objective, rung)
        if not self._leads_its_method(number) and trial.should_prune():
            return True
        self._ledger.note(number, passed=rung)
        return False

    def keeping_weights(self, completed: Sequence[TrialRecord]) -> list[TrialRecord]:
        return ranked(completed, self._ledger.directions)[: self._keep]

    def _leads_its_method(self, number: int) -> bool:
        """The first sound trial of each method runs to its end."""
        method = self._ledger.records[number].params["method"]
        return number == min(
            record.number
            for record in self._ledger.records.values()
            if record.params.get("method") == method and record.outcome != "failed"
        )

    def _propose(self, number: int) -> Params:
        imposed = next(self._grid) if self._search.sampler == "grid" else self._untried_method()
        fixed = {name: self._space.dimensions[name].to_optuna(value) for name, value in imposed.items()}
        self._ledger.study.sampler = PartialFixedSampler(fixed, self._sampler(number))
        trial = self._ledger.live(number)

        def choose(name: str, distribution: Distribution) -> Any:
            return distribution.from_optuna(trial._suggest(name, distribution.for_optuna()))

        return self._space.sample(choose)

    def _sampler(self, number: int) -> BaseSampler:
        seed = derived_seed(self._search.seed, number)
        # Optuna's ten random trials would leave a small sweep no guided ones.
        random_trials = min(10, max(4, 2 * len(self._space.searched)))
        if self._search.sampler == "tpe":
            return TPESampler(seed=seed, n_startup_trials=random_trials, multivariate=True, group=True)
        if self._search.sampler == "gp":
            return GPSampler(seed=seed, n_startup_trials=random_trials, warn_independent_sampling=False)
        return RandomSampler(seed)

    def _untried_method(self) -> Params:
        tried = {record.params.get("method") for record in self._ledger.records.values()}
        untried = [method for method in self._space.blocks if method not in tried]
        return {"method": untried[0]} if untried else {}

    def _untried_grid_points(self) -> Iterator[Params]:
        points = list(self._space.grid())
        if self._total < len(points):
            # A part of a grid should not be one corner of it.
            random.Random(self._search.seed).shuffle(points)
            first_of_method = {point["method"]: point for point in reversed(points)}
            points.sort(key=lambda point: first_of_method[point["method"]] is not point)
        tried = {self._identity(record.params) for record in self._ledger.records.values() if record.params}
        yield from (point for point in points if self._identity(point) not in tried)

    def _identity(self, params: Mapping[str, Any]) -> tuple[Any, ...]:
        dimensions = self._space.dimensions
        return tuple(dimensions[name].to_optuna(params.get(name)) for name in self._space.searched)
