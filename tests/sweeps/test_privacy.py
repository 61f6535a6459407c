"""What a shared MLflow server receives, and what other users of the machine can read."""

import base64
import json
import os
import re
import socket
import stat
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from mlflow import MlflowClient

from shiftsweep import sweeps
from shiftsweep.infra.cache import cached_arrays
from shiftsweep.infra.tracking.embedded import EmbeddedStore
from tests.support.commands import mlflow_runs, wait_until
from tests.support.project import Project
from tests.support.reviews import VOCABULARY, write_vectors
from tests.support.trials import LONG, ONE_STAGE_METHODS

pytestmark = pytest.mark.usefixtures("without_ray")

MARKER = "zebra"
WORDS = re.compile(rf"\b({'|'.join(VOCABULARY)})\b")
QUOTING_METHOD = f"""
from shiftsweep.trainables import Method

class Quoting(Method):
    name = "quoting"

    def loss(self, step):
        if step.number == 1:
            raise ValueError("cannot take the row '{MARKER}good'")
        return step.losses_B.mean()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Gives a real server's URL, and the folder with its database and artifacts."""
    folder = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_out_of_time():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command += [f"--backend-store-uri={EmbeddedStore(folder).uri}", f"--artifacts-destination={folder}/files"]
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=variables, cwd=folder, **quiet) as process:
        try:
            wait_until(is_out_of_time, process)
            yield f"http://127.0.0.1:{port}", folder
        finally:
            process.terminate()


def marked_project(tmp_path, tiny, task):
    """Return a project and its keys, with the marker in every word of its data and in every path."""
    project = Project(tmp_path / f"{MARKER}-project", tiny("bert"))
    keys = project.keys_for(task)
    write_vectors(project.root)
    for pattern in ("*/*.csv", "*/*.jsonl", "model/tokenizer.json", "vectors.txt"):
        for file in project.root.glob(pattern):
            file.write_text(WORDS.sub(rf"{MARKER}\1", file.read_text()))
    keys["domains"] = {
        name: {split: str(project.root / path) for split, path in splits.items()}
        for name, splits in keys["domains"].items()
    }
    if task == "classification":
        test = project.root / "hotels/test.csv"
        test.write_text(test.read_text().replace("positive", MARKER))
        keys["domains"]["hotels"]["label_map"] = {MARKER: "positive"}
    if task != "language_model":
        keys["model"] = str(project.root / "model")
    return project, keys


def readable_content(file):
    if file.suffix == ".parquet":
        return str(pq.read_table(file).to_pydict()).encode()
    content = file.read_bytes()
    embedded = re.findall(rb"base64,([\w+/=]+)", content) if file.suffix == ".html" else []
    return b"\n".join([content, *map(base64.b64decode, embedded)])


def files_with_marker(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return [file for file in files if MARKER.encode() in os.fsencode(file) + readable_content(file).lower()]


@pytest.mark.parametrize(
    "task",
    [
        "classification",
        "extractive_qa",
        pytest.param("multiple_choice", marks=LONG),
        pytest.param("language_model", marks=LONG),
    ],
)
@pytest.mark.all_plots
@pytest.mark.slow
def test_no_text_and_no_path_reaches_a_shared_server(tmp_path, tiny, server, task):
    url, stored = server
    project, keys = marked_project(tmp_path, tiny, task)
    (project.root / "quoting.py").write_text(QUOTING_METHOD)
    params = {
        "method": {"choice": [*ONE_STAGE_METHODS, "quoting:Quoting"]},
        "epochs": 0.25,
        "topic_cvar": {"topics": 2},
    }
    if task == "multiple_choice":  # its export merges an adapter into the local model
        params["lora"] = {"rank": 2}
    file = project.write(
        params, **keys, name=task, search={"sampler": "grid"}, tracking=url, keep=len(ONE_STAGE_METHODS)
    )
    results = sweeps.run(file)
    folder, trials = results.folder, results.trials
    assert list(trials.state) == ["complete"] * len(ONE_STAGE_METHODS) + ["failed"]
    with_topics = int(trials.index[trials.method == "topic_cvar"][0])
    assert MARKER in str(trials.groups[with_topics])

    sweeps.confirm(folder, trials=[with_topics], seeds=2)
    found = sweeps.correlate(folder, embedding=project.root / "vectors.txt")
    assert not any("not added" in warning for warning in found["warnings"])
    if task == "classification":
        rules = {f"{MARKER} slice": f"{MARKER}hotels"}
        estimates = sweeps.estimate(folder, rules=rules, embedding="none", resamples=0, top=1)
        assert MARKER in str(estimates["targets"][0]["warnings"])
    assert sweeps.report(folder)["notices"] == []
    assert sweeps.export(folder, tmp_path / "export", trial=with_topics, register=task)["model_uri"]

    # A registered model cannot do without its vocabulary.
    assert {file.name for file in files_with_marker(stored)} <= {"tokenizer.json"}
    client, parent, runs = mlflow_runs(sweeps.status(folder).to_dict())
    assert {"report.html", "correlate"} <= {file.path for file in client.list_artifacts(parent.info.run_id)}
    predictions = client.download_artifacts(runs[0].info.run_id, "predictions/test/hotels.parquet", tmp_path)
    assert pq.read_table(predictions)["row_id"].to_pylist() == list(range(20))
    assert re.fullmatch(r"ValueError \(quoting\.py, line \d+\)", runs[-1].data.tags["reason"])
    assert "traceback.txt" in {file.path for file in client.list_artifacts(runs[-1].info.run_id)}
    assert MARKER in (project.root / "runs" / task / "report.html").read_text()


def test_only_the_users_own_text_sample_sends_text(project):
    def logged(results):
        client, parent, _ = mlflow_runs(results.to_dict())
        return {file.path for file in client.list_artifacts(parent.info.run_id)}

    file = project.write({"epochs": 0.2}, tracking="sqlite:///shared.db")
    assert "texts.json" not in logged(sweeps.run(file))

    manifest = json.loads((project.folder / "sweep.json").read_text())
    manifest["sweep"]["text_sample"] = 500  # which earlier versions filled in as their default
    (project.folder / "sweep.json").write_text(json.dumps(manifest))
    assert "texts.json" not in logged(sweeps.resume(project.folder))
    assert "text_sample: 500" not in (project.folder / "report.html").read_text()

    results = sweeps.run(file, overrides={"text_sample": 500})
    assert "texts.json" in logged(results)
    MlflowClient(results.tracking_uri).delete_run(mlflow_runs(results.to_dict())[1].info.run_id)
    assert "texts.json" in logged(sweeps.resume(project.folder))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_folders_with_text_are_private_unless_the_user_made_them(project, tmp_path, monkeypatch):
    file = project.write({"epochs": 0.2}, storage="store")
    sweeps.run(file)
    assert mode(project.folder) == mode(project.root / "store") == 0o700

    shared = tmp_path / "team"
    shared.mkdir()
    shared.chmod(0o775)
    sweeps.run(file, dir=shared)
    assert mode(shared) == 0o775

    monkeypatch.setenv("SHIFTSWEEP_CACHE", str(tmp_path / "named"))
    cached_arrays("kind", "key", dict)
    monkeypatch.delenv("SHIFTSWEEP_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "shiftsweep").mkdir(mode=0o755)
    cached_arrays("kind", "key", dict)
    assert mode(tmp_path / "named") == mode(tmp_path / "shiftsweep") == 0o700
