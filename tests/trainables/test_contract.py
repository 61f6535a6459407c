"""What every method must do on every task. A new method or task is tested here by being registered."""

import pytest

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.trainables.methods import METHODS
from tests.support.models import DECODERS
from tests.support.trials import Trial

VARIANTS = {
    **{name: {"method": name} for name in METHODS},
    "lora": {"lora": {"rank": 8, "dropout": 0.1}},
    "adversarial-wdgrl": {"method": "adversarial", "adversarial": {"loss": "wdgrl", "lambda": 0.1}},
    "adversarial-unlabelled": {
        "method": "adversarial",
        "adversarial": {"unlabelled": "hotels", "anneal": True},
    },
}


@pytest.fixture(params=TASKS)
def task(request):
    return request.param


@pytest.fixture(params=VARIANTS)
def make_trial(request, project, task, tiny):
    keys = project.keys_for(task)
    if (request.param, task) == ("lora", "language_model"):
        keys["model"] = str(tiny("gpt2"))
    return lambda params=None, **more: Trial(
        project, VARIANTS[request.param] | (params or {}), **keys, **more
    )


def test_the_loss_falls_and_the_task_is_learnt(make_trial, task):
    trial = make_trial({"epochs": 10})
    report = trial.run()
    losses = [point["metrics"]["train/loss"] for point in report.history if "train/loss" in point["metrics"]]
    if trial.job.lora.rank:  # these models' frozen embeddings are random
        assert losses[-1] < 0.8 * losses[0]
        return
    assert losses[-1] < losses[0] / 2
    score = report.objectives[0]
    assert score < 6 if task == "language_model" else score > (80 if task == "extractive_qa" else 0.8)


def test_a_seed_repeats_and_an_interrupted_trial_equals_an_unbroken_one(make_trial):
    unbroken = make_trial().run()
    assert make_trial().run() == unbroken != make_trial({"seed": 1}).run()
    broken = make_trial(resources={"checkpoint_seconds": 0})
    for rung in (25, 75):
        next(report for report in broken.reports() if report.rung == rung)
    assert next(broken.reports()).progress > 0.7, "it began again"
    assert broken.run() == unbroken


@pytest.mark.parametrize("kind", ["roberta", "distilbert", "gpt2", "llama"])
def test_scores_do_not_depend_on_padding_in_any_architecture(project, tiny, task, kind):
    keys = project.keys_for(task) | {"model": str(tiny(kind))}
    if task == "language_model" and kind not in DECODERS:
        with pytest.raises(InputError, match=r"no causal language model|no head for this task"):
            project.plan(**keys)
        return
    trained = Trial(project, {"method": "adversarial", "epochs": 1, "precision": "fp32"}, **keys)
    metrics = trained.metrics()
    reloaded = Trial(
        project,
        {"epochs": 0, "batch_size": 1, "precision": "fp32"},
        **keys | {"model": str(trained.folder / "model")},
    )
    # Where a model is never wrong, many temperatures fit as well.
    names = [name for name in metrics if not name.endswith("/temperature")]
    found = reloaded.metrics()
    assert [found[name] for name in names] == pytest.approx([metrics[name] for name in names], abs=1e-4)
