"""The report's tables of trials: the leaderboard, domains, methods and failures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from shiftsweep.analysis.report.page import Cell, Rows, Section, Table
from shiftsweep.infra.errors import listed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.groups import HEADINGS, group_rows, weighted_groups
from shiftsweep.sweeps.reporting.sweep import Sweep, count_cell, score_cell
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.sweeps.standing import in_order, objective_meaning, objective_names, score_table, state_text
from shiftsweep.sweeps.wording import value_text

_MOST_DOMAIN_COLUMNS = 12  # in the leaderboard
_MOST_MATRIX_ROWS = 30
_TOP_TRIALS = 5
_LEAST_SPAN = 0.1  # of the shades, so that a tiny lead does not look large


def leaderboard(sweep: Sweep) -> Section:
    results = sweep.results
    trials = in_order(results)
    objectives = objective_names(results)
    domains = sweep.test_domains if 1 < len(sweep.test_domains) <= _MOST_DOMAIN_COLUMNS else []
    rows: Rows = [
        [
            count_cell(trial["rank"]),
            count_cell(trial["number"]),
            state_text(trial, results),
            *(score_cell(trial["metrics"].get(name)) for name in objectives),
            score_cell(sweep.mean_test_score(record)),
            *(_setting_cell(trial["params"].get(name, "")) for name in results.searched),
            *(score_cell(sweep.test_score(record, domain)) for domain in domains),
        ]
        for trial in trials
        for record in [sweep.ledger.records[trial["number"]]]
    ]
    headings = [
        "rank",
        "trial",
        "state",
        *objectives,
        "mean test",
        *results.searched,
        *(f"test/{d}" for d in domains),
    ]
    caption = (
        f"The objective is the {objective_meaning(results)}. Test scores decide nothing: choosing a "
        "trial by them spoils them. A heading sorts its column."
    )
    return Section("Leaderboard", tables=[Table(headings, rows, caption, "leaderboard.csv")] if rows else [])


def domains(sweep: Sweep) -> Section:
    tables = [_matrix(sweep)] if sweep.completed and sweep.test_domains else []
    if best := sweep.best:
        headings, rows = score_table(best.metrics, best.trained_on, best.adapted_to, sweep.results.objectives)
        tables.append(Table(headings, rows, f"All the scores of the best trial, number {best.number}."))
        if best.groups:
            caption = (
                "What its method protected. A weight is the mean over training, where plain training has 1."
            )
            tables.append(Table(HEADINGS, group_rows(weighted_groups(best)), caption))
    return Section("Domains", tables=tables)


def methods(sweep: Sweep) -> Section:
    by_method = trials_by_method(sweep.trials)
    if len(by_method) < 2:
        return Section("Methods")
    bests = {name: own[0] for name, own in trials_by_method(sweep.completed).items()}
    rows = []
    for name in dict.fromkeys([*bests, *by_method]):
        own, best = by_method[name], bests.get(name)
        row: list[str | Cell] = [
            name,
            count_cell(len(own)),
            count_cell(sum(r.outcome == "complete" for r in own)),
        ]
        scores = (best.metrics.get("objective"), sweep.mean_test_score(best)) if best else (None, None)
        settings = Cell(sweep.settings(best) if best else "", mark="long")
        rows.append([*row, count_cell(best.number if best else None), *map(score_cell, scores), settings])
    headings = ["method", "trials", "completed", "best trial", "objective", "mean test", "its settings"]
    caption = "A method that got more trials had more chances to be tuned, and to be lucky."
    return Section("Methods", tables=[Table(headings, rows, caption)])


def failures(sweep: Sweep) -> Section:
    by_reason = defaultdict(list)
    for record in sweep.trials:
        if record.outcome == "failed":
            by_reason[without_passwords(record.reason or "")].append(record)
    rows = [
        [Cell(text, mark="long") for text in (listed(r.number for r in own), reason, sweep.settings(own[0]))]
        for reason, own in by_reason.items()
    ]
    return Section(
        "Failures", tables=[Table(["trials", "reason", "the first one's settings"], rows)] if rows else []
    )


def trials_by_method(records: Sequence[TrialRecord]) -> dict[str, list[TrialRecord]]:
    """Augmentation counts as part of the method."""
    grouped = defaultdict(list)
    for record in records:
        grouped[
            " + ".join(filter(None, [record.params["method"], record.params.get("augment.kind")]))
        ].append(record)
    return dict(grouped)


def _matrix(sweep: Sweep) -> Table:
    """The best trial of each choice of sources, or else the best few."""
    by_sources: dict[tuple[str, ...], TrialRecord] = {}
    for record in sweep.completed:
        by_sources.setdefault(tuple(record.trained_on), record)
    shown = (
        list(by_sources.values())[:_MOST_MATRIX_ROWS]
        if len(by_sources) > 1
        else sweep.completed[:_TOP_TRIALS]
    )
    scores = [[sweep.test_score(record, domain) for domain in sweep.test_domains] for record in shown]
    known = [score for own in scores for score in own if score is not None] or [0.0]
    worst, best = sorted([min(known), max(known)], reverse=not sweep.higher_is_better)
    span = max(abs(best - worst), _LEAST_SPAN * abs(best))

    def cell(record: TrialRecord, domain: str, score: float | None) -> Cell:
        shade = 0.0 if score is None or not span else abs(score - worst) / span
        return replace(score_cell(score), mark="marked" * (domain in record.trained_on), shade=shade)

    rows: Rows = [
        [
            count_cell(record.number),
            listed(record.trained_on, most=4) or "nothing",
            *(cell(record, domain, score) for domain, score in zip(sweep.test_domains, own, strict=True)),
        ]
        for record, own in zip(shown, scores, strict=True)
    ]
    whose = "the best trial for each choice of sources" if len(by_sources) > 1 else "the best trials"
    caption = f"Test {sweep.metric} of {whose}. Darker is better, and a domain that was trained on is bold."
    return Table(["trial", "trained on", *sweep.test_domains], rows, caption, "domains.csv")


def _setting_cell(value: object) -> Cell:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return Cell(value_text(value), value if is_number else None)  # type: ignore[arg-type]
