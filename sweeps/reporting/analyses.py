"""The report's sections on the soup, calibration, similarity and estimates."""

from shiftsweep.analysis.report.page import Cell, Chart, Rows, Section, Table
from shiftsweep.analysis.similarity.measures import SET_LEVEL
from shiftsweep.analysis.similarity.plots import transfer_maps
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.formatting.estimates import ERROR_HEADINGS, error_rows, lead_of, leading_targets
from shiftsweep.sweeps.reporting.data import ReportData, count_cell, score_cell
from shiftsweep.sweeps.store.analyses import kept_analysis
from shiftsweep.sweeps.store.soup import outdated_notices, soup_sentence, soup_table, stored_soup
from shiftsweep.sweeps.tracking import plots
from shiftsweep.sweeps.wording import figure, with_interval

_MOST_DIAGRAMS = 6
_MOST_EFFECTS = 3
_CALIBRATION = ("ece", "scaled_ece", "temperature", "overconfidence", "underconfidence", "brier")


def soup(sweep: ReportData) -> Section:
    if not (found := stored_soup(sweep.paths.storage)):
        return Section("Soup")
    paragraphs = [*outdated_notices(found, sweep.results.best), soup_sentence(found)]
    return Section("Soup", paragraphs, [Table(*soup_table(found))], items=found["notices"])


def calibration(sweep: ReportData) -> Section:
    best = sweep.best
    if not best or not (places := plots.one_per_domain(plots.places_with("ece", best.metrics))):
        return Section("Calibration")
    rows: Rows = [
        ["/".join(place), *(score_cell(best.metrics.get("/".join([*place, name]))) for name in _CALIBRATION)]
        for place in places
    ]
    caption = (
        f"Of trial {best.number}. ECE is the mean gap between confidence and accuracy, and scaled_ece what a "
        "temperature, fitted on the sources' validation data, leaves of it. Overconfidence is the mean "
        "confidence of the wrong predictions, and underconfidence the mean doubt of the right ones. Brier is "
        "the mean squared error of the probabilities. Lower is better for all but the temperature."
    )
    drawings = plots.trial_pictures(best, sweep.paths.storage)
    drawn, problems = [], []
    for place in sorted(places, key=lambda place: place[0] != "test")[:_MOST_DIAGRAMS]:
        try:
            diagram = drawings[plots.picture_name("reliability", place)]()
            drawn.append(
                Chart.of(diagram, f"Reliability on {'/'.join(place)}. Below the diagonal is too confident.")
            )
        except InputError as error:
            problems.append(str(error))
    effects = plots.effect_pictures(plots.augmentation_effects(sweep.trials))
    drawn += [Chart.of(draw(), "What augmentation did.") for draw in list(effects.values())[:_MOST_EFFECTS]]
    return Section("Calibration", (), [Table(["on", *_CALIBRATION], rows, caption)], drawn, problems)


def similarity(sweep: ReportData) -> Section:
    if not (found := kept_analysis(sweep.paths.folder, "correlate")):
        hint = "“shiftsweep correlate” adds how the similarity of domains goes with these scores."
        return Section("Similarity", [hint] if "sources" in sweep.results.searched else [])
    name, scopes = (
        found["sweep"],
        {"all pairs": found["pooled"], "across domains": found["out_of_domain"]["pooled"]},
    )
    rows: Rows = [
        [
            measure,
            scope,
            *(figure(own[measure][key]) for key in ("kendall", "kendall_p", "pearson", "pearson_p")),
            count_cell(own[measure]["n"]),
        ]
        for measure in SET_LEVEL
        for scope, own in scopes.items()
    ]
    caption = (
        f"Similarity against score, pooled over {listed(found['metrics'])}, with {found['embedding']}, as "
        "“shiftsweep correlate” last found it. Wasserstein and jsd are distances."
    )
    pairs = [pair for pair in found["pairs"] if pair["sweep"] == name]
    maps = transfer_maps(pairs, found["metrics"][name], found["higher_is_better"])
    table = Table(["measure", "over", "Kendall", "p", "Pearson", "p", "n"], rows, caption)
    return Section(
        "Similarity", (), [table], [Chart.of(maps, "Each source on each target.")], found["warnings"]
    )


def estimates(sweep: ReportData) -> Section:
    if not (found := kept_analysis(sweep.paths.folder, "estimate")):
        unlabelled = [part.domain for part in sweep.manifest.data.parts if part.split == "unlabelled"]
        applies = unlabelled and sweep.best and plots.places_with("ece", sweep.best.metrics)
        hint = (
            f"“shiftsweep estimate” adds the performance to expect on {listed(unlabelled)}, without labels."
        )
        return Section("Estimates", [hint] if applies else [])
    entries = leading_targets(found)
    rows: Rows = [
        [
            count_cell(entry["trial"]),
            f"{entry['split']}/{entry['domain']}",
            Cell(with_interval(leading), leading["value"]),
            lead_of(entry, found),
            score_cell(entry["truth"]),
        ]
        for entry in entries
        for leading in [entry["estimates"][lead_of(entry, found)]]
    ]
    headings = ["trial", "on", f"{found['metric']} (95% interval)", "estimator", "with the hidden labels"]
    caption = "As “shiftsweep estimate” last found them. An interval leaves out the estimator's bias."
    tables = [Table(headings, rows, caption)]
    if found["errors"]:
        tables.append(
            Table(ERROR_HEADINGS, error_rows(found), "Errors on the domains whose labels were hidden.")
        )
    warnings = [
        f"{entry['split']}/{entry['domain']}: {warning}" for entry in entries for warning in entry["warnings"]
    ]
    outdated = []
    if found["targets"][0]["trial"] != sweep.results.best and sweep.best:
        outdated.append(
            f"These estimates are outdated: trial {sweep.best.number} has since become the best. "
            "Run “shiftsweep estimate” again."
        )
    return Section("Estimates", outdated, tables, items=[*found["warnings"], *dict.fromkeys(warnings)])
