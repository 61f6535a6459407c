"""What the driver does when a trial can start, reports or breaks. It knows nothing of Ray."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from shiftsweep.infra.storage import Storage
from shiftsweep.infra.tracebacks import with_place
from shiftsweep.sweeps.execution.time_limits import Clocks
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import Outcome, TrialRecord
from shiftsweep.sweeps.store.tracebacks import TRACEBACK, store_traceback
from shiftsweep.trainables.augmentation.stored import AUGMENTED
from shiftsweep.trainables.config import TrialResult, trial_folder

FAILURES_TO_GIVE_UP = 3
_RESTARTS = 2  # of a trial whose worker died, which may not be the trial's fault


class Queue(Protocol):
    """Says which trials run, which of them stop early, and which keep their weights."""

    @property
    def has_next(self) -> bool: ...
    def next_trial(self) -> int: ...
    def hand_back(self, number: int) -> None: ...
    def should_prune(self, number: int, rung: int, objective: float) -> bool: ...
    def keeping_weights(self, completed: Sequence[TrialRecord]) -> list[TrialRecord]: ...


class Supervisor:
    """`on_change` hears of every record that has changed."""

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
        self._queue, self._ledger, self._storage = queue, ledger, storage
        self._versions, self._on_change, self.clocks = versions, on_change, clocks
        self.parallel, self.lost_nodes = parallel, 0  # both follow a cluster
        self._deaths: Counter[int] = Counter()
        self._lost_before: dict[int, int] = {}
        self._has_success = False
        self._kept: list[TrialRecord] = []
        self.running: dict[int, float] = {}  # number, then progress
        self.failures: list[int] = []  # in this launch
        self._tidy_storage()

    @property
    def gave_up(self) -> bool:
        """Whether this launch has seen only failures, and enough of them."""
        return len(self.failures) >= FAILURES_TO_GIVE_UP and not self._has_success

    @property
    def is_done(self) -> bool:
        return self.clocks.is_up or (not self.running and (self.gave_up or not self._queue.has_next))

    def start_next(self) -> TrialRecord | None:
        if len(self.running) >= self.parallel or self.gave_up or not self._queue.has_next:
            return None
        number = self._queue.next_trial()
        self._ledger.note_start(number, self._versions)
        record = self._ledger.records[number]
        self.running[number] = record.progress
        self._lost_before.setdefault(number, self.lost_nodes)
        self._on_change(record)
        return record

    def on_report(self, number: int, report: TrialResult) -> bool:
        """Whether the trial goes on."""
        self.running[number] = report.progress
        if report.hardware != self._ledger.records[number].hardware:
            self._ledger.note(number, hardware=dict(report.hardware))
        if report.groups and report.groups != self._ledger.records[number].groups:
            self._ledger.note(number, groups=list(report.groups))
        has_news = self._ledger.note_history(number, report.history)
        usage = dict(report.usage)
        if report.failure:
            self._finish(number, "failed", reason=report.failure, usage=usage)
        elif report.finished:
            notes: dict[str, Any] = {
                "notices": list(report.notices),
                "trained_on": list(report.trained_on),
                "adapted_to": list(report.adapted_to),
            }
            self._finish(number, "complete", objectives=report.objectives, usage=usage, **notes)
        elif report.rung and self._queue.should_prune(number, report.rung, report.objectives[0]):
            reason = f"It trailed the others at {report.rung}% of its steps."
            self._finish(number, "pruned", reason=reason, usage=usage)
        elif has_news:
            self._on_change(self._ledger.records[number])
        return number in self.running

    def on_error(self, number: int, reason: str, worker_died: bool, traceback: str = "") -> None:
        self._deaths[number] += worker_died
        # Ray may name a dead worker before it names its node, so any node lost meanwhile excuses a death.
        if worker_died and self._deaths[number] - (self.lost_nodes - self._lost_before[number]) <= _RESTARTS:
            del self.running[number]
            self.clocks.stop(number)
            self._queue.hand_back(number)
        else:
            self._finish(number, "failed", traceback, reason=with_place(reason, traceback))

    def _finish(self, number: int, outcome: Outcome, traceback: str = "", **notes: Any) -> None:
        self._ledger.finish(number, outcome, **notes)
        del self.running[number]
        self.clocks.stop(number)
        if outcome == "failed":
            self.failures.append(number)
        else:
            self._has_success = True
        record = self._ledger.records[number]
        self._storage.remove(trial_folder(number, TRACEBACK))  # of an earlier try
        self._free_disk(record)
        if traceback:
            store_traceback(self._storage, number, traceback)
        self._on_change(record)

    def _tidy_storage(self) -> None:
        """An earlier driver may have died between a trial's end and its tidying."""
        stored = set(self._storage.names("trials"))
        for record in self._ledger.records.values():
            if record.outcome and str(record.number) in stored:
                self._free_disk(record)

    def _free_disk(self, record: TrialRecord) -> None:
        if record.outcome != "complete":
            self._remove_all_but_traceback(record.number)
            return
        for part in ("checkpoints", AUGMENTED):
            self._storage.remove(trial_folder(record.number, part))
        # A trial whose weights are gone must not take the place of one that has them.
        if not self._storage.names(trial_folder(record.number, "model")):
            return
        before = [*self._kept, record]
        self._kept = self._queue.keeping_weights(before)
        for number in {each.number for each in before} - {each.number for each in self._kept}:
            self._storage.remove(trial_folder(number, "model"))

    def _remove_all_but_traceback(self, number: int) -> None:
        names = self._storage.names(trial_folder(number))
        # The empty name is the whole folder.
        for name in set(names) - {TRACEBACK} if TRACEBACK in names else [""]:
            self._storage.remove(trial_folder(number, name))
