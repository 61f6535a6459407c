"""The text that `status --trial` and `debug` print about one trial."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console

from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.store.groups import HEADINGS, group_rows
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.sweeps.wording import score_text, value_text
from shiftsweep.trainables.config import GROUPS

# Each other entry of the trial is printed under its own name.
_IN_SECTIONS = {"number", "state", "reason", "params", "metrics", "history", "groups", "files", "notices"}
_IN_SECTIONS |= {"traceback"}


def print_trial(trial: Mapping[str, Any]) -> None:
    console = console_for(None)
    reason = f": {trial['reason']}" if trial["reason"] else ""
    console.print(without_passwords(f"Trial {trial['number']} {trial['state']}{reason}"), style="bold")
    settings = [[name, value_text(value, exact=True)] for name, value in trial["params"].items()]
    _print_section(console, ["setting", "value"], settings)
    _print_section(console, *_history_table(trial["history"]))
    _print_section(console, *_score_table(trial["metrics"]))
    others = [[name, score_text(value)] for name, value in trial["metrics"].items() if not score_parts(name)]
    _print_section(console, ["metric", "latest value"], others)
    _print_section(console, HEADINGS, group_rows(trial.get("groups", [])))
    _print_section(console, ["detail", "value"], _details(trial))
    _print_section(console, ["files"], [[file] for file in trial.get("files", [])])
    if trial["notices"]:
        console.print()
        print_notes(console, map(without_passwords, trial["notices"]))
    if trial.get("traceback"):
        console.print()
        console.print(trial["traceback"].rstrip())


def _print_section(console: Console, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        console.print()
        print_table(console, headings, rows)


def _history_table(history: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """Return the curves of training and of the objective, with a row for each step."""
    by_step: dict[tuple[int, float], dict[str, float]] = {}
    for point in history:
        for name, value in point["metrics"].items():
            if not score_parts(name) and GROUPS not in name:
                by_step.setdefault((point["step"], point["progress"]), {})[name] = value
    names = list(dict.fromkeys(name for metrics in by_step.values() for name in metrics))
    rows = [
        [str(step), f"{progress:.0%}", *(f"{metrics[name]:.4g}" if name in metrics else "" for name in names)]
        for (step, progress), metrics in by_step.items()
    ]
    return ["step", "progress", *names], rows


def _score_table(metrics: Mapping[str, float]) -> tuple[list[str], list[list[str]]]:
    """Return a row for each metric, and a column for each split of a domain."""
    by_metric: dict[str, dict[str, float]] = {}
    for name, value in metrics.items():
        if parts := score_parts(name):
            by_metric.setdefault(parts[2], {})["/".join(parts[:2])] = value
    places = list(dict.fromkeys(place for scores in by_metric.values() for place in scores))
    rows = [
        [name, *(score_text(scores.get(place)) for place in places)] for name, scores in by_metric.items()
    ]
    return ["score", *places], rows


def _details(trial: Mapping[str, Any]) -> list[list[str]]:
    rows = []
    for key, value in trial.items():
        if key in _IN_SECTIONS or value is None or value == []:
            continue
        if isinstance(value, Mapping):
            rows += [[f"{key}.{name}", value_text(inner)] for name, inner in value.items()]
        else:
            rows.append([key, score_text(value) if key == "test" else value_text(value)])
    return rows
