"""The built-in methods pass the contract suite that plug-ins use. Registering a method adds it here."""

import pytest

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.methods.adversarial import Adversarial, AdversarialSettings
from shiftsweep.trainables.testing import MethodContract
from shiftsweep.trainables.testing.tiny import DECODERS, TASKS
from tests.support.trials import LONG, ONE_STAGE_METHODS, TASKS_MOSTLY_SLOW, Trial

VARIANTS = {name: (method, None) for name, method in ONE_STAGE_METHODS.items() if name != "erm"} | {
    "adversarial-wdgrl": (Adversarial, AdversarialSettings(0.02, loss="wdgrl")),
    "adversarial-unlabelled": (Adversarial, AdversarialSettings(anneal=True, unlabelled=["hotels"])),
}


class TestErm(MethodContract):
    method = ONE_STAGE_METHODS["erm"]
    tasks = tuple(TASKS)


class TestOtherMethods(MethodContract):
    def pytest_generate_tests(self, metafunc):
        # What a task adds to these two is covered by `TestErm`.
        is_brief = metafunc.function.__name__.endswith(("with_lora", "decides_the_result"))
        metafunc.parametrize("task", ["classification"] if is_brief else TASKS_MOSTLY_SLOW)

    @pytest.fixture(autouse=True, params=VARIANTS)
    def _variant(self, request):
        self.method, self.settings = VARIANTS[request.param]


@pytest.mark.parametrize("task", TASKS)
def test_lora_lowers_the_loss(project, tiny, task):
    keys = project.keys_for(task) | {"model": str(tiny("gpt2" if task == "language_model" else "bert"))}
    history = Trial(project, {"lora": {"rank": 8, "dropout": 0.1}, "epochs": 10}, **keys).run().history
    losses = [point["metrics"]["train/loss"] for point in history if "train/loss" in point["metrics"]]
    assert losses[-1] < 0.8 * losses[0]  # It falls less than in full training, as the embeddings stay random.


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "kind", ["roberta", "gpt2", *(pytest.param(k, marks=LONG) for k in ("distilbert", "llama"))]
)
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
