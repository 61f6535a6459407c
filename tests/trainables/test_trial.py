import re
import subprocess
import sys
from statistics import fmean

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from shiftsweep.trainables.divergence import LossWatch
from tests.support.models import MODEL_TYPES
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial

EVERY_STEP = {"resources": {"checkpoint_seconds": 0}}


@pytest.mark.parametrize("kind", MODEL_TYPES)
def test_encoders_and_decoders_learn_and_their_weights_give_their_predictions(project, tiny, kind):
    write_csv(project.root / "films/train.csv", reviews("films", 400, "train"))
    trial = Trial(project, model=str(tiny(kind)))
    metrics = trial.metrics()
    assert metrics["objective"] > 0.85

    model = AutoModelForSequenceClassification.from_pretrained(trial.folder / "model")
    tokenizer = AutoTokenizer.from_pretrained(trial.folder / "model")
    texts, labels = zip(*reviews("hotels", 20, "test"), strict=True)
    with torch.no_grad():
        one_by_one = torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in texts])
    predictions = trial.predictions("test/hotels")
    assert list(predictions.row_id) == list(range(20))
    assert tuple(predictions.label) == labels
    assert np.allclose(predictions[["prob_negative", "prob_positive"]], one_by_one.softmax(-1), atol=1e-5)
    assert metrics["test/hotels/accuracy"] == np.mean(predictions.label == predictions.prediction)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"learning_rate": 0.02},
        {"batch_size": 6},
        {"optimizer": "sgd"},
        {"weight_decay": 1},
        {"warmup": 0.5},
        {"schedule": "cosine"},
        {"clip": 0.01},
        {"label_smoothing": 0.2},
        {"max_length": 8},
        {"precision": "bf16"},
        {"mixture": {"films": 0.2}},
        {"sources": ["food"]},
    ],
    ids=str,
)
def test_every_setting_takes_effect(project, change):
    plain = {"epochs": 0.5, "precision": "fp32"}
    before, after = (Trial(project, params).metrics() for params in (plain, plain | change))
    assert before["test/hotels/loss"] != after["test/hotels/loss"]


@pytest.mark.parametrize("select_on", ["sources", "leave_one_out"])
def test_a_trial_stopped_at_each_rung_equals_an_unbroken_one(project, select_on):
    keys = {"search": {"select_on": select_on}, **EVERY_STEP}
    broken = Trial(project, {"method": "plugins:Held"}, **keys)
    for rung in (25, 50, 75):
        reports = broken.reports()
        assert next(reports).progress > (rung - 30) / 100, "it began again"
        next(report for report in reports if report.rung == rung)
    assert broken.run() == Trial(project, {"method": "plugins:Held"}, **keys).run()


def test_a_damaged_checkpoint_gives_way_to_the_one_before(project):
    trial = Trial(project, **EVERY_STEP)
    next(report for report in trial.reports() if report.rung == 50)
    _older, newer = sorted((trial.folder / "checkpoints").iterdir())
    newer.write_bytes(newer.read_bytes()[:5000])
    assert next(trial.reports()).progress > 0.4
    assert trial.run() == Trial(project).run()


@pytest.mark.parametrize(
    ("select_on", "objective"),
    [
        ("sources", lambda m: fmean([m["validation/films/loss"], m["validation/food/loss"]])),
        ("worst_source", lambda m: max(m["validation/films/loss"], m["validation/food/loss"])),
        (["food"], lambda m: m["validation/food/loss"]),
    ],
)
def test_selection_rules(project, select_on, objective):
    report = Trial(project, search={"select_on": select_on, "objective": "loss"}).run()
    assert report.objectives == [objective(report.history[-1]["metrics"])]


def test_leave_one_out_scores_each_source_by_a_fit_without_it(project):
    left_out = Trial(project, search={"select_on": "leave_one_out", "objective": "loss"}).metrics()
    on_food, on_films = (Trial(project, {"sources": [name]}).metrics() for name in ("food", "films"))
    assert left_out["objective"] == fmean(
        [on_food["validation/films/loss"], on_films["validation/food/loss"]]
    )
    assert left_out["test/hotels/loss"] == Trial(project).metrics()["test/hotels/loss"]


def test_a_heads_classes_are_matched_by_name(project, tiny):
    model = str(tiny("bert", ["POSITIVE", "NEGATIVE"]))
    trial = Trial(project, {"epochs": 0}, model=model)
    trial.run()
    text = reviews("hotels", 1, "test")[0][0]
    own = AutoModelForSequenceClassification.from_pretrained(model)
    logits = own(**AutoTokenizer.from_pretrained(model)(text, return_tensors="pt")).logits
    assert trial.predictions("test/hotels").prob_positive[0] == pytest.approx(logits.softmax(-1)[0, 0].item())


def test_a_coarser_domain_is_scored_on_its_own_classes_and_says_so(project):
    rows = [
        (text, "neutral" if index % 4 == 0 else label)
        for index, (text, label) in enumerate(reviews("films", 48, 0))
    ]
    write_csv(project.root / "films/train.csv", rows)
    write_csv(
        project.root / "hotels/test.csv",
        [(t, c.replace("negative", "other")) for t, c in reviews("hotels", 9, 0)],
    )
    domains = DOMAINS | {"hotels": {"test": "hotels/test.csv", "merge": {"other": ["negative", "neutral"]}}}
    trial = Trial(project, labels=["negative", "neutral", "positive"], domains=domains)
    assert (
        "test/hotels is scored on the classes that model and domain share: other, positive."
        in trial.run().notices
    )
    predictions = trial.predictions("test/hotels")
    assert np.allclose(predictions.prob_other + predictions.prob_positive, 1)


def test_swapped_labels_are_pointed_out(project):
    write_csv(project.root / "other.csv", reviews("films", 48, "other"))
    swapped = {"label_map": {"negative": "positive", "positive": "negative"}, "test": "other.csv"}
    notices = Trial(project, {"epochs": 8}, domains=DOMAINS | {"hotels": swapped}).run().notices
    assert [notice.split()[0] for notice in notices if "scores far below chance" in notice] == ["test/hotels"]


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_the_second_text_of_a_pair_is_read(project, tiny, kind):
    for name, count in (("train", 400), ("validation", 20)):
        pairs = [("food1 food2", text, label) for text, label in reviews("films", count, name)]
        write_csv(project.root / f"{name}.csv", pairs, ("premise", "hypothesis", "label"))
    domains = {
        "pairs": {"train": "train.csv", "validation": "validation.csv", "unlabelled": "validation.csv"}
    }
    trial = Trial(project, {"epochs": 3}, domains=domains, model=str(tiny(kind)))
    assert trial.metrics()["objective"] > 0.85
    assert list(trial.predictions("unlabelled/pairs")) == [
        "row_id",
        "prediction",
        "prob_negative",
        "prob_positive",
        "temperature",
    ]


def test_a_trial_needs_no_ray_optuna_or_mlflow():
    code = "import sys, shiftsweep.trainables.trial; print({'ray', 'optuna', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("settings", "reason", "latest_step"),
    [
        ({"learning_rate": 1e30, "clip": 0}, "the training loss is not finite", 3),
        ({"learning_rate": 100, "schedule": "constant"}, "the training loss stays over 10 times", 40),
    ],
)
def test_a_trial_whose_loss_diverges_stops_at_once(project, settings, reason, latest_step):
    failure = Trial(project, {"epochs": 500, "warmup": 0} | settings).run().failure
    assert failure.startswith(f"Diverged: {reason}")
    assert int(re.search(r"by step (\d+)", failure)[1]) <= latest_step


def test_a_spike_of_the_loss_is_no_divergence():
    watch = LossWatch(torch.device("cpu"))
    for loss in [0.01, *[9.0] * 30, *[500.0] * 9, 0.7, *[11.0] * 9]:
        watch.add(torch.tensor(loss))
    assert not watch.has_exploded()
    for loss in (11.0, 0.1):
        watch.add(torch.tensor(loss))
    assert watch.has_exploded(), "a GPU looks only now and then"
