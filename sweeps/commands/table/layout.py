"""A table's result as Markdown, CSV or LaTeX."""

from collections.abc import Callable

from shiftsweep.infra.errors import listed
from shiftsweep.infra.tables.writing import delimited
from shiftsweep.sweeps.formatting.latex import latex_table
from shiftsweep.sweeps.formatting.markdown import markdown_table, markdown_text
from shiftsweep.sweeps.formatting.points import Unit
from shiftsweep.sweeps.result_types import Json, TableResult
from shiftsweep.sweeps.wording import value_text

_MISSING = "–"  # noqa: RUF001
_TRAINED_ON = "†"
_SPLITS = {
    "test": "Test {}",
    "validation": "Validation {}",
    "held_out": "Each source's {} when it is left out of training",
}
_ORIGINS = {
    "confirmation": "fresh seeds of the confirmation",
    "search": "runs of the search, which also chose the recipes",
}


def _as_markdown(result: TableResult) -> str:
    headings, rows, labels = _cells(result)
    return f"{markdown_table(headings, rows, labels)}\n\n{markdown_text(_caption(result))}\n"


def _as_latex(result: TableResult) -> str:
    return latex_table(*_cells(result), _caption(result))


def _as_csv(result: TableResult) -> str:
    """Give each number a column of its own, unrounded, so that a spreadsheet can compute with it."""
    places = [f"{result['split']}/{domain}/{result['metric']}" for domain in result["domains"]]
    places += [f"mean/{result['metric']}"] if _has_mean(result) else []
    figures = ("mean", "std", "seeds")
    headings = [f"{place} {figure}" for place in places for figure in figures]
    lines: list[list[object]] = [["recipe", *result["settings"], "runs", "seeds", *headings]]
    for row in result["rows"]:
        settings = [row["settings"].get(key) for key in result["settings"]]
        numbers = [summary[figure] for summary in _summaries(result, row) for figure in figures]
        lines.append([row["name"], *settings, row["origin"], len(row["seeds"]), *numbers])
    return delimited(lines)


FORMATS: dict[str, Callable[[TableResult], str]] = {
    "markdown": _as_markdown,
    "csv": _as_csv,
    "latex": _as_latex,
}


def _cells(result: TableResult) -> tuple[list[str], list[list[str]], int]:
    """Return the headings, the rows, and the number of columns on the left that hold no scores."""
    unit, is_mixed = Unit(result["metric"], result["points"]), len(_origins(result)) > 1
    labels = ["recipe", *result["settings"], *(["runs"] if is_mixed else [])]
    rows = []
    for row in result["rows"]:
        settings = [value_text(row["settings"].get(key, _MISSING)) for key in result["settings"]]
        scores = [_score(summary, len(row["seeds"]), unit) for summary in _summaries(result, row)]
        for index, domain in enumerate(result["domains"]):
            scores[index] += _TRAINED_ON if domain in row["trained_on"] else ""
        rows.append(
            [row["name"], *settings, *([row["origin"]] if is_mixed else []), str(len(row["seeds"])), *scores]
        )
    return [*labels, "seeds", *result["domains"], *(["mean"] if _has_mean(result) else [])], rows, len(labels)


def _score(summary: Json, seeds: int, unit: Unit) -> str:
    if summary["mean"] is None:
        return _MISSING
    text = unit.amount(summary["mean"])
    if summary["std"] is not None:
        text += f" ± {unit.amount(summary['std'])}"
    return text if summary["seeds"] == seeds else f"{text} ({summary['seeds']})"


def _caption(result: TableResult) -> str:
    rows, origins = result["rows"], _origins(result)
    subject = _SPLITS[result["split"]].format(result["metric"]) + (", in percent" if result["points"] else "")
    has_spread = any(len(row["seeds"]) > 1 for row in rows)
    sentences = [
        f"{subject}, as mean ± standard deviation over seeds." if has_spread else f"{subject}, of one seed."
    ]
    if len(origins) > 1:
        sentences.append(f"The runs are {_ORIGINS['confirmation']}, or else {_ORIGINS['search']}.")
    else:
        sentences.append(f"These are {_ORIGINS[origins[0]]}.")
    sentences.append("The recipes are ordered by validation.")
    if _has_mean(result) and result["targets"] != result["domains"]:
        sentences.append(f"The mean covers the unseen domains: {listed(result['targets'], most=6)}.")
    if any(domain in row["trained_on"] for row in rows for domain in result["domains"]):
        sentences.append(f"{_TRAINED_ON} marks a domain that was trained on.")
    counts = [(summary["seeds"], len(row["seeds"])) for row in rows for summary in _summaries(result, row)]
    if any(not defined for defined, _ in counts):
        sentences.append("A dash is a score that is undefined.")
    if any(0 < defined < seeds for defined, seeds in counts):
        sentences.append("Where only some seeds have a score, their number is in brackets.")
    return " ".join(sentences)


def _summaries(result: TableResult, row: Json) -> list[Json]:
    return [
        *(row["scores"][domain] for domain in result["domains"]),
        *([row["mean"]] if _has_mean(result) else []),
    ]


def _has_mean(result: TableResult) -> bool:
    return len(result["targets"]) > 1


def _origins(result: TableResult) -> list[str]:
    return sorted({row["origin"] for row in result["rows"]})
