"""A sweep's results as text."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rich.console import Console

from shiftsweep.infra.errors import listed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.groups import HEADINGS, group_rows
from shiftsweep.sweeps.results import SCORED_SPLITS, Results, score_parts
from shiftsweep.sweeps.terminal import console_for, print_table
from shiftsweep.sweeps.wording import counted, settings_line, value_text
from shiftsweep.trainables.job import GROUPS

Trial = Mapping[str, Any]

_MOST_ROWS = 20
_MOST_REASONS = 5
_MAIN_METRICS = (
    "accuracy",
    "macro_f1",
    "f1",
    "exact_match",
    "perplexity",
    "bits_per_byte",
    "loss",
    "ece",
    "scaled_ece",
)
_STATE_ORDER = ("complete", "running", "waiting", "pruned", "failed")
_SELECTED_ON = {
    "sources": "mean validation {} of the sources",
    "worst_source": "validation {} of the worst source",
    "leave_one_out": "mean validation {} of each source when it is left out of training",
}


def print_leaderboard(results: Results, every_trial: bool) -> None:
    console = console_for(None)
    trials = sorted(results.to_dict()["trials"], key=_place)
    states = Counter(trial["state"] for trial in trials)
    tally = listed(f"{states[state]} {state}" for state in _STATE_ORDER if states[state]) or "none started"
    console.print(
        f"{results.name} is {results.state}: {counted(results.planned_trials, 'trial')}, {tally}",
        style="bold",
    )
    if trials:
        _print_trials(console, results, trials if every_trial else trials[:_MOST_ROWS])
    if len(trials) > _MOST_ROWS and not every_trial:
        console.print(f"... and {len(trials) - _MOST_ROWS} more; `shiftsweep status --all` lists them.")
    if results.best is not None:
        _print_best(console, results, trials[0], states["complete"] + states["pruned"])
    failures = [
        f"Trial {trial['number']} failed: {trial['reason']}" for trial in trials if trial["state"] == "failed"
    ]
    console.print()
    for line in (
        *failures[: None if every_trial else _MOST_REASONS],
        *(f"Note: {n}" for n in results.notices),
    ):
        console.print(without_passwords(line))
    folder = shlex.quote(results.folder)
    if results.state == "interrupted":
        console.print(f"To resume: shiftsweep resume {folder}")
    console.print(f"To compare the runs in MLflow: shiftsweep ui {folder}")


def _place(trial: Trial) -> tuple[int, float, int]:
    return _STATE_ORDER.index(trial["state"]), trial["rank"] or -trial["progress"], trial["number"]


def _print_trials(console: Console, results: Results, trials: Sequence[Trial]) -> None:
    several = len(results.objectives) > 1
    objectives = [f"objective/{metric}" for metric in results.objectives] if several else ["objective"]
    objectives = [name for name in objectives if any(name in trial["metrics"] for trial in trials)]
    rows = [
        [
            str(trial["number"]),
            _state(trial, several),
            *(_score(trial["metrics"].get(name)) for name in objectives),
            _score(_mean_test_score(trial, results.objectives[0])),
            *(value_text(trial["params"].get(name, "")) for name in results.searched),
        ]
        for trial in trials
    ]
    console.print()
    print_table(console, ["trial", "state", *objectives, "test", *results.searched], rows)
    rule = results.select_on
    template = _SELECTED_ON[rule] if isinstance(rule, str) else "mean validation {} of "
    domains = "" if isinstance(rule, str) else listed(rule)
    if objectives:
        console.print(f"objective: {template.format(listed(results.objectives))}{domains}", style="dim")
    console.print(
        f"test: mean test {results.objectives[0]} of the domains, which decides nothing", style="dim"
    )


def _state(trial: Trial, several_objectives: bool) -> str:
    if trial["state"] in ("running", "waiting", "pruned"):
        return f"{trial['state']} at {trial['progress']:.0%}"
    marks = ["Pareto"] * (several_objectives and trial["pareto"]) + ["adapted"] * bool(trial["adapted_to"])
    return ", ".join([trial["state"], *marks])


def _mean_test_score(trial: Trial, metric: str) -> float | None:
    parts = {score_parts(name): value for name, value in trial["metrics"].items()}
    scores = [value for key, value in parts.items() if key and key[0] == "test" and key[2] == metric]
    return fmean(scores) if scores else None


def _print_best(console: Console, results: Results, best: Trial, rivals: int) -> None:
    console.print()
    console.print(
        f"Best: trial {results.best}  {settings_line(best['params'], results.searched)}".strip(), style="bold"
    )
    scores: dict[tuple[str, str], dict[str, float]] = {}
    for name, value in best["metrics"].items():
        if parts := score_parts(name):
            scores.setdefault(parts[:2], {})[parts[2]] = value
    found = dict.fromkeys(metric for by_metric in scores.values() for metric in by_metric)
    metrics = [metric for metric in found if metric in (*_MAIN_METRICS, *results.objectives)]
    rows = [
        [split, domain, _role(best, split, domain), *(_score(scores[split, domain].get(m)) for m in metrics)]
        for split, domain in sorted(scores, key=lambda key: SCORED_SPLITS.index(key[0]))
    ]
    print_table(console, ["split", "domain", "trained on", *metrics], rows)
    if figures := [
        f"{name[6:]} {value:.3f}"
        for name, value in best["metrics"].items()
        if name.startswith("train/") and not name.startswith(f"train/{GROUPS}")
    ]:
        console.print(f"At the end of training: {listed(figures)}")
    if best["groups"]:
        console.print()
        print_table(console, HEADINGS, group_rows(best["groups"][:_MOST_ROWS]))
        console.print("weight: the mean over training, where plain training has 1", style="dim")
    if rivals > 1:
        console.print(
            f"It is the best of {rivals} single runs, so its objective is partly luck.", style="dim"
        )
    if best["weights"]:
        console.print(f"Weights: {best['weights']}")


def _role(trial: Trial, split: str, domain: str) -> str:
    if split == "held_out":
        return "no"
    return "yes" if domain in trial["trained_on"] else "its text" if domain in trial["adapted_to"] else "no"


def _score(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"
