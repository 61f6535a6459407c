import json
import os
import re
import socket
import subprocess

import pytest

from shiftsweep import sweeps
from tests.support.commands import COMMAND, as_json, shiftsweep
from tests.support.project import DOMAINS


def imported_by(*arguments):
    errors = shiftsweep(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return set(re.findall(r"\| +(\w+)$", errors, re.MULTILINE))


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "typer" in modules
    assert not modules & {"numpy", "pydantic", "optuna", "pyarrow", "torch", "ray", "mlflow"}


def test_status_has_its_keys_and_needs_no_ray_torch_or_mlflow(project, without_ray):
    domains = DOMAINS | {"[bold]:smile:": DOMAINS["hotels"]}
    sweeps.run(project.write({"seed": {"choice": [0, 1]}}, search={"sampler": "grid"}, domains=domains))
    assert not imported_by("status", project.folder) & {"torch", "transformers", "ray", "mlflow", "pandas"}
    status = as_json("status", project.folder)
    assert {"state", "best", "tracking_uri", "experiment_id", "trials"} <= status.keys()
    assert {"number", "run_id", "state", "params", "metrics"} <= status["trials"][0].keys()
    score = status["trials"][status["best"]]["metrics"]["test/hotels/accuracy"]
    assert re.search(rf"test +\[bold\]:smile: +no +{score:.4f}", shiftsweep("status", project.folder).stdout)

    manifest = project.folder / "sweep.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    assert "needs a newer shiftsweep" in shiftsweep("status", project.folder, expect=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.yaml"], "absent.yaml cannot be read"),
        (["run", "sweep.yaml", "--set", "keep"], "Write KEY=VALUE"),
        (["check", "sweep.yaml", "--set", "keep=-1"], "--set keep: keep is -1"),
        (["resume", "films"], "films holds no sweep"),
        (["ui", "absent"], "holds no sweep"),
        (["init", "finetuning"], "Did you mean fine-tuning?"),
    ],
)
def test_wrong_input_is_one_line_and_status_2(project, arguments, message):
    done = shiftsweep(*arguments, expect=2, cwd=project.root)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert done.stdout == ""


def test_an_address_where_nothing_listens_is_refused(project):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        done = shiftsweep(
            "run", project.file, "--address", f"127.0.0.1:{unanswered.getsockname()[1]}", expect=2
        )
    assert "cannot join a Ray cluster there (ConnectionRefusedError" in done.stderr
    assert not project.folder.exists()


def test_check_prints_how_the_data_was_read(project):
    done = shiftsweep("check", project.file)
    assert "train/films: 24 negative, 24 positive" in done.stdout
    assert re.search(r"Forecast for all trials: about \d+ \w+ .*of disk", done.stdout)
    assert done.stderr == ""


def test_calibration_of_a_file_needs_no_torch_ray_or_mlflow(tmp_path):
    (file := tmp_path / "a.csv").write_text("prob_a,prob_b,label\n0.9,0.1,a\n0.9,0.1,b\n")
    assert not imported_by("calibration", file) & {"torch", "ray", "mlflow", "optuna", "matplotlib"}
    assert re.search(r"\nece +0.4000 \(", shiftsweep("calibration", file).stdout)
    found = as_json("calibration", file, "--bins", 1, "--p", 2)
    assert [found[name] for name in ("accuracy", "ece", "overconfidence")] == pytest.approx([0.5, 0.4, 0.9])


def test_a_reader_that_leaves_early_is_no_failure(project, without_ray):
    sweeps.run(project.write({"epochs": 0.2}))
    for arguments, statuses in (
        (["resume", project.folder], (0, 141)),
        (["status", project.folder, "--json"], (0, 141)),
        (["status", project.root], (2,)),
    ):
        reading, writing = os.pipe()
        os.close(reading)
        done = subprocess.run([COMMAND, *map(str, arguments)], stdout=writing, stderr=writing)
        os.close(writing)
        assert done.returncode in statuses, arguments
