"""Early stopping, on training rows whose labels are so noisy that a model soon overfits."""

import random
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.config import latest_metrics
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.worker import Worker
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import DEVICES, Trial

STEPS_PER_EPOCH = 12
LOSS = {"objective": "loss", "pruner": "asha"}


@pytest.fixture(autouse=True)
def _noisy_labels(project):
    chance = random.Random(0)
    for domain in ("films", "food"):
        rows = reviews(domain, 48, "train")
        noisy = [(text, chance.choice([label, "positive", "negative"])) for text, label in rows]
        write_csv(project.root / domain / "train.csv", noisy)


def stopping(project, block, params=None, search=None, **keys):
    params = {"epochs": 12, "schedule": "constant", "early_stopping": block} | (params or {})
    return Trial(project, params, search=LOSS | (search or {}), **keys)


def curve(result):
    """Return the mean validation loss at each step that has one, before any weights were restored."""
    losses = {}
    for point in result.history:
        values = [point["metrics"].get(f"validation/{domain}/loss") for domain in ("films", "food")]
        if None not in values:
            losses.setdefault(point["step"], sum(values) / 2)
    return losses


def metrics_of(result):
    return latest_metrics(result.history)


@pytest.mark.parametrize("device", DEVICES)
def test_a_fit_stops_after_its_patience_and_ends_with_its_best_weights(project, device):
    result = stopping(project, {"patience": 2}).run(Worker(torch.device(device)))
    by_epoch = {step / STEPS_PER_EPOCH: loss for step, loss in curve(result).items()}
    best = min(by_epoch, key=by_epoch.get)
    assert list(by_epoch) == list(range(1, int(best) + 3))
    assert max(by_epoch) < 12
    assert metrics_of(result)["kept_epoch"] == best
    assert result.objectives == [pytest.approx(by_epoch[best])]
    assert result.progress == 1


@pytest.mark.parametrize("rank", [0, 2])
def test_without_patience_it_trains_to_the_end_and_stores_the_weights_of_the_best_epoch(project, rank):
    params = {"lora": {"rank": rank}, "learning_rate": 0.02 if rank else 0.01, "schedule": "linear"}
    trial = stopping(project, {"patience": None, "every": 0.5}, params)
    result = trial.run()
    assert list(curve(result)) == list(range(6, 12 * STEPS_PER_EPOCH + 1, 6))
    epoch = metrics_of(result)["kept_epoch"]
    assert epoch < 12
    assert result.objectives == [pytest.approx(min(curve(result).values()))]

    cut_short = stopping(project, None, params)
    cut_short.job = replace(cut_short.job, last_epoch=epoch)
    assert cut_short.run().objectives == result.objectives
    name = "model/adapter.safetensors" if rank else "model/model.safetensors"
    torch.testing.assert_close(
        load_file(trial.folder / name), load_file(cut_short.folder / name), atol=0, rtol=0
    )


def test_the_pruner_hears_of_the_best_weights_so_far(project):
    results = list(stopping(project, {"patience": None}).reports())
    losses = curve(results[-1])
    for result in results:
        if result.rung:
            step = result.rung * 12 * STEPS_PER_EPOCH / 100
            assert result.objectives == [pytest.approx(min(losses[at] for at in losses if at <= step))]
    assert [result.rung for result in results if result.rung] == [25, 50, 75]
    assert losses[9 * STEPS_PER_EPOCH] > results[-1].objectives[0]


@pytest.mark.parametrize("search", [{}, {"select_on": "leave_one_out"}, {"seeds": 2}], ids=str)
def test_a_trial_that_is_stopped_again_and_again_equals_an_unbroken_one(project, monkeypatch, search):
    unbroken = stopping(project, {"patience": 2}, search=search).run()
    broken = stopping(project, {"patience": 2}, search=search, resources={"checkpoint_seconds": 0})
    train_step, steps = Loop.train_step, []

    def step_or_die(loop):
        steps.append(loop.step)
        if len(steps) % 20 == 0:
            raise KeyboardInterrupt
        return train_step(loop)

    monkeypatch.setattr(Loop, "train_step", step_or_die)
    while True:
        try:
            result = broken.run()
            break
        except KeyboardInterrupt:
            continue
    assert len(steps) > 40
    assert result == unbroken


@pytest.mark.parametrize(
    ("keys", "stopped_on"),
    [
        ({}, [("films", "food")]),
        ({"search": {"select_on": "leave_one_out"}}, [("food",), ("films",), ("films", "food")]),
        ({"search": {"select_on": ["food"]}, "params": {"sources": ["films"]}}, [("food",)]),
        ({"params": {"sources": {"choice": [["films"], ["food"]]}}}, [("films",)]),
    ],
    ids=str,
)
def test_it_reads_no_left_out_domain_and_no_test_split(project, monkeypatch, keys, stopped_on):
    trial = stopping(project, {"patience": 1}, {"epochs": 2} | keys.get("params", {}), keys.get("search"))
    assert [fit.stopped_on for fit in trial.job.fits] == stopped_on
    kept = trial.run()
    weights = trial.weights()

    flipped = {"negative": "positive", "positive": "negative"}
    unread = [
        "hotels/test",
        *(f"{name}/validation" for name in ("films", "food") if name not in stopped_on[-1]),
    ]
    for name in unread:
        domain, split = name.split("/")
        rows = [(text, flipped[label]) for text, label in reviews(domain, 20, split)]
        write_csv(project.root / f"{name}.csv", rows)
    again = stopping(project, {"patience": 1}, {"epochs": 2} | keys.get("params", {}), keys.get("search"))
    assert metrics_of(again.run())["kept_epoch"] == metrics_of(kept)["kept_epoch"]
    torch.testing.assert_close(again.weights(), weights, atol=0, rtol=0)


def test_its_settings_are_searched_and_checked(project):
    block = {"every": {"choice": [0, 0.5]}, "patience": {"choice": [1, None]}}
    points = project.plan({"early_stopping": block}).space.grid()
    assert [point.get("early_stopping.patience", "unused") for point in points] == ["unused", 1, None]
    with pytest.raises(InputError, match=r"early_stopping\.patience is 0"):
        project.plan({"early_stopping": {"patience": 0}})

    domains = DOMAINS | {"food": {"train": "food/train.csv"}}
    with pytest.raises(InputError, match="trained on food has no validation rows to stop by"):
        project.plan(
            {"early_stopping": {"patience": 1}}, domains=domains, search={"select_on": "leave_one_out"}
        )


def test_a_metric_that_the_kept_weights_leave_undefined_is_missing():
    history = [
        {"metrics": {"train/loss": 1, "validation/a/b/accuracy": 0.9, "validation/a/b/mcc": 0.8}},
        {"metrics": {"held_out/c/mcc": 0.1}},
        {"metrics": {"validation/a/b/accuracy": 0.5}},
    ]
    assert latest_metrics(history) == {"train/loss": 1, "validation/a/b/accuracy": 0.5, "held_out/c/mcc": 0.1}
