"""The report's section on the latest confirmation."""

from shiftsweep.analysis.report import charts
from shiftsweep.analysis.report.page import Cell, Chart, Section, Table
from shiftsweep.sweeps.formatting import verdict_sentences
from shiftsweep.sweeps.formatting.points import verdict_unit
from shiftsweep.sweeps.formatting.verdict_sentences import Json
from shiftsweep.sweeps.formatting.verdict_tables import VerdictTable, verdict_tables
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.wording import capitalised

_MOST_CHARTS = 6
_MOST_INTERVALS = 22
_SORTED_BY = {"95% interval": "low", "p": "p_value"}  # The text of these columns is not a number.


def verdict_section(sweep: ReportData) -> Section:
    if not (result := sweep.verdict):
        return Section("Verdict")
    drawn = [_intervals(result, finalist) for finalist in result["finalists"][:_MOST_CHARTS]]
    primary, *details = verdict_sentences.verdict_summary(result)
    return Section(
        "Verdict",
        [f"Outdated: {primary}" if result["outdated"] else primary],
        [_table(table) for table in verdict_tables(result)],
        [chart for chart in drawn if chart],
        [*result["notices"], *details, *verdict_sentences.differences_of(result)],
    )


def _table(table: VerdictTable) -> Table:
    rows = []
    for texts, comparison in zip(table.rows, table.sources, strict=True):
        row = []
        for heading, text in zip(table.headings, texts, strict=True):
            value = comparison[_SORTED_BY[heading]] if heading in _SORTED_BY else None
            row.append(Cell(text, value, mark=text if heading == "verdict" else ""))
        rows.append(row)
    return Table(table.headings, rows, table.legend)


def _intervals(result: Json, finalist: Json) -> Chart | None:
    unit, rows = verdict_unit(result).points or 1, []
    for comparison in verdict_sentences.distinct_comparisons(result):
        if comparison["trial"] == finalist["trial"]:
            name = verdict_sentences.scope_of(result, comparison)
            if comparison["trained_on"] and comparison["domain"]:
                name += " (source)"
            difference, low, high = (unit * comparison[key] for key in ("difference", "low", "high"))
            rows.append(charts.Interval(name, difference, low, high, comparison["verdict"]))
    if not rows:
        return None
    caption = (
        f"{finalist['name']} minus {finalist['baseline']['name']}, with 95% intervals. Grey is inconclusive."
    )
    figure = charts.intervals(rows[:_MOST_INTERVALS], f"difference in {result['metric']}")
    return Chart.of(figure, capitalised(caption))
