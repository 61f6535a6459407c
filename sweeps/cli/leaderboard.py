"""The leaderboard that `status`, `run` and `resume` print."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console

from shiftsweep.infra.errors import listed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.formatting import leaderboard
from shiftsweep.sweeps.formatting.leaderboard import Entry
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.formatting.verdict_sentences import verdict_summary
from shiftsweep.sweeps.store.groups import HEADINGS, group_rows
from shiftsweep.sweeps.store.results import Results
from shiftsweep.sweeps.wording import duration, settings_line, value_text
from shiftsweep.trainables.config import GROUPS, KEPT_EPOCH

_MOST_ROWS = 20
_MOST_REASONS = 5


def print_leaderboard(results: Results, every_trial: bool) -> None:
    console = console_for(None)
    entries = leaderboard.leaderboard_entries(results)
    console.print(f"{results.name} is {results.state}: {leaderboard.tally(results)}", style="bold")
    if entries:
        _print_trials(console, results, entries if every_trial else entries[:_MOST_ROWS])
    if len(entries) > _MOST_ROWS and not every_trial:
        console.print(f"... and {len(entries) - _MOST_ROWS} more; `shiftsweep status --all` lists them.")
    if results.best is not None:
        _print_best(console, results, entries)
    failed = [entry.first for entry in entries if entry.first["state"] == "failed"]
    console.print()
    for trial in failed if every_trial else failed[:_MOST_REASONS]:
        console.print(without_passwords(f"Trial {trial['number']} failed: {trial['reason']}"))
    for notice in results.notices:
        console.print(without_passwords(f"Note: {notice}"))
    if results.time:
        total = sum(results.time.values())
        shares = ", ".join(f"{part} {seconds / total:.0%}" for part, seconds in results.time.items())
        console.print(f"The latest launch took {duration(total)}: {shares}.", style="dim")
    folder = shlex.quote(results.folder)
    if results.state == "interrupted":
        console.print(f"To resume: shiftsweep resume {folder}")
    if results.confirmation:
        _print_confirmation(console, results.confirmation, folder)
    elif results.state == "complete" and len(leaderboard.rivals_of(entries)) > 1:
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
        prefix = "Outdated: " if confirmation["outdated"] else ""
        for sentence in verdict_summary(confirmation)[: 1 + len(confirmation["method_effects"])]:
            console.print(prefix + sentence, style="dim" if prefix else "bold")
        print_notes(console, map(without_passwords, confirmation["notices"]))


def _print_trials(console: Console, results: Results, entries: Sequence[Entry]) -> None:
    console.print()
    print_table(console, *leaderboard.trial_table(results, entries))
    if results.select_on == "unlabelled":
        console.print(f"agreement: {leaderboard.AGREEMENT}", style="dim")
    if leaderboard.objective_names(results):
        console.print(f"objective: {leaderboard.objective_meaning(results)}", style="dim")
    meaning = leaderboard.meaning_of_test_score(results, entries)
    console.print(f"test: {meaning}. It decides nothing", style="dim")


def _print_best(console: Console, results: Results, entries: Sequence[Entry]) -> None:
    best = entries[0].first
    console.print()
    settings = settings_line(best["params"], results.searched)
    console.print(f"Best: trial {results.best}  {settings}".strip(), style="bold")
    if len(entries[0].trials) > 1:
        numbers = entries[0].numbers
        console.print(f"It is one seed of the best recipe, whose trials are {numbers}.", style="dim")
    metrics = best["metrics"]
    scores = leaderboard.score_table(metrics, best["trained_on"], best["adapted_to"], results.objectives)
    print_table(console, *scores)
    if KEPT_EPOCH in metrics:
        kept, planned = value_text(metrics[KEPT_EPOCH]), value_text(best["params"]["epochs"])
        console.print(f"Early stopping kept the weights of epoch {kept} of {planned}.")
    figures = []
    for name, value in metrics.items():
        if name.startswith("train/") and not name.startswith(f"train/{GROUPS}"):
            figures.append(f"{name.removeprefix('train/')} {value:.3f}")
    if figures:
        console.print(f"At the end of training: {listed(figures)}")
    if best["groups"]:
        console.print()
        print_table(console, HEADINGS, group_rows(best["groups"][:_MOST_ROWS]))
        console.print("weight: the mean over training, where plain training has 1", style="dim")
    if len(leaderboard.rivals_of(entries)) > 1:
        luck = leaderboard.luck_text(results, entries)
        console.print(f"It is {luck}, so its objective is partly luck.", style="dim")
    if best["weights"]:
        console.print(f"Weights: {best['weights']}")
