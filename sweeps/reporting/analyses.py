"""The report's sections on the soup, calibration and similarity."""

from shiftsweep.analysis.report.page import Cell, Chart, Rows, Section, Table
from shiftsweep.analysis.similarity.measures import SET_LEVEL
from shiftsweep.analysis.similarity.plots import transfer_maps
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.formatting.similarity import CHOICE_CAPTION, CHOICE_HEADINGS, choice_rows
from shiftsweep.sweeps.reporting.data import ReportData, count_cell, score_cell
from shiftsweep.sweeps.store.analyses import load_analysis
from shiftsweep.sweeps.store.soup import load_soup, outdated_notices, soup_sentence, soup_table
from shiftsweep.sweeps.tracking import plots
from shiftsweep.sweeps.wording import figure

_MOST_DIAGRAMS = 6
_MOST_EFFECTS = 3
_CALIBRATION = ("ece", "scaled_ece", "temperature", "overconfidence", "underconfidence", "brier")


def soup(sweep: ReportData) -> Section:
    if not (result := load_soup(sweep.paths.storage)):
        return Section("Soup")
    paragraphs = [*outdated_notices(result, sweep.results.best), soup_sentence(result)]
    return Section("Soup", paragraphs, [Table(*soup_table(result))], items=result["notices"])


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
    drawings = plots.trial_plots(best, sweep.paths.storage)
    drawn, problems = [], []
    for place in sorted(places, key=lambda place: place[0] != "test")[:_MOST_DIAGRAMS]:
        try:
            diagram = drawings[plots.plot_name("reliability", place)]()
            legend = f"Reliability on {'/'.join(place)}. Below the diagonal is too confident."
            drawn.append(Chart.of(diagram, legend))
        except InputError as error:
            problems.append(str(error))
    effects = plots.effect_plots(plots.augmentation_effects(sweep.trials))
    drawn += [Chart.of(draw(), "What augmentation did.") for draw in list(effects.values())[:_MOST_EFFECTS]]
    return Section("Calibration", (), [Table(["on", *_CALIBRATION], rows, caption)], drawn, problems)


def similarity(sweep: ReportData) -> Section:
    if not (result := load_analysis(sweep.paths.folder, "correlate")):
        hint = "“shiftsweep correlate” adds how the similarity of domains goes with these scores."
        return Section("Similarity", [hint] if "sources" in sweep.results.searched else [])
    name = result["sweep"]
    scopes = {"all pairs": result["pooled"], "across domains": result["out_of_domain"]["pooled"]}
    rows: list[list[str | Cell]] = []
    for measure in SET_LEVEL:
        for scope, pooled in scopes.items():
            values = [
                figure(pooled[measure][key]) for key in ("kendall", "kendall_p", "pearson", "pearson_p")
            ]
            rows.append([measure, scope, *values, count_cell(pooled[measure]["n"])])
    caption = (
        f"Similarity against score, pooled over {listed(result['metrics'])}, with {result['embedding']}, as "
        "“shiftsweep correlate” last found it. Wasserstein and jsd are distances."
    )
    pairs = [pair for pair in result["pairs"] if pair["sweep"] == name]
    maps = transfer_maps(pairs, result["metrics"][name], result["higher_is_better"])
    tables = [Table(["measure", "over", "Kendall", "p", "Pearson", "p", "n"], rows, caption)]
    if "adjusted" in result:
        tables.insert(0, Table(CHOICE_HEADINGS, choice_rows(result["out_of_domain"]), CHOICE_CAPTION))
    chart = Chart.of(maps, "Each source on each target.")
    return Section("Similarity", (), tables, [chart], result["warnings"])
