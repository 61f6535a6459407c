"""The report's section on the scores to expect on unlabelled targets."""

from shiftsweep.analysis.report.page import Cell, Section, Table
from shiftsweep.sweeps.formatting.estimates import (
    ERROR_HEADINGS,
    Json,
    basis_of,
    earlier_sentence,
    error_rows,
    interval_meaning,
    label_sentences,
    label_table,
    leading_targets,
    metric_of,
)
from shiftsweep.sweeps.reporting.data import ReportData, count_cell, score_cell
from shiftsweep.sweeps.store.analyses import load_analysis
from shiftsweep.sweeps.wording import figure, with_interval


def estimates(sweep: ReportData) -> Section:
    paragraphs = [
        earlier_sentence(test.estimate) for test in sweep.manifest.added_tests.values() if test.estimate
    ]
    tables = [_of_best(sweep)] if sweep.estimates else []
    if not (result := load_analysis(sweep.paths.folder, "estimate")):
        return Section("Estimates", paragraphs, tables)
    if sweep.best and result["targets"][0]["trial"] != sweep.best.number:
        paragraphs.append(
            f"The last “shiftsweep estimate” is outdated: trial {sweep.best.number} has since become the "
            "best. Run it again."
        )
    warnings = list(result["warnings"])
    for summary in result.get("labels", ()):
        tables.append(Table(*label_table(summary), " ".join(label_sentences(summary, result["metric"]))))
        warnings += summary["warnings"]
    tables.append(_last_found(result))
    if result["errors"]:
        tables.append(
            Table(ERROR_HEADINGS, error_rows(result), "Errors on the domains whose labels were hidden.")
        )
    for entry in leading_targets(result):
        warnings += [f"{entry['split']}/{entry['domain']}: {warning}" for warning in entry["warnings"]]
    return Section("Estimates", paragraphs, tables, items=list(dict.fromkeys(warnings)))


def _of_best(sweep: ReportData) -> Table:
    rows: list[list[str | Cell]] = [
        [estimate["domain"], Cell(with_interval(estimate), estimate["value"]), basis_of(estimate)]
        for estimate in sweep.estimates
    ]
    caption = (
        f"What to expect of trial {sweep.estimates[0]['trial']} on the unlabelled text. "
        f"{interval_meaning(sweep.estimates)} "
        "To narrow it, label the rows that “shiftsweep estimate --sample” chooses."
    )
    return Table(["target", f"{metric_of(sweep.estimates[0])} (interval)", "by"], rows, caption)


def _last_found(result: Json) -> Table:
    rows: list[list[str | Cell]] = []
    for entry in leading_targets(result):
        given = [name for name, estimate in entry["estimates"].items() if estimate["value"] is not None]
        lead = entry.get("lead") or (result["lead"] if result["lead"] in given else given[0])
        estimate = entry["estimates"][lead]
        # An interval that version 0.1 has stored leaves out the shift, so it is not shown.
        text = with_interval(estimate) if "lead" in entry else figure(estimate["value"])
        place, value = f"{entry['split']}/{entry['domain']}", Cell(text, estimate["value"])
        rows.append([count_cell(entry["trial"]), place, value, lead, score_cell(entry["truth"])])
    headings = ["trial", "on", f"{result['metric']} (interval)", "estimator", "with the hidden labels"]
    return Table(headings, rows, "As “shiftsweep estimate” last found them.")
