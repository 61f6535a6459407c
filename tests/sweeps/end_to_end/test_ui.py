"""A TPE sweep with ASHA under the real Ray, seen in a terminal and in MLflow's UI."""

import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import pytest
import requests
from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.commands import COMMAND, as_json, mlflow_runs, start

pytestmark = [pytest.mark.slow, pytest.mark.long]


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen([COMMAND, *map(str, arguments)], stdout=theirs, stderr=theirs, env=variables)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 65536):
            shown += chunk
    assert process.wait() == 0, shown
    return re.sub(r"\x1b\[[0-9;?]*\w", "", shown.decode())


def assert_shows_the_trials(page, results):
    for trial in results["trials"]:
        name = f"{trial['number']:03} learning_rate={trial['params']['learning_rate']:.3g}"
        expect(page.get_by_role("link", name=name)).to_be_visible()
    assert not page.get_by_role("link", name=re.compile(r"seed \d")).count(), "a confirmation's run"
    for column in ("objective", "learning_rate", "state"):
        expect(page.get_by_role("columnheader").filter(has_text=column).first).to_be_visible(timeout=20_000)


def assert_the_report_works_in_its_frame(page, results):
    run_id = mlflow_runs(results)[1].info.run_id
    home = page.url.partition("#")[0]
    page.goto(f"{home}#/experiments/{results['experiment_id']}/runs/{run_id}/artifacts/report.html")
    report = page.frame_locator("iframe.mlflow-html-iframe")
    report.get_by_role("link", name="Reproducing").click()
    expect(report.get_by_role("heading", name="Reproducing")).to_be_in_viewport(timeout=20_000)
    assert not report.get_by_text("Download as CSV").count()


def assert_admits_only_its_user(url):
    home = url.partition("/?")[0].partition("/#")[0]
    api = f"{home}/api/2.0/mlflow/experiments/search?max_results=1"
    assert requests.get(api).status_code == 403
    assert requests.get(f"{home}/?token=wrong").status_code == 403
    with requests.Session() as user:
        user.get(url).raise_for_status()
        assert user.get(api).json()["experiments"]
        from_another_port = user.get(api, headers={"Origin": "http://127.0.0.1:1"})
    assert from_another_port.status_code == 403
    assert "Access-Control-Allow-Origin" not in from_another_port.headers


def test_the_live_table_the_leaderboard_and_the_runs_in_the_browser(project):
    project.write({"learning_rate": {"log_uniform": [1e-5, 1e-1]}, "epochs": 6}, search={"trials": 8})
    shown = on_a_terminal("run", project.file)
    assert re.search(r"Trial +Progress +Objective +Settings", shown)
    assert re.search(r"about \d+ s left", shown)
    assert re.search(r"Best: trial \d", shown)
    assert "Ray" not in shown
    assert "Started a local Ray instance" in (project.folder / "driver.log").read_text()
    results = as_json("status", project.folder)
    assert {trial["state"] for trial in results["trials"]} == {"complete", "pruned"}

    shown = on_a_terminal("confirm", project.folder, "--seeds", 2)
    assert re.search(rf"[Tt]rial {results['best']} .* the default settings,? by", shown)
    assert as_json("status", project.folder)["trials"] == results["trials"]

    server = start("ui", project.folder)
    try:
        url = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline()).group()
        with browser_page() as page:
            page.set_viewport_size({"width": 1500, "height": 900})
            page.set_default_timeout(120_000)
            expect.set_options(timeout=120_000)
            page.goto(url)
            assert_shows_the_trials(page, results)
            page.reload()
            assert_shows_the_trials(page, results)
            page.get_by_role("link", name=f"{results['best']:03} learning_rate").click()
            expect(page.get_by_text("test/hotels/accuracy").first).to_be_visible()
            page.go_back()
            assert_shows_the_trials(page, results)
            assert_the_report_works_in_its_frame(page, results)
        assert_admits_only_its_user(url)
    finally:
        server.send_signal(signal.SIGINT)
    assert server.wait() == 130
