"""Whole sweeps through the Python API."""

import json
import re
import shutil
import socket
import sqlite3
from pathlib import Path

import pytest

from shiftsweep import sweeps
from shiftsweep.analysis.metrics.classes import is_per_class
from shiftsweep.sweeps import InputError, WorkFailed
from tests.support.commands import mlflow_runs
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv

pytestmark = pytest.mark.usefixtures("without_ray")

RATE = {"learning_rate": {"log_uniform": [1e-4, 1e-1]}}


def without_single_classes(metrics):
    return {name: value for name, value in metrics.items() if not is_per_class(name.rpartition("/")[2])}


def test_other_test_data_changes_no_setting_and_no_winner(project):
    domains = DOMAINS | {"films": DOMAINS["films"] | {"test": "hotels/test.csv"}}
    project.write(RATE | {"batch_size": {"choice": [8, 16]}}, search={"trials": 10}, domains=domains)
    first = sweeps.run(project.file)
    swapped = [(text, "positive" if "neg" in label else "negative") for text, label in reviews("food", 33, 1)]
    write_csv(project.root / "hotels/test.csv", swapped)
    second = sweeps.run(project.file, dir=project.root / "second")

    decided = ["state", "rank", "progress", "learning_rate", "batch_size", "objective"]
    assert set(first.trials.state) == {"complete", "pruned"}
    assert first.trials[decided].equals(second.trials[decided])
    assert first.best == second.best
    assert (
        first.trials["test/hotels/accuracy"][first.best] != second.trials["test/hotels/accuracy"][first.best]
    )
    assert first.trials[first.trials.state == "pruned"]["test/hotels/accuracy"].isna().all()


def test_a_sweep_grows_keeps_the_best_weights_and_is_mirrored_in_mlflow(project, tiny):
    search = {"trials": 3, "pruner": "none", "objective": "loss"}
    first = sweeps.run(project.write(RATE, search=search, keep=2))
    wider = {"learning_rate": {"log_uniform": [1e-5, 1e-1]}, "batch_size": {"choice": [16, 8]}}
    models = {"choice": ["model", str(tiny("gpt2"))]}
    sweeps.run(project.write(wider, search=search | {"trials": 6}, keep=2, model=models))
    results = sweeps.resume(project.folder, trials=8)

    trials = results.trials
    assert trials[["learning_rate", "objective"]][:3].equals(first.trials[["learning_rate", "objective"]])
    assert (len(trials), trials.model.nunique(), results.best) == (8, 2, trials.objective.idxmin())
    kept = {int(path.parent.name) for path in project.folder.glob("trials/*/model")}
    assert kept == set(trials.objective.nsmallest(2).index) == set(trials.weights.dropna().index)
    assert len(list(project.folder.glob("trials/*/predictions/*/*.parquet"))) == 8 * 3
    assert len(results.scores.query("metric == 'accuracy'")) == 8 * 3
    assert sweeps.status(project.folder) == results

    shutil.rmtree(project.folder / "artifacts")
    with sqlite3.connect(project.folder / "mlflow.db") as database:
        database.execute("UPDATE runs SET lifecycle_stage = 'deleted'")
    _, parent, runs = mlflow_runs(sweeps.resume(project.folder).to_dict())
    assert parent.data.metrics["best/objective"] == trials.objective.min()
    assert parent.data.tags["best_trial"] == str(results.best)
    for run, trial in zip(runs, results.to_dict()["trials"], strict=True):
        usage = {f"usage/{name}": own for name, own in trial["usage"].items()}
        curve = {"objective_curve": trial["metrics"]["objective"]}
        assert run.data.metrics == without_single_classes(trial["metrics"]) | usage | curve
        assert float(run.data.params["learning_rate"]) == trial["params"]["learning_rate"]
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert {"version.torch", "version.code", "data.train/films", "device"} <= set(run.data.tags)


def test_changes_that_would_spoil_the_comparison_are_refused_by_name(project):
    sweeps.run(project.write(RATE, search={"trials": 1}))
    before = (project.folder / "sweep.json").read_bytes()
    for overrides, message in (
        ({"params.epochs": 3}, "params.epochs changed from 2.0 to 3.0"),
        ({"params.warmup": 0}, "params.warmup changed from 0.1 to 0.0"),
        ({"params.learning_rate": {"log_uniform": [1e-3, 1]}}, "params.learning_rate changed"),
        ({"params.mixture.films": 0.3}, "params.mixture was removed, params.mixture.films was added"),
        ({"search.objective": "loss"}, "search.objective changed"),
        ({"labels": ["positive", "negative"]}, "labels changed"),
        ({"domains.food.limit": 9}, "domains.food.train has other rows"),
        ({"domains.new.test": "hotels/test.csv"}, "domains.new.test was added"),
    ):
        with pytest.raises(InputError, match=re.escape(message)):
            sweeps.run(project.file, overrides=overrides)
    (project.root / "model" / "notes.txt").write_text("new")
    write_csv(project.root / "hotels/test.csv", reviews("hotels", 20, "other"))
    with pytest.raises(
        InputError, match=r"domains\.hotels\.test has other rows, model model has other files"
    ):
        sweeps.resume(project.folder, trials=2)
    assert (project.folder / "sweep.json").read_bytes() == before


def test_a_project_moved_whole_resumes_under_other_code_with_a_warning(project, tmp_path, capsys):
    sweeps.run(project.write({"method": "plugins:Faulty", **RATE}, search={"trials": 1}))
    manifest = json.loads((project.folder / "sweep.json").read_text())
    manifest["versions"]["torch"] = "1.0"
    (project.folder / "sweep.json").write_text(json.dumps(manifest))
    shutil.copytree(project.root, tmp_path / "moved")
    shutil.rmtree(project.root / "model")
    assert len(sweeps.resume(tmp_path / "moved/runs/reviews", trials=2).trials) == 2
    assert "torch 1.0 is now" in capsys.readouterr().err


def test_defaults_stay_when_the_keys_that_they_follow_from_change(project):
    sweeps.run(project.write(RATE, search={"trials": 2}))
    methods = RATE | {"method": {"choice": ["erm", "adversarial"]}}
    results = sweeps.run(
        project.write(methods, search={"trials": 2}, domains=dict(reversed(DOMAINS.items())))
    )
    assert "No trial has used the method adversarial. Raise `trials`." in results.notices
    sources = {"sources": {"choice": [["films", "food"], ["food", "films"]]}}
    assert (
        sweeps.run(project.write(methods | sources, search={"trials": 3})).trials.method[2] == "adversarial"
    )


def test_the_sweep_stops_when_its_first_trials_all_fail(project):
    project.write({"method": "plugins:Faulty", "faulty": {"fault": "raise"}, **RATE}, search={"trials": 9})
    with pytest.raises(WorkFailed, match=r"(?s)The first 3 trials all failed.*ValueError: the method broke"):
        sweeps.run(project.file)
    results = sweeps.status(project.folder)
    assert (results.state, results.best, list(results.trials.state)) == ("failed", None, ["failed"] * 3)


def test_several_objectives_give_a_pareto_front_and_the_first_decides(project):
    results = sweeps.run(project.write(RATE, search={"trials": 6, "objective": ["loss", "accuracy"]}))
    trials = results.trials
    assert results.best == trials["objective/loss"].idxmin()
    assert trials.pareto[results.best]
    assert not trials.pareto.all()
    assert trials[trials.pareto]["objective/accuracy"].max() == trials["objective/accuracy"].max()


def test_a_dead_tracking_server_costs_nothing_and_its_password_is_not_kept(project, capsys):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{unanswered.getsockname()[1]}"
        results = sweeps.run(
            project.write(ledger="sqlite:///ledger.db", storage="store"), overrides={"tracking": url}
        )
    assert results.state == sweeps.status(project.folder).state == "complete"
    assert Path(results.trials.weights[0]).is_relative_to(project.root / "store")
    shown = capsys.readouterr().err
    assert "MLflow is behind" in shown
    written = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in content for content in [*written, shown.encode(), str(results).encode()])

    caught_up = sweeps.run(project.file)
    assert [run.info.status for run in mlflow_runs(caught_up.to_dict())[2]] == ["FINISHED"]


def test_a_domains_name_is_text_and_stays_inside_the_folder(project):
    name = "../../[b]é <i>@1 %2F"
    results = sweeps.run(project.write(domains=DOMAINS | {name: DOMAINS["hotels"]}))
    assert results.trials[f"test/{name}/loss"][0] == results.trials["test/hotels/loss"][0]
    assert len(list(project.folder.glob("trials/0/predictions/test/*.parquet"))) == 2
    (run,) = mlflow_runs(results.to_dict())[2]
    (trial,) = results.to_dict()["trials"]
    assert len(run.data.metrics) == len(
        [*without_single_classes(trial["metrics"]), *trial["usage"], "objective_curve"]
    )


def test_bad_input_leaves_nothing_behind_and_harms_nothing(project):
    with pytest.raises(InputError, match="does not exist"):
        sweeps.run(project.write(domains={"films": {"train": "absent.csv"}}))
    assert not (project.root / "runs").exists()
    with pytest.raises(InputError, match="is not empty"):
        sweeps.run(project.write(), dir=project.root / "films")
    assert len(list((project.root / "films").iterdir())) == 2


def test_check_says_what_would_run_and_writes_nothing(project):
    short, long = (sweeps.check(project.write(RATE | {"epochs": epochs})) for epochs in (1, 500))
    assert list(short.data.rows) == [48, 20, 48, 20, 20]
    assert (short.searched, short.search["trials"], short.resumes) == (["learning_rate"], 20, False)
    assert 0 < short.seconds < long.seconds
    assert short.disk_bytes > 3 * (project.root / "model/model.safetensors").stat().st_size
    assert not (project.root / "runs").exists()
