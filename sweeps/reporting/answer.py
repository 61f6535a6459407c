"""The top of the report: the answer in a few sentences, and the verdict behind it."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from shiftsweep.analysis.report import charts
from shiftsweep.analysis.report.page import Cell, Chart, Section, Table
from shiftsweep.sweeps.confirming import sentences
from shiftsweep.sweeps.reporting.sweep import Sweep
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.sweeps.wording import capitalised, counted, score_text

_MOST_CHARTS = 6
_MOST_INTERVALS = 22


def answer(sweep: Sweep) -> tuple[list[str], str]:
    """The sentences, and the primary verdict if there is one."""
    results, best, verdict = sweep.results, sweep.best, _verdict_of(sweep)
    said = sentences.answer_of(verdict) if verdict else []
    if results.state in ("running", "interrupted"):
        done = sum(bool(record.outcome) for record in sweep.trials)
        said.append(
            f"The sweep is {results.state}: {done} of {counted(results.planned_trials, 'trial')} have ended."
        )
    if not best:
        why = "there is no validation data to rank them by" if sweep.completed else "none has completed"
        return [*said, f"No trial is best, as {why}."], ""
    if verdict:
        recipes = [*verdict["finalists"], verdict["baseline"]]
        if all(recipe["trial"] != best.number for recipe in recipes):
            said.append(f"The search's best, trial {best.number}, was not part of that comparison.")
        return said, next((each["verdict"] for each in verdict["comparisons"] if each["primary"]), "")
    return [*said, *_of_best(sweep, best), _without_verdict(sweep)], ""


def verdict_section(sweep: Sweep) -> Section:
    if not (result := _verdict_of(sweep)):
        return Section("Verdict")
    headings, texts = sentences.comparison_table(result)
    rows = [
        [
            Cell(text, mark=text) if heading == "verdict" else text
            for heading, text in zip(headings, row, strict=True)
        ]
        for row in texts
    ]
    drawn = [_intervals(result, recipe) for recipe in result["finalists"][:_MOST_CHARTS]]
    return Section(
        "Verdict",
        sentences.differences_of(result),
        [Table(headings, rows, sentences.legend_of(result))] if rows else [],
        [chart for chart in drawn if chart],
        result["notices"],
    )


def _verdict_of(sweep: Sweep) -> Mapping[str, Any] | None:
    confirmation = sweep.results.confirmation
    return confirmation if confirmation and "comparisons" in confirmation else None


def _of_best(sweep: Sweep, best: TrialRecord) -> list[str]:
    objective = f"a validation {sweep.metric} of {score_text(best.objectives[0])}" if best.objectives else ""
    said = [f"Trial {best.number} is the best" + f", with {objective}" * bool(objective) + "."]
    if settings := sweep.settings(best):
        said.append(f"It has {settings}.")
    domains = sweep.unseen_by(best) or sweep.test_domains
    scores = {d: score for d in domains if (score := sweep.test_score(best, d)) is not None}
    kind = "domains that it was not trained on" if sweep.unseen_by(best) else "test domains"
    if len(scores) == 1:
        ((domain, score),) = scores.items()
        said.append(f"Its test {sweep.metric} on {domain} is {score_text(score)}.")
    elif scores:
        worst = (min if sweep.higher_is_better else max)(scores, key=scores.__getitem__)
        said.append(
            f"On the {len(scores)} {kind}, its mean {sweep.metric} is {score_text(fmean(scores.values()))}, "
            f"and the worst is {worst} at {score_text(scores[worst])}."
        )
    return said


def _without_verdict(sweep: Sweep) -> str:
    if confirmation := sweep.results.confirmation:
        return f"There is no verdict yet, as the confirmation is {confirmation['state']}."
    if len(sweep.scored) < 2:
        return "That is one run with one seed."
    return (
        f"There is no verdict yet: the best of {len(sweep.scored)} single runs is partly luck. "
        "“shiftsweep confirm” tests it on fresh seeds."
    )


def _intervals(result: Mapping[str, Any], finalist: Mapping[str, Any]) -> Chart | None:
    unit = sentences.points_in(result["metric"])
    rows = [
        charts.Interval(
            sentences.scope_of(result, each),
            unit * each["difference"],
            unit * each["low"],
            unit * each["high"],
            each["verdict"],
        )
        for each in sentences.distinct(result)
        if each["trial"] == finalist["trial"]
    ]
    caption = (
        f"{finalist['name']} minus {result['baseline']['name']}, with 95% intervals. Grey is inconclusive."
    )
    label = f"difference in {result['metric']}"
    return Chart.of(charts.intervals(rows[:_MOST_INTERVALS], label), capitalised(caption)) if rows else None
