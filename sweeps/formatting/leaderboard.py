"""The leaderboard, as the terminal, the report and the model card show it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from shiftsweep.analysis.metrics.builtin import IMBALANCE_METRICS
from shiftsweep.analysis.metrics.calibration import MEASURES
from shiftsweep.analysis.metrics.classes import is_per_class
from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.config.space import nest
from shiftsweep.sweeps.store.results import Results, score_parts
from shiftsweep.sweeps.wording import counted, score_text, value_text
from shiftsweep.trainables.config import KEPT_EPOCH, SCORED_SPLITS

Trial = Mapping[str, Any]  # This is an entry of `trials` in `--json`.

# A table of scores has ECE and balanced accuracy. `calibration` and the report show their relatives.
_DETAILS = {"temperature", *MEASURES[1:], *(f"scaled_{name}" for name in MEASURES[1:])}
_DETAILS |= {metric.name for metric in IMBALANCE_METRICS[1:]}
_STATE_ORDER = ("complete", "running", "waiting", "pruned", "failed")
_SELECTED_ON = {
    "sources": "mean validation {} of the sources",
    "worst_source": "validation {} of the worst source",
    "leave_one_out": "mean validation {} of each source when it is left out of training",
    "unlabelled": "mean validation {} of the sources",
}
AGREEMENT = (
    "the share of the other trials that give the same answer on the targets' unlabelled text. It ranks the "
    "trials whose objective is near the best"
)


@dataclass(frozen=True)
class Entry:
    """A row of the leaderboard: one trial, or the completed trials that differ only in their seed."""

    trials: Sequence[Trial]  # The best comes first.

    @property
    def first(self) -> Trial:
        return self.trials[0]

    @property
    def numbers(self) -> str:
        return listed(sorted(trial["number"] for trial in self.trials), most=5)

    @property
    def test(self) -> float | None:
        return _mean([trial["test"] for trial in self.trials])

    @property
    def agreement(self) -> float | None:
        """The mean over the seeds, of which one that fails the guard counts as 0."""
        return fmean(trial["agreement"] or 0 for trial in self.trials) or None

    def metric(self, name: str) -> float | None:
        return _mean([trial["metrics"].get(name) for trial in self.trials])

    def setting(self, name: str) -> object:
        if name == "seed" and len(self.trials) > 1:
            return f"mean of {len(self.trials)}"
        params = self.first["params"]
        return params[name] if name in params else nest(params).get(name, "")


def leaderboard_entries(results: Results) -> list[Entry]:
    """Return the leaderboard's rows, with the best first."""

    def place(trial: Trial) -> tuple[int, float, int]:
        return _STATE_ORDER.index(trial["state"]), trial["rank"] or -trial["progress"], trial["number"]

    by_recipe: dict[int, list[Trial]] = {}
    for trial in sorted(results.to_dict()["trials"], key=place):
        by_recipe.setdefault(min(trial["replicates"], default=trial["number"]), []).append(trial)
    return [Entry(trials) for trials in by_recipe.values()]


def rivals_of(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries among which the best was chosen."""
    return [entry for entry in entries if entry.first["state"] in ("complete", "pruned")]


def luck_text(results: Results, entries: Sequence[Entry]) -> str:
    """Return how many rivals the best trial had, such as `the best of 6 single runs`."""
    rivals = rivals_of(entries)
    seeds = sorted({results.seeds * len(entry.trials) for entry in rivals})
    if seeds == [1]:
        return f"the best of {len(rivals)} single runs"
    amount = seeds[0] if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
    return f"the best of {len(rivals)} recipes with {amount} seeds each"


def meaning_of_test_score(results: Results, entries: Sequence[Entry]) -> str:
    metric, completed = results.objectives[0], [entry.first for entry in entries if entry.first["targets"]]
    if len({tuple(trial["targets"]) for trial in completed}) != 1:
        return f"mean test {metric} of the domains that a trial was not trained on"
    targets = completed[0]["targets"]
    is_unseen = all(set(targets).isdisjoint(trial["trained_on"]) for trial in completed)
    which = "which no trial was trained on" if is_unseen else "which trials were also trained on"
    return f"{'mean ' if len(targets) > 1 else ''}test {metric} of {listed(targets, most=6)}, {which}"


def tally(results: Results) -> str:
    states = Counter(trial["state"] for trial in results.to_dict()["trials"])
    counts = listed(f"{states[state]:,} {state}" for state in _STATE_ORDER if states[state])
    return f"{counted(results.planned_trials, 'trial')}, {counts or 'none started'}"


def objective_names(results: Results) -> list[str]:
    """Return the names of the objectives that any trial has a value for."""
    names = [f"objective/{m}" for m in results.objectives] if len(results.objectives) > 1 else ["objective"]
    return [name for name in names if any(name in trial["metrics"] for trial in results.to_dict()["trials"])]


def objective_meaning(results: Results) -> str:
    rule, metrics = results.select_on, listed(results.objectives)
    if isinstance(rule, str):
        return _SELECTED_ON[rule].format(metrics)
    return f"mean validation {metrics} of {listed(rule)}"


def state_text(trial: Trial, results: Results) -> str:
    if trial["state"] in ("running", "waiting", "pruned"):
        return f"{trial['state']} at {trial['progress']:.0%}"
    words = [trial["state"]]
    if len(results.objectives) > 1 and trial["pareto"]:
        words.append("Pareto")
    if trial["adapted_to"]:
        words.append("adapted")
    return ", ".join(words)


def trial_table(results: Results, entries: Sequence[Entry]) -> tuple[list[str], list[list[str]]]:
    """Return the leaderboard's headings, and a row for each entry."""
    objectives = objective_names(results)
    stops_early = any(entry.metric(KEPT_EPOCH) for entry in entries)
    by_agreement = results.select_on == "unlabelled"
    rows = []
    for entry in entries:
        scores = [score_text(entry.agreement)] if by_agreement else []
        scores += [score_text(entry.metric(name)) for name in objectives]
        epoch = [value_text(entry.metric(KEPT_EPOCH) or "")] if stops_early else []
        settings = [value_text(entry.setting(name)) for name in results.searched]
        state = state_text(entry.first, results)
        rows.append([entry.numbers, state, *scores, score_text(entry.test), *epoch, *settings])
    epoch = ["kept epoch"] if stops_early else []
    agreement = ["agreement"] if by_agreement else []
    return ["trial", "state", *agreement, *objectives, "test", *epoch, *results.searched], rows


def score_table(
    metrics: Mapping[str, float],
    trained_on: Sequence[str],
    adapted_to: Sequence[str],
    objectives: Sequence[str],
) -> tuple[list[str], list[list[str]]]:
    """Return the headings of one trial's scores, and a row for each split and domain."""

    def role(split: str, domain: str) -> str:
        if split == "held_out" or domain not in (*trained_on, *adapted_to):
            return "no"
        return "yes" if domain in trained_on else "its text"

    scores: dict[tuple[str, str], dict[str, float]] = {}
    for name, value in metrics.items():
        if parts := score_parts(name):
            scores.setdefault(parts[:2], {})[parts[2]] = value
    names = dict.fromkeys(metric for by_metric in scores.values() for metric in by_metric)
    details = _DETAILS if "accuracy" in names or "ece" in names else ()
    shown = [name for name in names if name in objectives or not (name in details or is_per_class(name))]
    rows = [
        [*place, role(*place), *(score_text(scores[place].get(metric)) for metric in shown)]
        for place in sorted(scores, key=lambda place: SCORED_SPLITS.index(place[0]))
    ]
    return ["split", "domain", "trained on", *shown], rows


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
