"""Adaptation through a whole sweep: what it may read, its arms and controls, and label-free selection."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep import sweeps
from shiftsweep.analysis.agreement import agreements, guarded_agreements
from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS, arm_of, is_plain
from shiftsweep.sweeps.planning import forecast
from shiftsweep.sweeps.planning.allocation import Allocation
from shiftsweep.sweeps.store.confirmations import Confirmation
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.redaction import Redaction
from shiftsweep.trainables.stages import adaptation_text
from tests.support.commands import mlflow_runs
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv, write_vectors
from tests.support.trials import Trial

UNLABELLED = {"select_on": "Unlabelled", "sampler": "grid"}
SELF_TRAINING = {"method": "self_training", "self_training": {"teachers": 1, "teacher_epochs": 6}}
ADAPTING = {
    "self_training": SELF_TRAINING,
    "pretrain": {"pretrain": {"epochs": 1}},
    "class_shares": {"class_shares": "estimate"},
    "coral": {"method": "coral", "coral": {"unlabelled": "hotels"}},
    "adversarial": {"method": "adversarial", "adversarial": {"unlabelled": "hotels"}},
}


@pytest.fixture
def keys(project, tiny):
    shutil.rmtree(project.root / "model")
    shutil.copytree(tiny("bert", masked_lm=True), project.root / "model")
    return project.keys_for("classification")


@pytest.mark.parametrize("name", ADAPTING)
def test_neither_test_texts_nor_an_unlabelled_files_labels_change_the_model(project, keys, name):
    params = ADAPTING[name] | {"epochs": 0.5}
    clean = Trial(project, params, **keys)
    assert clean.run().adapted_to == ["hotels"]
    rows = [(text, "no such class") for text, _ in reviews("hotels", 20, "unlabelled")]
    tested = [(f" {text.upper()}", label) for text, label in reviews("hotels", 7, "test")]
    write_csv(project.root / "hotels/unlabelled.csv", rows + tested)
    counted = "unlabelled/hotels: 7 of its 27 texts are also in a test split."
    assert any(notice.startswith(counted) for notice in project.plan(params, **keys).notices)
    mixed = Trial(project, params, **keys)
    mixed.run()
    assert mixed.predictions("test/hotels").equals(clean.predictions("test/hotels"))
    assert len(mixed.predictions("unlabelled/hotels")) == 27


def test_questions_that_are_tested_are_left_out_too(project):
    keys = project.keys_for("extractive_qa")
    unlabelled, tested = (project.root / f"hotels/{split}.jsonl" for split in ("unlabelled", "test"))
    unlabelled.write_text(unlabelled.read_text() + tested.read_text())
    splits = Trial(project, SELF_TRAINING, **keys).splits
    assert (len(splits["unlabelled"]["hotels"]), len(adaptation_text(splits)["hotels"])) == (40, 20)


@pytest.mark.parametrize("name", [*ADAPTING, "select_on"])
def test_an_unlabelled_split_of_test_texts_alone_is_refused(project, keys, name):
    domains = DOMAINS | {"hotels": dict.fromkeys(("test", "unlabelled"), "hotels/test.csv")}
    assert project.plan(domains=domains)
    with pytest.raises(
        InputError, match=r"domains\.hotels\.unlabelled has only texts that are also in a test"
    ):
        project.plan(ADAPTING.get(name), domains=domains, search=None if name in ADAPTING else UNLABELLED)


def test_each_adaptation_is_an_arm_with_a_plain_control_and_the_results_say_what_was_read(
    project, keys, without_ray
):
    groups = [{"weight_decay": {"choice": [0, 0.01, 0.1]}}, *(ADAPTING[name] for name in list(ADAPTING)[:3])]
    results = sweeps.run(project.write({"choice": groups, "epochs": 1}, search={"trials": 6}, **keys))
    arms = Counter(arm_of(trial["params"]) for trial in results.to_dict()["trials"])
    assert arms == {"erm": 3, "self_training": 1, "erm + pretraining": 1, "erm + class shares": 1}

    verdict = sweeps.confirm(project.folder, seeds=2)
    assert {effect["method"] for effect in verdict["method_effects"]} == set(arms) - {"erm"}
    controls = [finalist["control"]["params"] for finalist in verdict["finalists"]]
    assert all(is_plain(control) and control == controls[0] for control in controls)
    assert "Some recipes have seen the unlabelled text of hotels." in verdict["notices"]
    assert (
        "used the unlabelled text of hotels, but none of its labels"
        in sweeps.report(project.folder)["answer"][0]
    )
    assert (project.folder / "stages").is_dir()
    assert not (project.folder / "confirm/stages").exists()

    trial = next(entry["trial"] for entry in verdict["finalists"] if entry["params"]["method"] != "erm")
    sweeps.export(project.folder, project.root / "export", trial=trial, refit=True)
    assert "has seen the unlabelled text of hotels" in (project.root / "export/README.md").read_text()


def test_what_cannot_judge_class_shares_leaves_them_out_or_refuses(project, keys, without_ray):
    del keys["domains"]["hotels"]["test"]
    params = {"class_shares": {"choice": [{"positive": 0.9}, "none"]}, "weight_decay": {"choice": [0, 0.1]}}
    trials = sweeps.run(project.write(params, search={"sampler": "grid"}, keep=4, **keys)).trials
    corrected = [int(number) for number in trials.index[trials.class_shares != "none"]]
    with pytest.raises(
        InputError, match="adapts to a target, which scores on a left-out source cannot judge"
    ):
        sweeps.confirm(project.folder)
    with pytest.raises(InputError, match="Remove --refit"):
        sweeps.export(project.folder, project.root / "export", trial=corrected[0], refit=True)
    assert "cannot judge `class_shares`" in str(sweeps.soup(project.folder)["notices"])
    estimates = sweeps.estimate(project.folder, embedding=write_vectors(project.root), resamples=0)
    assert {target["trial"] for target in estimates["targets"]} == set(trials.index) - set(corrected)


def test_a_verdict_from_before_these_settings_gets_them_when_it_is_read():
    old = {"method": "erm", "augment.ratio": 0.0}
    design = {"matchups": [], "seeds": [1, 2], "metric": "accuracy", "domains": []}
    result = {"baseline": {"params": old}, "finalists": [{"params": old, "control": {"params": old}}]}
    read = Confirmation(design=design, notices=[], result=result).result
    for recipe in (read["baseline"], read["finalists"][0], read["finalists"][0]["control"]):
        assert recipe["params"].items() >= PLAIN_SETTINGS.items()


def test_the_forecast_counts_a_students_rows_and_a_shared_teacher_once(project, keys, monkeypatch):
    def trained_tokens(params):
        plan = project.plan(params, **keys)
        return forecast.forecast_seconds(plan, Allocation(cpus=1, gpus=0, parallel=1)) / 1e6

    monkeypatch.setattr(forecast._Meter, "_training_pace", lambda *_: 1e6)
    monkeypatch.setattr(forecast, "_TRAINING_PER_EVALUATION", 1e12)
    splits = Trial(project, **keys).splits
    source, target = (
        sum(rows.lengths.sum() for rows in splits[name].values()) for name in ("train", "unlabelled")
    )
    block = {"teachers": 2, "teacher_epochs": 3, "noise": {"choice": [0, 0.1, 0.2]}}
    found = trained_tokens({"method": "self_training", "self_training": block, "epochs": 1})
    assert found == pytest.approx(2 * 3 * source + 3 * (source + target), rel=0.01)


def test_a_shared_server_is_not_told_a_teachers_folder(project, keys, without_ray):
    shutil.copytree(project.root / "model", project.root / "secret")
    block = {"teachers": 1, "teacher_epochs": 6, "teacher_model": "secret"}
    sweeps.run(project.write({"method": "self_training", "self_training": block, "epochs": 0.1}, **keys))
    sweep = Sweep.open(project.folder)
    redaction = Redaction(sweep.manifest)
    assert "secret" not in redaction.manifest.model_dump_json() + str(redaction.record(sweep.completed[0]))


@given(st.lists(st.lists(st.integers(0, 3), min_size=5, max_size=5), min_size=2, max_size=6))
def test_agreement_is_the_mean_over_the_other_models_and_over_domains(rows):
    answers = np.array(rows)
    scores = agreements({model: [own[:1], own[1:]] for model, own in enumerate(answers)})
    for model, own in enumerate(answers):
        same = np.delete(answers, model, axis=0) == own
        assert scores[model] == pytest.approx((same[:, :1].mean() + same[:, 1:].mean()) / 2)


def test_collapsed_and_poor_models_neither_win_nor_vote():
    good, other, constant = ([np.array(row)] for row in ([0, 1, 1, 1], [0, 0, 1, 1], [1, 1, 1, 1]))
    answers = {0: constant, 1: constant, 2: good, 3: other, 4: other}
    objectives = {0: 0.99, 1: 0.99, 2: 0.8, 3: 0.73, 4: 0.7}
    assert guarded_agreements(answers, objectives, 10_000) == {2: 0.75, 3: 0.75}
    # On 80 rows, chance can explain 0.7 against 0.8, but not a coin's score.
    assert guarded_agreements(answers, objectives, 80).keys() == {2, 3, 4}
    assert guarded_agreements(answers, objectives | {4: 0.55}, 80).keys() == {2, 3}


@pytest.mark.slow
@pytest.mark.long
def test_agreement_chooses_the_best_trial_and_its_weights_even_after_a_kill(
    project, keys, without_ray, monkeypatch
):
    params = {"learning_rate": {"choice": [1e-9, 0.004, 0.006, 0.01, 0.02]}, "epochs": 4}
    results = sweeps.run(project.write(params, search=UNLABELLED, keep=1, **keys))
    trials = results.to_dict()["trials"]
    assert (trials[0]["agreement"], trials[0]["rank"]) == (None, 5)
    assert trials[results.best]["agreement"] == max(trial["agreement"] or 0 for trial in trials)
    assert [trial["number"] for trial in trials if trial["weights"]] == [results.best]
    assert "Trials are ranked by their predictions on the unlabelled text of hotels." in results.notices
    assert "“agreement” is the share" in Path(results.report).read_text()

    sweep = Sweep.open(project.folder)
    Ledger.open(sweep.paths.ledger, sweep.manifest.id, writing=True).record_agreements({})
    assert sweeps.resume(project.folder).to_dict()["trials"] == trials

    # A trial that trails at first may lead once all have voted, so it must still have its weights then.
    def last_vote_favours_trial_1(answers, *_):
        return {number: 0.9 if (number == 1) == (len(answers) == 5) else 0.5 for number in answers}

    monkeypatch.setattr("shiftsweep.sweeps.search.unlabelled.guarded_agreements", last_vote_favours_trial_1)
    again = sweeps.run(project.file, dir=project.root / "again")
    assert [trial["number"] for trial in again.to_dict()["trials"] if trial["weights"]] == [again.best] == [1]
    parent = mlflow_runs(again.to_dict())[1]
    assert parent.data.metrics["best/test/hotels/loss"] == again.trials["test/hotels/loss"][1]


@pytest.mark.parametrize(
    ("task", "search", "message"),
    [
        (None, {}, "no unlabelled text to adapt to"),
        ("language_model", {}, "cannot be compared"),
        ("classification", {"objective": ["accuracy", "ece"]}, "guarded by one objective"),
        ("classification", {"objective": "loss"}, "Use `objective: accuracy`"),
    ],
)
def test_selection_that_cannot_work_is_refused_before_any_trial(project, task, search, message):
    with pytest.raises(InputError, match=rf"search\.select_on.*{message}"):
        project.plan(search=UNLABELLED | search, **project.keys_for(task) if task else {})
