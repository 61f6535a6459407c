"""The report, as a file and in a browser."""

import csv
import re
from pathlib import Path

import pytest

from shiftsweep import sweeps
from shiftsweep.analysis.report.page import Chart
from shiftsweep.infra.tables.writing import inert
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.execution.supervisor import Supervisor
from tests.support.browser import browser_page
from tests.support.commands import mlflow_runs
from tests.support.project import DOMAINS

pytestmark = [pytest.mark.usefixtures("without_ray"), pytest.mark.all_plots]


@pytest.mark.slow
def test_it_opens_offline_sorts_and_shows_a_users_text_as_text(project):
    names = ["<script>", "=cmd|'/c calc'!A1", "<img src=x onerror=alert(1)> $\\frac{$ 評価"]
    params = {
        "learning_rate": {"log_uniform": [1e-5, 1e-1]},
        "method": {"choice": ["erm", "group_dro"]},
        "epochs": 1,
    }
    domains = {name: DOMAINS[name] for name in ("films", "food")} | dict.fromkeys(names, DOMAINS["hotels"])
    search = {"trials": 11, "sampler": "random", "objective": ["loss", "ece"]}
    results = sweeps.run(project.write(params, domains=domains, search=search))
    sweeps.confirm(project.folder, seeds=2)
    client, parent, _ = mlflow_runs(results.to_dict())
    assert Path(client.download_artifacts(parent.info.run_id, "report.html")).read_bytes() == (
        Path(results.report).read_bytes()
    )

    with browser_page(offline=True) as page:
        events, requested = [], []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url := Path(results.report).as_uri())
        assert [each for each in requested if not each.startswith("data:")] == [url]
        assert [each for each in page.locator("h2").all_inner_texts() if each != "Notes"] == [
            *("Verdict", "Leaderboard", "Domains", "Classes", "Mistakes", "Methods", "Budget", "Settings"),
            *("Learning curves", "Trade-offs", "Calibration", "Reproducing"),
        ]
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert set(names) <= set(page.locator("#verdict td").all_inner_texts())
        assert page.locator("script").count() == 1

        board = page.locator("#leaderboard")
        for is_descending in (False, True):
            board.get_by_role("button", name="learning_rate").click()
            numbers = list(map(int, board.locator("td:nth-child(2)").all_inner_texts()))
            rates = list(results.trials.learning_rate[numbers])
            assert rates == sorted(results.trials.learning_rate, reverse=is_descending)
        headings = board.locator("th").all_inner_texts()
        assert headings.index(f"test/{names[2]}") < headings.index("method")

        verdict = page.locator("#verdict table").first
        verdict.get_by_role("button", name="95% interval").click()
        column = verdict.locator("th").all_inner_texts().index("95% interval") + 1
        cells = verdict.locator(f"td:nth-child({column})")
        assert cells.evaluate_all("cells => cells.every((cell) => 'value' in cell.dataset)")
        lows = [float(text.split()[0]) for text in cells.all_inner_texts()]
        assert lows == sorted(lows)

        with page.expect_download() as download:
            page.locator("#domains a[download]").click()
        headings = next(csv.reader(download.value.path().read_text("utf-8-sig").splitlines()))
        assert headings[2:] == [names[0], f"'{names[1]}", names[2]]

        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        board.locator(".scrolling").evaluate("(table) => table.scrollTo(10000, 0)")
        assert board.locator("td:nth-child(2)").first.bounding_box()["x"] > 0
        assert not events


def test_an_unfinished_sweep_has_a_report_with_its_failures(project, monkeypatch):
    def stop_at_the_third(supervisor):
        if record := start_next(supervisor):
            assert record.number < 2
        return record

    start_next = Supervisor.start_next
    monkeypatch.setattr(Supervisor, "start_next", stop_at_the_third)
    params = {"learning_rate": {"choice": [1e29, 1e30, 1e31]}, "clip": 0, "optimizer": "sgd"}
    with pytest.raises(AssertionError):
        sweeps.run(project.write(params, search={"sampler": "grid"}))
    with pytest.raises(InputError, match="a report is an HTML file"):
        sweeps.report(project.folder, out=project.file)
    found = sweeps.report(project.folder, out=project.root / "so far.html")
    assert found["answer"] == [
        "The sweep is interrupted: 2 of 3 trials have ended.",
        "No trial is best, as none has completed.",
    ]
    assert re.search(r"(?s)<h2>Failures.*Diverged", Path(found["report"]).read_text())


def test_pruned_trials_count_in_the_charts_and_a_method_keeps_its_colour(project, monkeypatch):
    def remember(figure, caption):
        figures[caption] = figure
        return chart_of(figure, caption)

    figures, chart_of = {}, Chart.of
    monkeypatch.setattr(Chart, "of", remember)
    params = {
        "learning_rate": {"log_uniform": [1e-5, 1e-1]},
        "method": {"choice": ["vrex", "erm"]},
        "epochs": 1,
    }
    results = sweeps.run(project.write(params, search={"trials": 9, "objective": "loss"}))
    pruned = sum(results.trials.state == "pruned")
    assert pruned >= 2

    def figure_with(words):
        (figure,) = (figure for caption, figure in figures.items() if words in caption)
        return figure

    assert figure_with("With so few trials")
    curves = figure_with("The validation loss of 9 of 9 trials").axes[0]
    dots, *leaders = curves.lines
    assert {line.get_marker() for line in curves.lines} == {"o"}
    assert len(dots.get_xdata()) + len(leaders) == 9
    colours = set()
    for words in ("best objective to expect", "against learning_rate", "Source against target"):
        figure = figure_with(words)
        lines = figure.axes[0].lines
        colours |= {
            (line.get_label(), line.get_color()) for line in lines if line.get_label() in ("erm", "vrex")
        }
        (legend,) = figure.legends
        assert not legend.get_window_extent().overlaps(figure.axes[0].get_window_extent())
    assert len(colours) == len(dict(colours)) == 2
    assert "Overconfidence is the mean confidence of the wrong" in Path(results.report).read_text()

    best = results.trials.loc[results.best]
    first, second, third = sweeps.report(project.folder)["answer"]
    assert first.startswith(f"The search's best is trial {results.best}, ")
    assert first.endswith(f"its test loss on the unseen domain is {best['test/hotels/loss']:.4f} on hotels.")
    assert "whether any method helped is not known yet" in second
    assert "shiftsweep confirm" in third


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "@SUM(1)", "\t=1", " =1", "\r=1", "\uff1d1"])
def test_a_formula_becomes_text(text):
    assert inert(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-1", "+2.5e-3", "a=b", ""])
def test_numbers_and_plain_text_stay(text):
    assert inert(text) == text
