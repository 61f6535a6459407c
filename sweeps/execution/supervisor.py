"""The decisions and records for a trial that starts, reports or fails, whichever executor runs it."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from shiftsweep.infra.storage import Storage
from shiftsweep.infra.tracebacks import MEMORY_FIX, reason_for, with_place
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import Outcome, TrialRecord
from shiftsweep.sweeps.store.tracebacks import TRACEBACK, save_traceback
from shiftsweep.sweeps.wording import duration
from shiftsweep.trainables.config import TrialResult, trial_folder

_FAILURES_TO_GIVE_UP = 3
_RESTARTS = 2  # A worker's death may not be its trial's fault.
_SECONDS_BETWEEN_SAVES = 15.0  # A killed driver leaves at most this much time uncounted.


class Queue(Protocol):
    """Decides which trials run, which of them stop early, and which keep their weights."""

    @property
    def has_next(self) -> bool: ...
    def next_trial(self) -> int: ...
    def hand_back(self, number: int) -> None: ...
    def should_prune(self, number: int, rung: int, objective: float) -> bool: ...
    def update_ranking(self) -> None: ...
    def keeping_weights(self, completed: Sequence[TrialRecord]) -> list[TrialRecord]: ...


class Clocks:
    """The clocks of a sweep and of its trials. The sweep's runs while trials do, over all launches."""

    def __init__(self, ledger: Ledger, limit: float | None, trial_limit: float | None) -> None:
        self._ledger, self._limit, self.trial_limit = ledger, limit or math.inf, trial_limit or math.inf
        self._saved = self._seconds = ledger.seconds
        self._last_tick: float | None = None
        self._deadlines: dict[int, float] = {}

    @property
    def is_out_of_time(self) -> bool:
        return self._seconds >= self._limit

    def tick(self) -> None:
        now = time.monotonic()
        self._seconds += now - (self._last_tick or now)
        self._last_tick = now
        if self.is_out_of_time or self._seconds - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        self._ledger.record_seconds(self._seconds)
        self._saved = self._seconds

    def start(self, number: int) -> None:
        self._deadlines[number] = time.monotonic() + self.trial_limit

    def stop(self, number: int) -> None:
        self._deadlines.pop(number, None)

    def seconds_left(self, number: int) -> float:
        """Return the time until a running trial meets its own limit or the sweep's."""
        return min(self._deadlines[number] - time.monotonic(), self._limit - self._seconds)

    def overdue(self) -> list[int]:
        return [number for number, deadline in self._deadlines.items() if time.monotonic() >= deadline]


class Supervisor:
    """Hands out trials, and writes what becomes of them to the ledger. `on_change` gets each new record."""

    def __init__(
        self,
        queue: Queue,
        ledger: Ledger,
        storage: Storage,
        parallel: int,
        clocks: Clocks,
        versions: Mapping[str, str],
        on_change: Callable[[TrialRecord], None],
    ) -> None:
        self._queue, self.ledger, self.storage = queue, ledger, storage
        self._versions, self._on_change, self.clocks = versions, on_change, clocks
        self.parallel, self.lost_nodes = parallel, 0  # On a cluster, `Nodes` updates both.
        self.running: dict[int, float] = {}  # The progress of each running trial.
        self.failures: list[int] = []  # The trials that failed in this launch.
        self._deaths: Counter[int] = Counter()
        self._lost_nodes_at_start: dict[int, int] = {}
        self._has_success = False
        self._with_weights: list[TrialRecord] = []
        # An earlier driver may have died between a trial's end and the removal of its files.
        stored = set(storage.names("trials"))
        for record in ledger.records.values():
            if record.outcome and str(record.number) in stored:
                self._free_disk(record)

    @property
    def is_done(self) -> bool:
        return self.clocks.is_out_of_time or not (self.running or self._has_next)

    @property
    def _has_next(self) -> bool:
        has_given_up = len(self.failures) >= _FAILURES_TO_GIVE_UP and not self._has_success
        return not has_given_up and self._queue.has_next

    def start_next(self) -> TrialRecord | None:
        if len(self.running) >= self.parallel or self.clocks.is_out_of_time or not self._has_next:
            return None
        number = self._queue.next_trial()
        self.ledger.record_start(number, self._versions)
        record = self.ledger.records[number]
        self.running[number] = record.progress
        self._lost_nodes_at_start.setdefault(number, self.lost_nodes)
        self._on_change(record)
        return record

    def on_report(self, number: int, result: TrialResult) -> bool:
        """Record a result, and return whether the trial goes on."""
        self.running[number] = result.progress
        if result.hardware != self.ledger.records[number].hardware:
            self.ledger.set_attributes(number, hardware=dict(result.hardware))
        if result.groups and result.groups != self.ledger.records[number].groups:
            self.ledger.set_attributes(number, groups=list(result.groups))
        has_new_points = self.ledger.record_history(number, result.history)
        usage = dict(result.usage)
        if result.failure:
            self._finish(number, "failed", reason=result.failure, usage=usage)
        elif result.finished:
            notes: dict[str, Any] = {
                "notices": list(result.notices),
                "trained_on": list(result.trained_on),
                "adapted_to": list(result.adapted_to),
            }
            self._finish(number, "complete", objectives=result.objectives, usage=usage, **notes)
        elif result.rung and self._queue.should_prune(number, result.rung, result.objectives[0]):
            reason = f"It trailed the others at {result.rung}% of its steps."
            self._finish(number, "pruned", reason=reason, usage=usage)
        elif has_new_points:
            self._on_change(self.ledger.records[number])
        return number in self.running

    def on_exception(self, number: int, error: BaseException, traceback: str) -> None:
        self._finish(number, "failed", traceback, reason=with_place(reason_for(error), traceback))

    def on_timeout(self, number: int) -> None:
        limit = duration(self.clocks.trial_limit)
        self._finish(number, "failed", reason=f"It ran past `trial_time_limit`, {limit}.")

    def on_worker_death(self, number: int) -> None:
        """Queue the trial again, unless its workers keep dying."""
        self._deaths[number] += 1
        # Ray may report a dead worker before its node, so any node lost meanwhile excuses one death.
        excused = self.lost_nodes - self._lost_nodes_at_start[number]
        if self._deaths[number] - excused > _RESTARTS:
            reason = f"Its worker died each time, as when memory runs out. {MEMORY_FIX}"
            self._finish(number, "failed", reason=reason)
            return
        del self.running[number]
        self.clocks.stop(number)
        self._queue.hand_back(number)

    def _finish(self, number: int, outcome: Outcome, traceback: str = "", **notes: Any) -> None:
        self.ledger.finish(number, outcome, **notes)
        del self.running[number]
        self.clocks.stop(number)
        if outcome == "failed":
            self.failures.append(number)
        else:
            self._has_success = True
        self._queue.update_ranking()
        record = self.ledger.records[number]
        self.storage.remove(trial_folder(number, TRACEBACK))  # An earlier attempt may have left one.
        self._free_disk(record)
        if outcome != "complete":  # If it was the last trial, the ranks are now settled.
            self._keep_weights_among(self._with_weights)
        if traceback:
            save_traceback(self.storage, number, traceback)
        self._on_change(record)

    def _free_disk(self, record: TrialRecord) -> None:
        if record.outcome != "complete":
            names = self.storage.names(trial_folder(record.number))
            if TRACEBACK not in names:
                self.storage.remove(trial_folder(record.number))
                return
            for name in set(names) - {TRACEBACK}:
                self.storage.remove(trial_folder(record.number, name))
            return
        self.storage.remove(trial_folder(record.number, "checkpoints"))
        # A trial whose weights are gone must not take the place of one that has them.
        if self.storage.names(trial_folder(record.number, "model")):
            self._keep_weights_among([*self._with_weights, record])

    def _keep_weights_among(self, candidates: Sequence[TrialRecord]) -> None:
        self._with_weights = self._queue.keeping_weights(candidates)
        keeping = {trial.number for trial in self._with_weights}
        for number in {trial.number for trial in candidates} - keeping:
            self.storage.remove(trial_folder(number, "model"))
