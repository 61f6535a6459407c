"""A confirmation's result as tables, for the terminal and the report."""

from collections.abc import Sequence
from typing import NamedTuple

from shiftsweep.sweeps.formatting.points import Unit, verdict_unit
from shiftsweep.sweeps.formatting.verdict_sentences import (
    Json,
    distinct_comparisons,
    finalist_of,
    interval,
    scope_of,
)
from shiftsweep.sweeps.wording import counted

_NEEDS = {"seeds": "seeds", "test_data": "test data", None: ""}
_TRAINED_ON = {True: "yes", False: "no", None: ""}


class VerdictTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    sources: Sequence[Json]  # Each row shows one of these comparisons.
    legend: str


def verdict_tables(result: Json) -> list[VerdictTable]:
    """Return a table for each question that has an answer. What matters most comes first in a row."""
    tables = [_recipes(result), _methods(result)]
    return [table for table in tables if table.rows]


def _recipes(result: Json) -> VerdictTable:
    comparisons, rows = distinct_comparisons(result), []
    is_test = result["split"] == "test"
    has_one_baseline = len({finalist["baseline"]["name"] for finalist in result["finalists"]}) == 1
    for comparison in comparisons:
        finalist = finalist_of(result, comparison)
        rows.append(
            {
                "finalist": finalist["name"] if len(result["finalists"]) > 1 else "",
                "against": "" if has_one_baseline else finalist["baseline"]["name"],
                "test domain" if is_test else "left out": scope_of(result, comparison)
                + (" (primary)" if comparison["primary"] else ""),
                "trained on": _TRAINED_ON[comparison["trained_on"]],
                **_figures(comparison, verdict_unit(result)),
            }
        )
    unit = ", in points" if verdict_unit(result).points else ""
    split = "Test" if is_test else "Held-out"
    legend = (
        f"Is the recipe better than the baseline? {split} {result['metric']}{unit}, as the mean of "
        f"{counted(len(result['seeds']), 'fresh seed')}. An interval covers the luck of seeds and of test "
        "examples. The verdict goes by p, which is also corrected for the number of comparisons."
    )
    return _table(rows, comparisons, legend)


def _methods(result: Json) -> VerdictTable:
    rows = [
        {
            "finalist": f"trial {effect['trial']}",
            "method": effect["method"],
            "against": "matched control" if effect["against"] == "control" else "best plain trial",
            **_figures(effect, verdict_unit(result)),
        }
        for effect in result["method_effects"]
    ]
    legend = (
        "Did the method help? It must beat the best plain trial and its matched control, which has the same "
        "hyperparameters but is trained plainly (erm, with nothing added). The figures are against the "
        "stronger of the two."
    )
    return _table(rows, result["method_effects"], legend)


def _figures(comparison: Json, metric: Unit) -> dict[str, str]:
    return {
        "verdict": comparison["verdict"],
        "difference": metric.amount(comparison["difference"], "+"),
        "95% interval": interval(comparison, metric),
        "p": "<0.001" if comparison["p_value"] < 0.001 else f"{comparison['p_value']:.3f}",
        "score": metric.amount(comparison["score"]),
        "baseline": metric.amount(comparison["baseline_score"]),
        "needs more": _NEEDS[comparison["needs"]],
    }


def _table(rows: list[dict[str, str]], sources: Sequence[Json], legend: str) -> VerdictTable:
    """Return a table without the columns that are empty."""
    headings = [name for name in next(iter(rows), {}) if any(row[name] for row in rows)]
    return VerdictTable(headings, [[row[name] for name in headings] for row in rows], sources, legend)
