"""Reading the confirmations that version 0.1 stored. They had one baseline, and no matched controls."""

from typing import Any


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored confirmation in today's form. Its figures and verdicts stay as they are."""
    design = stored["design"]
    if not isinstance(design, dict) or "matchups" in design:
        return stored
    matchups = [
        {"finalist": finalist, "baseline": design["baseline"], "targets": design["domains"]}
        for finalist in design["finalists"]
    ]
    result = stored["result"] and _migrated_result(stored["result"])
    return stored | {"design": design | {"matchups": matchups}, "result": result, "is_migrated": True}


def _migrated_result(result: dict[str, Any]) -> dict[str, Any]:
    opponents = {"baseline": result["baseline"], "control": None, "plain": None, "targets": result["domains"]}
    return result | {
        "finalists": [finalist | opponents for finalist in result["finalists"]],
        "comparisons": [comparison | {"trained_on": None} for comparison in result["comparisons"]],
        "method_effects": [],
    }
