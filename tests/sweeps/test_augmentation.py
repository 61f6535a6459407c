"""Augmentation and calibration in trials and sweeps."""

import numpy as np
import pytest
import torch

from shiftsweep import sweeps
from shiftsweep.analysis.metrics.calibration import MEASURES, measure
from shiftsweep.analysis.metrics.forecasts import AnswerForecasts
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.data import augmenting
from shiftsweep.trainables.update import soft_binned_ece
from tests.support.commands import mlflow_runs, shiftsweep
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial

TASKS = ["classification", "multiple_choice", "extractive_qa"]


def tokens(examples):
    return [tuple(examples[index].tokens) for index in range(len(examples))]


def training(project, params, **keys):
    return Trial(project, params, **keys).splits["train"]["films"]


def mislabel(project, *paths):
    """A model that is never wrong has no temperature."""
    for path in paths:
        rows = reviews(path.split("/")[0], 120, path)
        write_csv(
            project.root / path, [(text, rows[at - (at % 5 == 0)][1]) for at, (text, _) in enumerate(rows)]
        )


@pytest.mark.parametrize("task", TASKS)
def test_a_smaller_ratio_is_a_prefix_and_only_training_text_is_touched(project, task, monkeypatch):
    keys = project.keys_for(task)
    plain = Trial(project, **keys).splits
    largest = Trial(project, {"augment": {"kind": "delete", "ratio": 2.25}}, **keys).splits
    monkeypatch.setattr(augmenting, "_make_round", lambda *_: pytest.fail("It was not cached."))
    half = training(project, {"augment": {"kind": "delete", "ratio": 0.5}}, **keys)

    originals, all_of_them = tokens(plain["train"]["films"]), tokens(largest["train"]["films"])
    assert (len(half), len(all_of_them)) == (72, 156)
    assert all_of_them[:72] == tokens(half)
    assert all_of_them[:48] == originals
    assert not set(all_of_them[48:]) & set(originals)
    assert set(all_of_them[48:96]) != set(all_of_them[96:144])
    for split in ("validation", "test"):
        assert {d: tokens(e) for d, e in largest[split].items()} == {
            d: tokens(e) for d, e in plain[split].items()
        }


@pytest.mark.parametrize("task", TASKS)
def test_every_kind_copies_the_same_rows_with_their_answers(project, task):
    keys = project.keys_for(task)
    copies, swapped = (training(project, {"augment": {"kind": k}}, **keys) for k in ("duplicate", "swap"))
    assert sorted(tokens(copies)[48:]) == sorted(tokens(copies)[:48])
    assert list(map(sorted, tokens(swapped))) == list(map(sorted, tokens(copies)))
    assert tokens(swapped) != tokens(copies)
    assert (swapped.targets == copies.targets).all()
    assert tokens(training(project, {"augment": {"kind": "swap"}, "seed": 1}, **keys)) != tokens(swapped)


def test_both_texts_of_a_pair_are_edited_and_uneditable_texts_are_noted(project):
    pairs = [(text, text, label) for text, label in reviews("films", 48, 0)]
    write_csv(project.root / "pairs.csv", pairs, ("premise", "hypothesis", "label"))
    examples = training(project, {"augment": {"kind": "delete"}}, domains={"films": {"train": "pairs.csv"}})
    rows = len(examples) // 2
    assert examples.lengths[rows:].sum() == examples.lengths[:rows].sum() - 2 * rows

    write_csv(project.root / "films/train.csv", [(text.replace(" ", "-"), label) for text, _, label in pairs])
    notices = project.plan({"augment": {"kind": "swap"}}).notices
    assert notices == [
        "train/films: `swap` needs two or more words with spaces between, "
        "so about 100% of its copies are unedited."
    ]


def test_settings_without_effect_are_not_searched(project):
    augment = {
        "kind": {"choice": ["swap", "duplicate"]},
        "ratio": {"choice": [0, 1]},
        "rate": {"choice": [0.1, 0.2]},
    }
    plan = project.plan({"augment": augment}, search={"sampler": "grid"})
    points = [[value for name, value in point.items() if "augment" in name] for point in plan.space.grid()]
    assert points == [[0], [1, "swap", 0.1], [1, "swap", 0.2], [1, "duplicate"]]
    assert plan.trials == 4


def test_the_penalty_is_the_measure_and_has_a_gradient_when_all_is_right():
    chance = np.random.default_rng(0)
    confidence, correct = chance.uniform(size=40), chance.integers(2, size=40)
    expected = measure(AnswerForecasts.of([[c, 1 - c] for c in confidence], correct).outcomes())["soft_ece"]
    assert soft_binned_ece(torch.tensor(confidence), torch.tensor(correct)).item() == pytest.approx(expected)
    sure = torch.ones(4, requires_grad=True)
    soft_binned_ece(sure, torch.ones(4)).backward()
    assert sure.grad.isfinite().all()


@pytest.mark.parametrize("task", TASKS)
def test_every_task_logs_the_measures_that_its_predictions_give(project, task):
    keys = project.keys_for(task) | {"search": {"objective": ["smooth_ece", "overconfidence"]}}
    trial = Trial(project, {"epochs": 0.5, "ece_penalty": 1}, **keys)
    metrics = trial.metrics()
    assert metrics != Trial(project, {"epochs": 0.5}, **keys).metrics()
    assert metrics["objective"] == np.mean([metrics[f"validation/{d}/smooth_ece"] for d in ("films", "food")])
    found = sweeps.calibration(trial.folder / "predictions/test/hotels.parquet", resamples=0)
    for name in MEASURES:
        assert metrics.get(f"test/hotels/{name}") == pytest.approx(found[name])
    assert metrics["test/hotels/scaled_brier"] == pytest.approx(found["scaled"]["brier"])
    assert set(trial.predictions("unlabelled/hotels").temperature) == {metrics["test/hotels/temperature"]}


def test_the_temperature_comes_from_source_validation_rows_and_never_scores_them(project):
    mislabel(project, "films/validation.csv", "food/validation.csv", "hotels/test.csv")
    domains = DOMAINS | {"films": DOMAINS["films"] | {"unlabelled": "films/validation.csv"}}
    trial = Trial(project, {"sources": ["films"], "epochs": 8}, domains=domains)
    metrics = trial.metrics()
    temperature = metrics["test/hotels/temperature"]
    assert temperature > 1.3
    assert metrics["test/hotels/scaled_log_loss"] < metrics["test/hotels/log_loss"]
    assert set(trial.predictions("validation/food").temperature) == {temperature}
    for split in ("validation", "unlabelled"):
        assert len(own := set(trial.predictions(f"{split}/films").temperature)) == 5
        assert temperature not in own

    for path in ("food/validation.csv", "hotels/test.csv"):
        write_csv(project.root / path, reviews("food", 30, 7))
    again = Trial(project, {"sources": ["films"], "epochs": 8}, domains=domains).metrics()
    assert again["test/hotels/temperature"] == temperature


@pytest.mark.all_plots
@pytest.mark.slow
@pytest.mark.long
def test_a_sweep_shows_what_augmentation_did(project, without_ray):
    mislabel(project, "hotels/test.csv")
    domains = {"films": DOMAINS["films"], "$a/b$": DOMAINS["hotels"]}
    keys = {"search": {"sampler": "grid", "objective": ["accuracy", "ece"]}, "domains": domains}
    seeds = {"seed": {"choice": [0, 1]}}
    sweeps.run(project.write(seeds, **keys))
    assert sweeps.calibration(project.folder, resamples=0)["augmentation"] == []
    augment = {"kind": {"choice": ["swap", "duplicate"]}, "ratio": {"choice": [0, 1]}}
    results = sweeps.run(project.write(seeds | {"augment": augment}, **keys))
    trials = results.trials
    assert len(trials) == 6
    assert "Pareto" in shiftsweep("status", project.folder).stdout

    found = sweeps.calibration(project.folder, trial=3, plot=project.root / "plots")
    assert found["ece"] == pytest.approx(trials["test/$a/b$/ece"][3])
    cell = next(c for c in found["augmentation"] if (c["split"], c["kind"]) == ("test", "swap"))
    assert cell["metrics"]["ece"]["max"] == trials["test/$a/b$/ece"][trials["augment.kind"] == "swap"].max()
    assert len(list(project.root.glob("plots/*/*/*.png"))) == len(found["plots"]) == 4
    assert "duplicate  +100%  2" in shiftsweep("calibration", project.folder).stdout
    coarse = sweeps.calibration(project.folder, trial=0, bins=2, p=2, resamples=0)
    assert coarse["ece"] in coarse["augmentation"][-3]["metrics"]["ece"].values()
    with pytest.raises(InputError, match="--trial 9 is no completed trial"):
        sweeps.calibration(project.folder, trial=9)

    client, parent, children = mlflow_runs(results.to_dict())
    for run, folder in ((parent, "augmentation"), (children[0], "reliability")):
        paths = [
            f.path
            for s in ("test", "validation")
            for f in client.list_artifacts(run.info.run_id, f"{folder}/{s}")
        ]
        assert paths == [f"{folder}/test/~24a~2Fb~24.png", f"{folder}/validation/films.png"]
