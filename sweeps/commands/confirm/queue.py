"""The queue of a confirmation's runs. No sampler proposes them, and no pruner stops them."""

from collections.abc import Sequence

from shiftsweep.sweeps.config.space import hashable
from shiftsweep.sweeps.store.confirmations import Design, confirmations, runs_by_settings
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord


class ConfirmationQueue:
    def __init__(self, ledger: Ledger, design: Design, keeps_weights: bool) -> None:
        self._ledger = ledger
        known = runs_by_settings(ledger)
        runs = [(params, known.get(hashable(params))) for params in design.runs()]
        self._unfinished = [record.number for _, record in runs if record and not record.outcome]
        self._new = [params for params, record in runs if not record]
        designs = [confirmation.design for confirmation in confirmations(ledger) if keeps_weights]
        self._kept = {
            hashable(recipe.with_seed(stored.seeds[0]))
            for stored in designs
            for recipe in stored.recipes
            if recipe.trial is not None
        }
        self.total = len(runs)
        self.numbers = {record.number for _, record in runs if record}

    @property
    def has_next(self) -> bool:
        return bool(self._unfinished or self._new)

    def next_trial(self) -> int:
        if self._unfinished:
            return self._unfinished.pop(0)
        # A driver may have died between adding a run and noting its settings.
        blank = [number for number, record in self._ledger.records.items() if not record.params]
        number = blank[0] if blank else self._ledger.add()
        self._ledger.set_attributes(number, params=self._new.pop(0))
        self.numbers.add(number)
        return number

    def hand_back(self, number: int) -> None:
        self._unfinished.append(number)

    def should_prune(self, number: int, rung: int, objective: float) -> bool:
        return False

    def update_ranking(self) -> None:
        """Do nothing, since no run is chosen over another."""

    def keeping_weights(self, completed: Sequence[TrialRecord]) -> list[TrialRecord]:
        """Return the runs on the first seed, so that `export` has a model of every confirmed trial."""
        return [record for record in completed if hashable(record.params) in self._kept]
