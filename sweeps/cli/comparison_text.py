"""The text that `compare` prints."""

import shlex
from collections.abc import Mapping
from typing import Any

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.formatting.points import Unit
from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.wording import counted, value_text

Json = Mapping[str, Any]

_ORIGINS = {"confirmation": "fresh seed", "search": "search run"}


def print_comparison(result: Json) -> None:
    console, unit = console_for(None), Unit(result["metric"], result["points"])
    names = [sweep["name"] for sweep in result["sweeps"]]
    print_table(console, ["", *names], _side_by_side(result))
    same = [what for what in ("data", "settings") if not result[what]]
    console.print(
        f"The sweeps have the same {' and '.join(same)}." if same else "All else is the same.", style="dim"
    )
    console.print()
    print_table(console, ["test domain", "shared rows", "trained on by", *names], _scores(result, unit))
    console.print(f"Test {unit}{', in points' if unit.points else ''}, on the shared rows.", style="dim")
    console.print()
    headings = [
        "sweep",
        "on",
        f"difference from {names[0]}",
        f"{100 * result['level']:.4g}% interval",
        "p",
        "verdict",
    ]
    print_table(console, headings, [_row(result, comparison, unit) for comparison in result["comparisons"]])
    console.print(_legend(result), style="dim")
    console.print()
    for comparison in result["comparisons"]:
        if comparison["domain"] is None:
            console.print(_sentence(result, comparison, unit), style="bold")
    for sweep in result["sweeps"]:
        if len(sweep["seeds"]) == 1:
            console.print(f"For more seeds of {sweep['name']}: {_more_seeds(sweep)}")
    print_notes(console, result["notices"])


def _more_seeds(sweep: Json) -> str:
    if sweep["recipes"] == 1:  # A confirmation needs two.
        return "add `seed: {choice: [0, 1, 2, 3, 4]}` to its `params`, and `run` it again."
    return shlex.join(["shiftsweep", "confirm", sweep["folder"]])


def _side_by_side(result: Json) -> list[list[str]]:
    sweeps = result["sweeps"]
    rows = [
        ["best recipe", *(f"trial {sweep['trial']}" for sweep in sweeps)],
        ["runs", *(counted(len(sweep["seeds"]), _ORIGINS[sweep["origin"]]) for sweep in sweeps)],
    ]
    for setting in result["settings"]:
        rows.append(
            [
                setting["name"],
                *("-" if value is None else value_text(value, exact=True) for value in setting["values"]),
            ]
        )
    for data in result["data"]:
        sizes = [
            listed((f"{domain} {count:,}" for domain, count in rows.items()), most=4) for rows in data["rows"]
        ]
        rows.append([f"{data['split']} rows", *(text or "none" for text in sizes)])
        rows.append(
            [f"  also in {sweeps[0]['name']}", "", *(f"{count:,}" for count in data["also_in_first"][1:])]
        )
    return rows


def _scores(result: Json, unit: Unit) -> list[list[str]]:
    rows = []
    for domain in result["domains"]:
        first, *others = dict.fromkeys(name for names in domain["names"] for name in names)
        name = f"{first} ({listed(others, most=3)})" if others else first
        rows.append(
            [
                name,
                f"{domain['rows']:,}",
                listed(domain["trained_on"]),
                *(_amount(score, unit) for score in domain["scores"]),
            ]
        )
    if len(result["targets"]) > 1:
        means = [comparison for comparison in result["comparisons"] if comparison["domain"] is None]
        scores = [means[0]["baseline_score"], *(comparison["score"] for comparison in means)]
        rows.append([_targets(result), "", "", *(_amount(score, unit) for score in scores)])
    return rows


def _row(result: Json, comparison: Json, unit: Unit) -> list[str]:
    return [
        comparison["sweep"],
        comparison["domain"] or f"{_targets(result)} (primary)",
        unit.amount(comparison["difference"], "+"),
        _interval(comparison, unit),
        "<0.001" if comparison["p_value"] < 0.001 else f"{comparison['p_value']:.3f}",
        comparison["verdict"] if comparison["covers_seeds"] else "needs more seeds",
    ]


def _legend(result: Json) -> str:
    single = [sweep["name"] for sweep in result["sweeps"] if len(sweep["seeds"]) == 1]
    legend = "An interval covers the luck of seeds and of test rows."
    if single:
        legend = f"An interval covers the luck of test rows, but not of the one seed of {listed(single)}."
    if len(result["sweeps"]) > 2:
        legend += " It is widened for the number of sweeps."
    return f"{legend} The verdict goes by p, which is corrected for the number of comparisons."


def _sentence(result: Json, comparison: Json, unit: Unit) -> str:
    sweep, first = comparison["sweep"], comparison["against"]
    figures = f"{unit.difference(comparison['difference'], '+')} ({_interval(comparison, unit)})"
    place = f"on {'the ' if len(result['targets']) > 1 else ''}{_targets(result)}"
    if not comparison["covers_seeds"]:
        return (
            f"{sweep} differs from {first} by {figures} {place}. Seed noise is not covered, so this does not "
            "show that either recipe is better."
        )
    if comparison["verdict"] == "inconclusive":
        return f"Neither {sweep} nor {first} is shown to be better {place}: {figures}."
    return f"{sweep} is {comparison['verdict']} than {first} {place}: {figures}."


def _targets(result: Json) -> str:
    targets = result["targets"]
    return targets[0] if len(targets) == 1 else f"mean of {listed(targets, most=3)}"


def _interval(comparison: Json, unit: Unit) -> str:
    return f"{unit.amount(comparison['low'], '+')} to {unit.amount(comparison['high'], '+')}"


def _amount(score: float | None, unit: Unit) -> str:
    return "-" if score is None else unit.amount(score)
