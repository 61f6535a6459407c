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
from shiftsweep.sweeps.config.arms import arm_of, is_plain
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.redaction import Redaction
from shiftsweep.trainables.stages import adaptation_text
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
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
    objectives = {0: 0.9, 1: 0.9, 2: 0.9, 3: 0.82, 4: 0.8}
    assert guarded_agreements(answers, objectives, "maximize") == {2: 0.75, 3: 0.75}
    assert guarded_agreements(answers, objectives, "minimize") == {3: 1.0, 4: 1.0}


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
    def last_vote_favours_trial_1(answers, _objectives, _direction):
        return {number: 0.9 if (number == 1) == (len(answers) == 5) else 0.5 for number in answers}

    monkeypatch.setattr("shiftsweep.sweeps.search.unlabelled.guarded_agreements", last_vote_favours_trial_1)
    again = sweeps.run(project.file, dir=project.root / "again")
    assert [trial["number"] for trial in again.to_dict()["trials"] if trial["weights"]] == [again.best] == [1]


@pytest.mark.parametrize(
    ("task", "search", "message"),
    [
        (None, {}, "no unlabelled text to adapt to"),
        ("language_model", {}, "cannot be compared"),
        ("classification", {"objective": ["accuracy", "ece"]}, "guarded by one objective"),
    ],
)
def test_selection_that_cannot_work_is_refused_before_any_trial(project, task, search, message):
    with pytest.raises(InputError, match=rf"search\.select_on.*{message}"):
        project.plan(search=UNLABELLED | search, **project.keys_for(task) if task else {})
