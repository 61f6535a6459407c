"""Verdicts on whole sweeps."""

import json
from statistics import fmean

import numpy as np
import pytest
from mlflow import MlflowClient

from shiftsweep import sweeps
from shiftsweep.analysis.metrics.rows import Resamples
from shiftsweep.analysis.predictions import load_predictions
from shiftsweep.sweeps import InputError, WorkFailed
from shiftsweep.sweeps.cli.verdict_text import print_verdict
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.tasks.registry import find_task
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial

pytestmark = pytest.mark.usefixtures("without_ray")

GRID = {"sampler": "grid"}
RATES = {"learning_rate": {"choice": [1e-7, 0.02]}, "epochs": 4}


def confirmation_runs(results):
    runs = MlflowClient(results.tracking_uri).search_runs([results.experiment_id])
    return [run for run in runs if "confirms" in run.data.tags]


def test_a_sound_rate_beats_a_crippled_one_and_the_search_stays_as_it_was(project, capsys):
    write_csv(project.root / "films/test.csv", reviews("films", 80, "test"))
    write_csv(project.root / "food/test.csv", reviews("food", 60, "test"))
    domains = {name: DOMAINS[name] | {"test": f"{name}/test.csv"} for name in ("films", "food")}
    before = sweeps.run(project.write(RATES, search=GRID, domains=domains))
    crippled = int(before.trials.learning_rate.idxmin())
    found = sweeps.confirm(project.folder, against=crippled, seeds=4)

    by_metric = {each["metric"]: each for each in found["comparisons"]}
    assert list(by_metric) == ["mean/accuracy", "worst/accuracy", "test/films/accuracy", "test/food/accuracy"]
    assert [each["primary"] for each in by_metric.values()] == [True, False, False, False]
    primary = by_metric["mean/accuracy"]
    assert (primary["trial"], primary["verdict"]) == (before.best, "better")
    assert 0 < primary["low"] < primary["difference"] < primary["high"]
    assert len(set(found["seeds"]) - {0}) == 4

    after = sweeps.status(project.folder)
    assert after.trials.equals(before.trials)
    assert {**after.confirmation, "report": found["report"]} == json.loads(json.dumps(found))
    runs = confirmation_runs(after)
    own, other = (
        [run.data.metrics for run in runs if run.data.tags["confirms"] == f"trial {number}"]
        for number in (before.best, crippled)
    )
    name = "test/food/accuracy"
    assert by_metric[name]["difference"] == pytest.approx(
        fmean(run[name] for run in own) - fmean(run[name] for run in other)
    )
    luck = before.trials.objective[before.best] - fmean(run["objective"] for run in own)
    assert found["finalists"][0]["luck"] == pytest.approx(luck)
    print_verdict(found)
    sentence = f"Trial {before.best} is better than trial {crippled}, by"
    assert sentence in capsys.readouterr().out
    assert sentence in (project.folder / "report.html").read_text()

    swapped = sweeps.confirm(project.folder, trials=[crippled], against=before.best, seeds=4)
    assert len(confirmation_runs(after)) == 8  # none was trained again
    assert swapped["comparisons"][0]["verdict"] == "worse"
    assert any("served 2 confirmations" in notice for notice in swapped["notices"])


def test_each_method_meets_the_best_plain_trial_and_an_interruption_loses_nothing(project, monkeypatch):
    params = {"method": {"choice": ["erm", "group_dro", "adversarial"]}, "epochs": 1}
    results = sweeps.run(project.write(params, search=GRID))
    sweeps.run(project.file, dir=project.root / "calm")
    expected = sweeps.confirm(project.root / "calm", seeds=2)
    methods = results.trials.method
    assert methods[expected["baseline"]["trial"]] == "erm"
    assert {methods[each["trial"]] for each in expected["finalists"]} == {"group_dro", "adversarial"}
    assert expected["comparisons"][0]["verdict"] == "inconclusive"

    def fall_over(supervisor, number, report):
        if number == 3:
            raise KeyboardInterrupt
        return on_report(supervisor, number, report)

    on_report = Supervisor.on_report
    with monkeypatch.context() as patched:
        patched.setattr(Supervisor, "on_report", fall_over)
        with pytest.raises(KeyboardInterrupt):
            sweeps.confirm(project.folder, seeds=2)
    assert sweeps.status(project.folder).confirmation == {"state": "interrupted"}
    assert sweeps.confirm(project.folder)["comparisons"] == expected["comparisons"]
    assert [run.info.status for run in confirmation_runs(results)] == ["FINISHED"] * 6


def test_plain_trials_meet_the_default_settings_and_bad_flags_are_named(project):
    params = {"learning_rate": {"log_uniform": [1e-3, 1e-2]}, "epochs": 1}
    results = sweeps.run(project.write(params, search={"trials": 3, "pruner": "none"}))
    for flags, message in [
        ({"seeds": 1}, "--seeds is 1"),
        ({"trials": [7]}, "--trial 7 is no trial"),
        ({"trials": [1], "against": 1}, "both a finalist and the baseline"),
        ({"trials": [1], "top": 2}, "Use one way"),
        ({"by": "learning_rat"}, "Did you mean learning_rate"),
        ({"by": "learning_rate"}, "every trial has its own value"),
    ]:
        with pytest.raises(InputError, match=message):
            sweeps.confirm(project.folder, **flags)
    assert sweeps.status(project.folder).confirmation is None

    found = sweeps.confirm(project.folder, top=2, seeds=2)
    assert [each["trial"] for each in found["finalists"]] == list(results.trials["rank"].nsmallest(2).index)
    assert found["baseline"]["trial"] is None
    assert (found["baseline"]["params"]["learning_rate"], found["baseline"]["params"]["epochs"]) == (5e-5, 1)


def test_no_verdict_without_test_data_or_without_sound_runs(project):
    params = {"learning_rate": {"choice": [0.01, 1e30]}, "epochs": 1, "clip": 0, "optimizer": "sgd"}
    source = {"films": DOMAINS["films"]}
    sweeps.run(project.write(params, search=GRID, domains=source), dir=project.root / "untested")
    with pytest.raises(InputError, match=r"needs a test split.* `data: FILE`"):
        sweeps.confirm(project.root / "untested")

    diverging = int(sweeps.run(project.write(params, search=GRID)).trials.learning_rate.idxmax())
    with pytest.raises(WorkFailed, match=r"(?s)Fewer than two seeds.*Diverged"):
        sweeps.confirm(project.folder, against=diverging, seeds=2)


@pytest.mark.parametrize("task", ["classification", "multiple_choice", "extractive_qa", "language_model"])
def test_the_resampled_scores_start_with_those_of_the_trial(project, task):
    trial = Trial(project, {"epochs": 1}, **project.keys_for(task))
    metrics = trial.metrics()
    resamples = Resamples(np.arange(20), 0)
    predictions = load_predictions(trial.folder / "predictions/test/hotels.parquet")
    for metric in trial.job.task.metrics:
        if metric.is_resamplable:
            expected = metrics.get(f"test/hotels/{metric.name}", np.nan)
            score = metric.compute(predictions, resamples)[0]
            assert score == pytest.approx(expected, abs=1e-5, nan_ok=True), metric.name


def test_questions_on_one_passage_are_one_unit():
    import pyarrow as pa

    assert list(
        find_task("extractive_qa").clusters(pa.table({"question": list("abc"), "text": list("xyx")}))
    ) == [0, 1, 0]
    assert list(
        find_task("multiple_choice").clusters(pa.table({"text": list("abcd"), "context": ["", "x", "", "x"]}))
    ) == [0, 1, 2, 1]
    assert list(find_task("classification").clusters(pa.table({"text": list("aa")}))) == [0, 1]
