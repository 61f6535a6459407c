"""The report's tables of trials (the leaderboard, domains, methods and failures), and its notes."""

from collections import defaultdict
from dataclasses import replace

from shiftsweep.analysis.report.page import Cell, Rows, Section, Table
from shiftsweep.infra.errors import listed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.config.arms import method_name
from shiftsweep.sweeps.formatting.leaderboard import (
    AGREEMENT,
    Entry,
    meaning_of_test_score,
    objective_meaning,
    objective_names,
    score_table,
    state_text,
)
from shiftsweep.sweeps.reporting.data import ReportData, count_cell, score_cell
from shiftsweep.sweeps.store.groups import HEADINGS, group_rows, weighted_groups
from shiftsweep.sweeps.wording import settings_line, value_text

_MOST_DOMAIN_COLUMNS = 12
_MOST_MATRIX_ROWS = 30
_TOP_TRIALS = 5
_LEAST_SPAN = 0.1  # The shades span at least this share of the best score, so a tiny lead looks tiny.


def leaderboard(sweep: ReportData) -> Section:
    results = sweep.results
    objectives = objective_names(results)
    domains = sweep.test_domains if 1 < len(sweep.test_domains) <= _MOST_DOMAIN_COLUMNS else []
    domains = sorted(domains, key=lambda domain: domain in sweep.sources)
    agreement = ["agreement"] if results.select_on == "unlabelled" else []
    rows: Rows = [
        [
            count_cell(place if entry.first["rank"] else None),
            _trial_cell(entry),
            state_text(entry.first, results),
            *(score_cell(entry.agreement) for _ in agreement),
            *(score_cell(entry.metric(name)) for name in objectives),
            score_cell(entry.test),
            *(score_cell(sweep.test_score(entry, domain)) for domain in domains),
            *(_setting_cell(entry.setting(name)) for name in results.searched),
        ]
        for place, entry in enumerate(sweep.entries, start=1)
    ]
    by_domain = [f"test/{domain}" + (" (source)" if domain in sweep.sources else "") for domain in domains]
    headings = ["rank", "trial", "state", *agreement, *objectives, "test", *by_domain, *results.searched]
    caption = (
        f"The objective is the {objective_meaning(results)}. “test” is the "
        f"{meaning_of_test_score(results, sweep.entries)}. Test scores decide nothing: choosing a trial by "
        "them spoils them. A heading sorts its column."
    )
    if agreement:
        caption = f"“agreement” is {AGREEMENT}. {caption}"
    return Section("Leaderboard", tables=[Table(headings, rows, caption, "leaderboard.csv")] if rows else [])


def domains(sweep: ReportData) -> Section:
    tables = [_matrix(sweep)] if sweep.completed and sweep.test_domains else []
    if best := sweep.best:
        headings, rows = score_table(best.metrics, best.trained_on, best.adapted_to, sweep.results.objectives)
        tables.append(Table(headings, rows, f"The main scores of the best trial, number {best.number}."))
        if best.groups:
            caption = (
                "What its method protected. A weight is the mean over training, where plain training has 1."
            )
            tables.append(Table(HEADINGS, group_rows(weighted_groups(best)), caption))
    return Section("Domains", tables=tables)


def methods(sweep: ReportData) -> Section:
    if len(sweep.methods) < 2:
        return Section("Methods")
    bests: dict[str, Entry] = {}
    for entry in sweep.completed_entries:
        bests.setdefault(method_name(entry.first["params"]), entry)
    rows = []
    for name in dict.fromkeys([*bests, *sweep.methods]):
        trials = [record for record in sweep.trials if method_name(record.params) == name]
        completed = [record for record in trials if record.outcome == "complete"]
        row: list[str | Cell] = [name, count_cell(len(trials)), count_cell(len(completed)), "", "", "", ""]
        if best := bests.get(name):
            params = {key: best.setting(key) for key in best.first["params"]}
            settings = Cell(settings_line(params, sweep.results.searched), mark="long")
            scores = [score_cell(best.metric("objective")), score_cell(best.test)]
            row[3:] = [_trial_cell(best), *scores, settings]
        rows.append(row)
    headings = ["method", "trials", "completed", "best trial", "objective", "test", "its settings"]
    caption = (
        "erm is plain training, which minimises the mean loss. A lead here may come from hyperparameters or "
        "from luck: only the verdict says whether a method helped."
    )
    return Section("Methods", tables=[Table(headings, rows, caption)])


def failures(sweep: ReportData) -> Section:
    by_reason = defaultdict(list)
    for record in sweep.trials:
        if record.outcome == "failed":
            by_reason[without_passwords(record.reason or "")].append(record)
    rows = []
    for reason, records in by_reason.items():
        texts = (listed(record.number for record in records), reason, sweep.settings(records[0]))
        rows.append([Cell(text, mark="long") for text in texts])
    headings = ["trials", "reason", "the first one's settings"]
    return Section("Failures", tables=[Table(headings, rows)] if rows else [])


def notes(sweep: ReportData) -> Section:
    return Section("Notes", items=[without_passwords(notice) for notice in sweep.results.notices])


def _matrix(sweep: ReportData) -> Table:
    """Return the test scores of the best trial for each choice of sources, or else of the best few."""
    by_sources: dict[tuple[str, ...], Entry] = {}
    for entry in sweep.completed_entries:
        by_sources.setdefault(tuple(entry.first["trained_on"]), entry)
    shown = sweep.completed_entries[:_TOP_TRIALS]
    if len(by_sources) > 1:
        shown = list(by_sources.values())[:_MOST_MATRIX_ROWS]
    scores = [sweep.test_score(entry, domain) for entry in shown for domain in sweep.test_domains]
    known = [score for score in scores if score is not None] or [0.0]
    worst, best = sorted([min(known), max(known)], reverse=not sweep.higher_is_better)
    span = max(abs(best - worst), _LEAST_SPAN * abs(best))

    rows = []
    for entry in shown:
        trained_on = entry.first["trained_on"]
        row: list[str | Cell] = [_trial_cell(entry), listed(trained_on, most=4) or "nothing"]
        for domain in sweep.test_domains:
            score = sweep.test_score(entry, domain)
            shade = 0.0 if score is None or not span else abs(score - worst) / span
            row.append(replace(score_cell(score), mark="marked" if domain in trained_on else "", shade=shade))
        rows.append(row)
    whose = "the best trial for each choice of sources" if len(by_sources) > 1 else "the best trials"
    caption = f"Test {sweep.metric} of {whose}. Darker is better, and a domain that was trained on is bold."
    return Table(["trial", "trained on", *sweep.test_domains], rows, caption, "domains.csv")


def _trial_cell(entry: Entry) -> Cell:
    return count_cell(entry.first["number"]) if len(entry.trials) == 1 else Cell(entry.numbers)


def _setting_cell(value: object) -> Cell:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return Cell(value_text(value), value if is_number else None)  # type: ignore[arg-type]
