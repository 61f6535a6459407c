"""The record of a trial, and the ranking of trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Literal

from shiftsweep.analysis.pareto import pareto_front
from shiftsweep.sweeps.config.space import hashable, without_seed
from shiftsweep.trainables.config import Group, Point, latest_metrics

Outcome = Literal["complete", "pruned", "failed"]


class TimedPoint(Point):
    time: int


@dataclass(frozen=True)
class TrialRecord:
    """What the ledger knows of a trial. Times are in milliseconds since 1970."""

    number: int
    outcome: Outcome | None  # This is None until the trial has finished.
    params: Mapping[str, Any]  # These are empty if the driver died while sampling them.
    trained_on: Sequence[str]  # A completed trial's weights have seen the labels of these domains,
    adapted_to: Sequence[str]  # and the unlabelled text of these.
    objectives: Sequence[float]  # A completed trial has these, unless there was nothing to validate on.
    history: Sequence[TimedPoint]
    launch: str | None  # This is the last launch that ran it.
    started: int
    ended: int | None
    reason: str | None  # This says why it failed or was pruned.
    notices: Sequence[str]
    groups: Sequence[Group]
    hardware: Mapping[str, str]
    usage: Mapping[str, float]  # This is the time and memory of the launch that ended it.
    versions: Mapping[str, Sequence[str]]  # A library has several if it changed before a resume.
    agreement: float | None = None  # With `select_on: unlabelled`, a trial that passes the guard has this.

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The latest value of each metric. A failed trial has no objective."""
        latest = latest_metrics(self.history)
        if self.outcome == "failed":
            return {name: value for name, value in latest.items() if not name.startswith("objective")}
        return latest

    @cached_property
    def recipe(self) -> object:
        """A key that is equal for trials that differ only in their seed."""
        return hashable(without_seed(self.params))

    def state(self, live_launch: str | None) -> str:
        """Return the trial's state. `live_launch` is the launch that is under way, if there is one."""
        return self.outcome or ("running" if live_launch and self.launch == live_launch else "waiting")

    @property
    def progress(self) -> float:
        if self.outcome == "complete":
            return 1.0
        return self.history[-1]["progress"] if self.history else 0.0


def costs(record: TrialRecord, directions: Sequence[str]) -> list[float]:
    """Return a completed trial's objectives, negated where necessary so that lower is better."""
    pairs = zip(record.objectives, directions, strict=False)
    return [-value if direction == "maximize" else value for value, direction in pairs]


def rank_recipes(records: Iterable[TrialRecord], directions: Sequence[str]) -> list[list[TrialRecord]]:
    """Group the completed trials that differ only in their seed, and rank the groups by their mean.

    Any agreement comes first. Ties go to the objectives in their order, and then to the earlier trial.
    Within a group, the best trial comes first.
    """
    completed = [record for record in records if record.outcome == "complete"]
    completed.sort(key=lambda record: _place([record], directions))
    by_recipe: dict[object, list[TrialRecord]] = {}
    for record in completed:
        by_recipe.setdefault(record.recipe, []).append(record)
    return sorted(by_recipe.values(), key=lambda trials: _place(trials, directions))


def rank_trials(records: Iterable[TrialRecord], directions: Sequence[str]) -> list[TrialRecord]:
    """Return the completed trials, with those of the best recipe first."""
    return [record for trials in rank_recipes(records, directions) for record in trials]


def pareto_trials(recipes: Sequence[Sequence[TrialRecord]], directions: Sequence[str]) -> set[int]:
    """Return the numbers of the trials whose recipe no other recipe beats on every objective."""
    front = pareto_front([_mean_costs(trials, directions) for trials in recipes])
    return {record.number for index in front for record in recipes[index]}


def in_keeping_order(records: Iterable[TrialRecord], directions: Sequence[str]) -> list[TrialRecord]:
    """Order the completed trials by their claim to keep weights.

    One trial of each recipe comes first, and among those the Pareto front. The other seeds follow.
    """
    recipes = rank_recipes(records, directions)
    front = pareto_trials(recipes, directions) if len(directions) > 1 else set()
    leaders = sorted((trials[0] for trials in recipes), key=lambda record: record.number not in front)
    return leaders + [record for trials in recipes for record in trials[1:]]


def best_trial(records: Iterable[TrialRecord], directions: Sequence[str]) -> TrialRecord | None:
    """Return the best trial, or None if there is none or nothing tells the completed ones apart."""
    order = rank_trials(records, directions)
    return order[0] if order and (order[0].objectives or len(order) == 1) else None


def _place(trials: Sequence[TrialRecord], directions: Sequence[str]) -> tuple[float, list[float], int]:
    return (
        -fmean(record.agreement or 0 for record in trials),
        _mean_costs(trials, directions),
        trials[0].number,
    )


def _mean_costs(trials: Sequence[TrialRecord], directions: Sequence[str]) -> list[float]:
    by_objective = zip(*(costs(record, directions) for record in trials), strict=True)
    return [fmean(values) for values in by_objective]
