"""What the ledger knows of a trial, and which trials are best."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypedDict

from shiftsweep.trainables.job import Group

Outcome = Literal["complete", "pruned", "failed"]


class TimedPoint(TypedDict):
    step: int
    progress: float
    metrics: dict[str, float]
    time: int


@dataclass(frozen=True)
class TrialRecord:
    """Times are milliseconds since 1970."""

    number: int
    outcome: Outcome | None  # None until the trial has finished
    params: Mapping[str, Any]  # empty if its driver died while proposing them
    trained_on: Sequence[str]  # the domains that a completed trial's weights have seen
    adapted_to: Sequence[str]  # those whose unlabelled text they have seen
    objectives: Sequence[float]  # of a completed trial, unless there was nothing to validate on
    history: Sequence[TimedPoint]
    launch: str | None  # the last one that ran it
    started: int
    ended: int | None
    reason: str | None  # why it failed or was pruned
    notices: Sequence[str]
    groups: Sequence[Group]
    hardware: Mapping[str, str]
    usage: Mapping[str, float]  # of time and memory, in the launch that ended it
    versions: Mapping[str, Sequence[str]]  # more than one if it was resumed under another

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The latest value of each metric. A failed trial has no objective."""
        latest = {name: value for point in self.history for name, value in point["metrics"].items()}
        if self.outcome == "failed":
            return {name: value for name, value in latest.items() if not name.startswith("objective")}
        return latest

    def state(self, live_launch: str | None) -> str:
        """`live_launch` is the launch that is under way, if one is."""
        return self.outcome or ("running" if live_launch and self.launch == live_launch else "waiting")

    @property
    def progress(self) -> float:
        return 1.0 if self.outcome == "complete" else self.history[-1]["progress"] if self.history else 0.0


def costs(record: TrialRecord, directions: Sequence[str]) -> list[float]:
    """A completed trial's objectives, turned so that lower is better."""
    pairs = zip(record.objectives, directions, strict=False)
    return [-value if direction == "maximize" else value for value, direction in pairs]


def ranked(records: Iterable[TrialRecord], directions: Sequence[str]) -> list[TrialRecord]:
    """The completed trials, best first. Ties go to the later objectives, then to the earlier trial."""
    completed = (record for record in records if record.outcome == "complete")
    return sorted(completed, key=lambda record: (costs(record, directions), record.number))


def best_of(records: Iterable[TrialRecord], directions: Sequence[str]) -> TrialRecord | None:
    """Without objectives, nothing tells two completed trials apart."""
    order = ranked(records, directions)
    return order[0] if order and (order[0].objectives or len(order) == 1) else None
