"""A sweep's results as text."""

import shlex
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rich.console import Console

from shiftsweep.infra.errors import listed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps import standing
from shiftsweep.sweeps.confirming.sentences import answer_of
from shiftsweep.sweeps.groups import HEADINGS, group_rows
from shiftsweep.sweeps.launch.timing import time_text
from shiftsweep.sweeps.results import Results, score_parts
from shiftsweep.sweeps.standing import Trial
from shiftsweep.sweeps.terminal import console_for, print_table
from shiftsweep.sweeps.wording import score_text, settings_line, value_text
from shiftsweep.trainables.job import GROUPS

_MOST_ROWS = 20
_MOST_REASONS = 5


def print_leaderboard(results: Results, every_trial: bool) -> None:
    console = console_for(None)
    trials = standing.in_order(results)
    console.print(f"{results.name} is {results.state}: {standing.tally(results)}", style="bold")
    if trials:
        _print_trials(console, results, trials if every_trial else trials[:_MOST_ROWS])
    if len(trials) > _MOST_ROWS and not every_trial:
        console.print(f"... and {len(trials) - _MOST_ROWS} more; `shiftsweep status --all` lists them.")
    rivals = sum(trial["state"] in ("complete", "pruned") for trial in trials)
    if results.best is not None:
        _print_best(console, results, trials[0], rivals)
    failures = [
        f"Trial {trial['number']} failed: {trial['reason']}" for trial in trials if trial["state"] == "failed"
    ]
    console.print()
    for line in (
        *failures[: None if every_trial else _MOST_REASONS],
        *(f"Note: {n}" for n in results.notices),
    ):
        console.print(without_passwords(line))
    if results.time:
        console.print(time_text(results.time), style="dim")
    folder = shlex.quote(results.folder)
    if results.state == "interrupted":
        console.print(f"To resume: shiftsweep resume {folder}")
    if results.confirmation:
        _print_confirmation(console, results.confirmation, folder)
    elif results.state == "complete" and rivals > 1:
        console.print(f"For a verdict: shiftsweep confirm {folder}")
    if results.report:
        console.print(f"The report: {results.report}")
    console.print(f"To compare the runs in MLflow: shiftsweep ui {folder}")


def _print_confirmation(console: Console, confirmation: Mapping[str, Any], folder: str) -> None:
    if confirmation["state"] == "running":
        console.print("A confirmation is running.")
    elif confirmation["state"] == "interrupted":
        console.print(f"To finish the confirmation: shiftsweep confirm {folder}")
    else:
        console.print(answer_of(confirmation)[0], style="bold")


def _print_trials(console: Console, results: Results, trials: Sequence[Trial]) -> None:
    objectives = standing.objective_names(results)
    rows = [
        [
            str(trial["number"]),
            standing.state_text(trial, results),
            *(score_text(trial["metrics"].get(name)) for name in objectives),
            score_text(_mean_test_score(trial, results.objectives[0])),
            *(value_text(trial["params"].get(name, "")) for name in results.searched),
        ]
        for trial in trials
    ]
    console.print()
    print_table(console, ["trial", "state", *objectives, "test", *results.searched], rows)
    if objectives:
        console.print(f"objective: {standing.objective_meaning(results)}", style="dim")
    console.print(
        f"test: mean test {results.objectives[0]} of the domains, which decides nothing", style="dim"
    )


def _mean_test_score(trial: Trial, metric: str) -> float | None:
    parts = {score_parts(name): value for name, value in trial["metrics"].items()}
    scores = [value for key, value in parts.items() if key and key[0] == "test" and key[2] == metric]
    return fmean(scores) if scores else None


def _print_best(console: Console, results: Results, best: Trial, rivals: int) -> None:
    console.print()
    console.print(
        f"Best: trial {results.best}  {settings_line(best['params'], results.searched)}".strip(), style="bold"
    )
    scores = standing.score_table(best["metrics"], best["trained_on"], best["adapted_to"], results.objectives)
    print_table(console, *scores)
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
