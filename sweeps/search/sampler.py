"""The sampler. A new trial's params follow from the ledger and the trial's number alone."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat
from random import Random
from typing import Any

from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.sweeps.config.arms import (
    PLAIN,
    arm_of,
    arms_of,
    is_plain,
    shared_settings,
)
from shiftsweep.sweeps.config.distributions import Distribution
from shiftsweep.sweeps.config.enqueued import MOST_DRAWS, EnqueuedParams, is_possible, matches, sample_with
from shiftsweep.sweeps.config.space import CHOICE, Params, Space
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.search.prior import Prior
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.patience import method_share, random_trials
from shiftsweep.sweeps.store.records import best_trial

_GUIDED_DRAWS = 4  # After this many repeats from TPE or GP, the draws are random.


class Sampler:
    """It wraps one of Optuna's samplers, and never repeats a trial's params.

    It keeps the comparison of methods fair. They start in turn on the same shared hyperparameters, and no
    method gets more trials than plain training, as long as that has untried params.
    """

    def __init__(
        self,
        ledger: Ledger,
        space: Space,
        search: SearchSpec,
        warm: Sequence[EnqueuedParams],
        prior: Prior | None,
    ) -> None:
        assert search.trials
        self._ledger, self._space, self._search, self._total = ledger, space, search, search.trials
        self._first: list[EnqueuedParams] = list(search.first)
        self._warm = list(warm)
        self._prior = prior if search.sampler in ("tpe", "gp") else None
        self.arms = arms_of(space.dimensions.__getitem__)
        self._open_arms = list(self.arms)  # These may still have untried params.
        self._share = method_share(self._total, len(self.arms))
        self._trials: Counter[str] = Counter()
        # This maps the shared hyperparameters of the trials so far to the arms that have had them.
        self._shared: dict[str, tuple[Params, set[str]]] = {}
        self._tried: set[str] = set()
        self._grid: dict[str, Params] = {}  # This has the untried params.
        self.listed: set[int] = set()  # `search.first` asked for these trials.
        if search.sampler == "grid":
            self._lay_out_grid()
        for record in ledger.records.values():
            if record.params:
                self._count(record.number, record.params)

    def propose(self, number: int) -> Params:
        params = (
            self._enqueued_params(number) or self._starting_params(number) or self._sampled_params(number)
        )
        self._count(number, params)
        return params

    def _lay_out_grid(self) -> None:
        candidates = list(self._space.grid())
        if self._total < len(candidates):  # A part of a grid should not be one corner of it.
            Random(self._search.seed).shuffle(candidates)
        else:
            self._open_arms = []  # The whole grid will run, so its order cannot be unfair.
        self._grid = {self._identity(params): params for params in candidates}

    def _count(self, number: int, params: Mapping[str, Any]) -> None:
        self._tried.add(identity := self._identity(params))
        self._grid.pop(identity, None)
        self._trials[arm_of(params)] += 1
        shared = self._shared_part(params)
        self._shared.setdefault(self._identity(shared), (shared, set()))[1].add(arm_of(params))
        for queue in (self._first, self._warm):
            for enqueued in queue:
                if matches(params, enqueued):
                    queue.remove(enqueued)
                    if queue is self._first:
                        self.listed.add(number)
                    return

    def _enqueued_params(self, number: int) -> Params | None:
        """Return the next params of `first` or of a warm start, skipping those that have been tried."""
        while self._first:
            if params := self._sample_untried(self._first[0], number):
                return params
            del self._first[0]
        untried_arms = [arm for arm in self._open_arms if not self._trials[arm]]
        if self._share and self._total - number <= len(untried_arms):
            return None
        while self._warm:
            if params := self._sample_untried(self._warm[0], number):
                return self._keep_plain_ahead(params, number)
            del self._warm[0]
        return None

    def _starting_params(self, number: int) -> Params | None:
        """Return params for the arm whose turn it is, until each has had its share of trials."""
        for arm in sorted(self._open_arms, key=lambda arm: self._trials[arm]):
            if self._trials[arm] < self._share:
                of_other_arms = [shared for shared, arms in self._shared.values() if arm not in arms]
                if params := self._params_of_arm(arm, of_other_arms, number):
                    return params
        return None

    def _sampled_params(self, number: int) -> Params:
        params = self._sample_untried({}, number)
        assert params
        return self._keep_plain_ahead(params, number)

    def _keep_plain_ahead(self, params: Params, number: int) -> Params:
        """Give the trial to plain training, if the sampled method would otherwise get ahead of it."""
        is_behind = self._trials[arm_of(params)] < self._trials[PLAIN]
        if is_plain(params) or is_behind or PLAIN not in self._open_arms:
            return params
        preferred = [self._shared_part(params)]
        # A method that leads may owe that to its hyperparameters, so plain training tries them first.
        if best := self._best_params():
            shared, arms = self._shared[self._identity(self._shared_part(best))]
            if PLAIN not in arms:
                preferred.insert(0, shared)
        return self._params_of_arm(PLAIN, preferred, number) or params

    def _params_of_arm(self, arm: str, preferred: Sequence[EnqueuedParams], number: int) -> Params | None:
        """Return untried params with the first of these shared hyperparameters that the arm can have."""
        for shared in (*preferred, {}):
            enqueued = {**shared, **self.arms[arm]}
            if is_possible(enqueued, self._space) and (params := self._sample_untried(enqueued, number, arm)):
                return params
        self._open_arms.remove(arm)
        return None

    def _sample_untried(self, enqueued: EnqueuedParams, number: int, arm: str | None = None) -> Params | None:
        candidates: Iterable[Params] = self._grid.values()
        if self._search.sampler != "grid":
            draws = (sample_with(enqueued, self._space, choose) for choose in self._choosers(number))
            candidates = islice(self._with_prior(draws, enqueued, number), MOST_DRAWS if enqueued else None)
        for params in candidates:
            is_new = self._identity(params) not in self._tried
            if is_new and matches(params, enqueued) and arm in (None, arm_of(params)):
                return params
        return None

    def _with_prior(self, draws: Iterator[Params], enqueued: EnqueuedParams, number: int) -> Iterator[Params]:
        """Let the prior choose its settings in the first draws. Later ones follow only after repeats."""
        rng = Random(derived_seed(self._search.seed, number, "prior"))
        # Methods that share settings count once. A few choices of those can serve many trials of one method.
        tried = max([len(self._shared), *self._trials.values()])
        if self._prior and self._prior.decides(tried, self._best_params(), rng):
            for params in islice(draws, _GUIDED_DRAWS):
                dimensions = self._space.plain[params.get(CHOICE, 0)].dimensions
                free = {
                    name: distribution
                    for name, distribution in dimensions.items()
                    if not distribution.is_fixed and name not in enqueued
                }
                yield params | self._prior.draw(params, free, not tried, rng)
        yield from draws

    def _best_params(self) -> Mapping[str, Any] | None:
        best = best_trial(self._ledger.records.values(), self._ledger.directions)
        return best.params if best else None

    def _shared_part(self, params: Mapping[str, Any]) -> Params:
        shared = shared_settings(params)
        return {name: shared[name] for name in self._space.searched if name in shared and name != CHOICE}

    def _choosers(self, number: int) -> Iterator[Callable[[str, Distribution], Any]]:
        for attempt in range(_GUIDED_DRAWS if self._search.sampler != "random" else 0):
            yield self._chooser(
                self._optuna_sampler(derived_seed(self._search.seed, number, attempt)), number
            )
        random_chooser = self._chooser(RandomSampler(derived_seed(self._search.seed, number)), number)
        yield from repeat(random_chooser)

    def _optuna_sampler(self, seed: int) -> BaseSampler:
        startup = random_trials(len(self._space.searched))
        if self._search.sampler == "gp":
            return GPSampler(seed=seed, n_startup_trials=startup, warn_independent_sampling=False)
        return TPESampler(seed=seed, n_startup_trials=startup, multivariate=True, group=True)

    def _chooser(self, sampler: BaseSampler, number: int) -> Callable[[str, Distribution], Any]:
        """Return a function that suggests values without storing them, so that a draw can be rejected."""
        study, trial = self._ledger.study, self._ledger.frozen(number)
        joint = sampler.sample_relative(study, trial, sampler.infer_relative_search_space(study, trial))

        def choose(name: str, distribution: Distribution) -> Any:
            key = self._space.optuna_name(name, distribution)
            if key in joint and distribution.holds_optuna(joint[key]):
                return distribution.from_optuna(joint[key])
            return distribution.from_optuna(
                sampler.sample_independent(study, trial, key, distribution.for_optuna())
            )

        return choose

    def _identity(self, params: Mapping[str, Any]) -> str:
        values = (params.get(name) for name in self._space.searched)
        return json.dumps(
            [float(value) if isinstance(value, int) else value for value in values], sort_keys=True
        )
