"""The queue of a search's trials, which also prunes them. Its only state is the ledger."""

from collections.abc import Sequence

from shiftsweep.sweeps.config.arms import arm_of
from shiftsweep.sweeps.config.enqueued import EnqueuedParams
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.search.prior import Prior
from shiftsweep.sweeps.search.pruners import PRUNERS
from shiftsweep.sweeps.search.sampler import Sampler
from shiftsweep.sweeps.search.unlabelled import UnlabelledSelection
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.patience import has_stalled
from shiftsweep.sweeps.store.records import TrialRecord, in_keeping_order, rank_trials


class Searcher:
    """`search` must have its `trials` and `pruner` set. `warm` are the best params of an earlier sweep."""

    def __init__(
        self,
        ledger: Ledger,
        space: Space,
        search: SearchSpec,
        keep: int,
        warm: Sequence[EnqueuedParams] = (),
        selection: UnlabelledSelection | None = None,
        prior: Prior | None = None,
    ) -> None:
        assert search.trials
        assert search.pruner
        self._ledger, self._space, self._search, self._total = ledger, space, search, search.trials
        self._keep, self._warm, self._selection = keep, warm, selection
        self.update_ranking()  # A driver may have died between a trial's end and this.
        self._repeats_recipes = space.repeats_recipes()
        self._unfinished = [number for number, record in ledger.records.items() if not record.outcome]
        self._sampler = Sampler(ledger, space, search, warm, prior)
        ledger.study.pruner = PRUNERS[search.pruner]

    @property
    def has_next(self) -> bool:
        return bool(self._unfinished) or (
            len(self._ledger.records) < self._total
            and not has_stalled(self._ledger, self._search, len(self._sampler.arms), len(self._warm))
        )

    def next_trial(self) -> int:
        """Return the number of an unfinished trial, or else of a new one. The ledger has its params."""
        number = self._unfinished.pop(0) if self._unfinished else self._ledger.add()
        if not self._ledger.records[number].params:
            self._ledger.record_params(number, self._sampler.propose(number), self._space)
        return number

    def hand_back(self, number: int) -> None:
        self._unfinished.append(number)

    def should_prune(self, number: int, rung: int, objective: float) -> bool:
        if self._search.pruner == "none":
            return False
        trial = self._ledger.optuna_trial(number)
        if trial.user_attrs.get("passed", 0) >= rung:
            return False  # It was judged before an interruption.
        if rung not in self._ledger.frozen(number).intermediate_values:
            trial.report(objective, rung)
        is_spared = number in self._sampler.listed or self._leads_its_method(number, rung)
        if not is_spared and trial.should_prune():
            return True
        self._ledger.set_attributes(number, passed=rung)
        return False

    def update_ranking(self) -> None:
        if self._selection:
            self._selection.update(self._ledger)

    def keeping_weights(self, completed: Sequence[TrialRecord]) -> list[TrialRecord]:
        """Return those of the trials with weights that should keep them."""
        directions = self._ledger.directions
        is_over = not self.has_next and all(record.outcome for record in self._ledger.records.values())
        if self._selection:
            completed = [self._ledger.records[record.number] for record in completed]
            if self._keep and not is_over:  # Any trial that passes the guard may yet come first.
                order = in_keeping_order(completed, directions)
                return order[: self._keep] + [trial for trial in order[self._keep :] if trial.agreement]
        if not self._repeats_recipes:
            return in_keeping_order(completed, directions)[: self._keep]

        # A recipe's rank is open until all its seeds have run, so it takes no settled recipe's place.
        numbers = {record.number for record in completed}
        by_recipe: dict[object, list[TrialRecord]] = {record.recipe: [] for record in completed}
        for record in self._ledger.records.values():
            if record.outcome and record.recipe in by_recipe:
                by_recipe[record.recipe].append(record)
        seeds = len(self._space.dimensions["seed"].values or ())
        settled, held = [], []
        for trials in by_recipe.values():
            if is_over or len(trials) >= seeds:
                settled += trials
            elif self._keep:
                held += rank_trials([record for record in trials if record.number in numbers], directions)[:1]
        order = [record for record in in_keeping_order(settled, directions) if record.number in numbers]
        return order[: self._keep] + held

    def _leads_its_method(self, number: int, rung: int) -> bool:
        """Return whether a trial leads its method, since every method's best is run to its end."""
        records, sign = self._ledger.records, 1 if self._ledger.directions[0] == "maximize" else -1
        scores = {
            trial.number: sign * trial.intermediate_values[rung]
            for trial in self._ledger.study.get_trials(deepcopy=False)
            if rung in trial.intermediate_values
            and records[trial.number].outcome != "failed"
            and arm_of(records[trial.number].params) == arm_of(records[number].params)
        }
        score = scores.pop(number)
        return all(score > other for other in scores.values())
