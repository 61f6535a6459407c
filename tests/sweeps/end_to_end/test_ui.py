"""A TPE sweep with ASHA under the real Ray, seen in a terminal and in MLflow's UI."""

import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.commands import COMMAND, as_json, start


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
            page.goto(url, timeout=120_000)
            for trial in results["trials"]:
                name = f"{trial['number']:03} learning_rate={trial['params']['learning_rate']:.3g}"
                expect(page.get_by_role("link", name=name)).to_be_visible(timeout=120_000)
            page.get_by_role("link", name=f"{results['best']:03} learning_rate").click()
            expect(page.get_by_text("test/hotels/accuracy").first).to_be_visible(timeout=120_000)
    finally:
        server.send_signal(signal.SIGINT)
    assert server.wait() == 130
