"""A real MLflow server with basic authentication and a path prefix, and what may stand before it."""

import base64
import json
import os
import signal
import socket
import subprocess
import sys
import time
from itertools import count

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from shiftsweep import sweeps
from shiftsweep.infra.errors import WorkFailed
from shiftsweep.infra.tracking.client import is_refusal
from shiftsweep.sweeps.commands.ui import serve_ui
from tests.support.commands import mlflow_runs, wait_until
from tests.support.proxy import forward, http_server

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.usefixtures("without_ray")]

PREFIX, PASSWORD, TOKEN = "/team/mlflow", "a-long-password-1", "token-3f9a1c77"
AS_ADMIN = {"Authorization": "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()}
_names = count()


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "auth.ini").write_text(
        f"[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///{folder}/auth.db\n"
        f"admin_username = admin\nadmin_password = {PASSWORD}\n"
    )
    variables = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "anything",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    flags = [f"--port={port}", "--workers=1", "--app-name=basic-auth", f"--static-prefix={PREFIX}"]
    flags += [f"--backend-store-uri=sqlite:///{folder}/mlflow.db", f"--artifacts-destination={folder}/files"]
    command = [sys.executable, "-m", "mlflow", "server", *flags]
    with subprocess.Popen(command, env=os.environ | variables, cwd=folder, start_new_session=True) as server:

        def answers():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(answers, server)
            yield port
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def run(project, tracking, **keys):
    params = {"learning_rate": {"choice": [0.01, 0.003]}, "epochs": 0.3}
    keys = {"experiment": f"reviews {next(_names)}"} | keys
    return sweeps.run(project.write(params, tracking=tracking, **keys))


def assert_whole(results, artifacts=True):
    client, parent, runs = mlflow_runs(results.to_dict())
    assert [run.data.metrics["objective"] for run in runs] == list(results.trials.objective)
    assert {run.data.tags["mlflow.parentRunId"] for run in runs} == {parent.info.run_id}
    assert {run.info.status for run in (parent, *runs)} == {"FINISHED"}
    if artifacts:
        assert all(client.list_artifacts(run.info.run_id, "predictions") for run in runs)
        assert "report.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]


def assert_kept_secret(secret, project, shown):
    written = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    assert not any(secret.encode() in content for content in [*written, shown.encode()])


def test_a_wrong_password_gives_one_line_and_resume_catches_up(project, port, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "not-the-password")
    url = f"http://127.0.0.1:{port}{PREFIX}"
    assert run(project, url).state == "complete"
    shown = capsys.readouterr().err
    assert shown.count("MLflow is behind (the server refuses the login") == 1
    assert_kept_secret("not-the-password", project, shown)
    # No training is spent on a model that could not be registered.
    monkeypatch.setattr("shiftsweep.sweeps.exporting.refit.refitted_model", None)
    with pytest.raises(WorkFailed, match="refuses the login"):
        sweeps.export(project.folder, project.root / "out", register="reviews", refit=True)

    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    assert_whole(sweeps.resume(project.folder))
    assert sweeps.export(project.folder, project.root / "out", register="reviews")["model_uri"]
    assert MlflowClient(url, registry_uri=url).get_model_version("reviews", "1").tags["trial"]
    assert_kept_secret(PASSWORD, project, capsys.readouterr().err)


def test_a_token_that_expires_during_the_sweep_is_written_nowhere(project, port, monkeypatch, capsys):
    calls = count()

    def answer(request):
        given = request.headers["Authorization"]
        if given == f"Bearer {TOKEN}" and next(calls) > 8:
            return 401, {}, f"The {given} has expired".encode()
        return forward(request, port, PREFIX, **AS_ADMIN)

    with http_server(answer) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", TOKEN)
        run(project, url)
        shown = capsys.readouterr().err
        assert "refuses the login" in shown
        assert "has expired" in (project.folder / "driver.log").read_text()
        assert_kept_secret(TOKEN, project, shown)
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "a-new-token")
        assert_whole(sweeps.resume(project.folder))


def test_a_server_that_asks_for_a_pause_gets_one(project, port, capsys):
    calls, paused_until, too_soon = count(1), [0.0], []

    def answer(request):
        too_soon.append(time.monotonic() < paused_until[0])
        if next(calls) in (5, 6, 7, 15):
            paused_until[0] = time.monotonic() + 0.9
            return 429, {"Retry-After": 1}, b"Slow down"
        return forward(request, port, PREFIX, **AS_ADMIN)

    with http_server(answer) as url:
        assert_whole(run(project, url))
    assert "MLflow" not in capsys.readouterr().err
    assert len(too_soon) > 15
    assert not any(too_soon)


def test_a_lost_reply_leaves_no_second_run(project, port):
    creations = count()

    def answer(request):
        reply = forward(request, port, PREFIX, **AS_ADMIN)
        return (502, {}, b"") if request.path.endswith("runs/create") and next(creations) == 1 else reply

    with http_server(answer) as url:
        assert_whole(run(project, url))


def test_numbers_arrive_while_artifacts_cannot(project, port, capsys):
    is_down = [True]

    def answer(request):
        if is_down[0] and "mlflow-artifacts" in request.path:
            return 503, {}, b"The bucket is away"
        return forward(request, port, PREFIX, **AS_ADMIN)

    with http_server(answer) as url:
        assert_whole(run(project, url), artifacts=False)
        assert "MLflow has all numbers, but not all artifacts" in capsys.readouterr().err
        assert "not logged to MLflow" in sweeps.report(project.folder)["notices"][0]
        is_down[0] = False
        assert_whole(sweeps.resume(project.folder))


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (401, {"message": "Unauthorized"}),
        (401, {"error": "invalid_token"}),
        (401, {"detail": "Not authenticated"}),
        (403, {"message": "Forbidden"}),
        (400, {"message": "Bad gateway configuration"}),
    ],
)
def test_a_gateways_refusal_in_json_is_recognised(status, body):
    with (
        http_server(lambda _: (status, {}, json.dumps(body).encode())) as url,
        pytest.raises(MlflowException) as raised,
    ):
        MlflowClient(url).get_experiment_by_name("reviews")
    assert is_refusal(raised.value) == (status != 400)


def test_databricks_gets_an_experiment_path(project, port, monkeypatch):
    def answer(request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 404, {}, b""
        if request.path.endswith("experiments/create") and json.loads(request.body)["name"][0] != "/":
            return 400, {}, b'{"error_code": "INVALID_PARAMETER_VALUE", "message": "Give an absolute path"}'
        return forward(request, port, PREFIX, **AS_ADMIN)

    with http_server(answer) as url:
        monkeypatch.setenv("DATABRICKS_HOST", url)
        monkeypatch.setenv("DATABRICKS_TOKEN", TOKEN)
        results = run(project, "databricks", experiment="/Shared/reviews")
        assert_whole(results, artifacts=False)  # Databricks stores them in a way of its own.
        assert MlflowClient("databricks").get_experiment(results.experiment_id).name == "/Shared/reviews"
        with serve_ui(project.folder, None) as (page, _):
            assert page == f"{url}/ml/experiments/{results.experiment_id}"
