import math
import re

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from transformers import AutoModel, AutoTokenizer

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.trainables import Context
from shiftsweep.trainables.methods import adversarial as losses
from shiftsweep.trainables.methods.adversarial import class_weights, group_of_each_domain
from tests.support.commands import mlflow_runs, shiftsweep
from tests.support.reference import oracle
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial

SOURCES = ("films", "food")
LOSSES = ["kl", "wasserstein", "logit_l2", "wdgrl"]


def adversarial(epochs=2, **settings):
    return {"method": "adversarial", "epochs": epochs, "adversarial": settings}


def test_losses_match_the_published_code():
    case = oracle("adversarial_losses")
    logits, domains, expected = (
        torch.tensor(case["domain_logits"]),
        torch.tensor(case["domain_labels"]),
        case["expected"],
    )
    assert losses.kl_from_uniform(logits) == pytest.approx(expected["kl_uniform_to_pred"], abs=1e-6)
    assert losses.logit_l2(logits) == pytest.approx(expected["poster_sinkhorn_on_logits"], abs=0.002)
    for gamma, name in ((0, "discriminator_nll"), (2, "focal_gamma2_no_alpha")):
        assert losses.focal_loss(logits, domains, gamma, torch.ones(3)) == pytest.approx(
            expected[name], abs=1e-6
        )
    for alpha in (0.0, 0.25):
        found = losses.focal_loss(
            logits[:, :2], torch.tensor([0, 1, 1, 0]), 2, torch.tensor([alpha, 1 - alpha])
        )
        assert found == pytest.approx(
            expected["focal_first_two_logits_labels_0110"][f"gamma2_alpha{alpha}"], abs=1e-6
        )
    for step, factor in expected["anneal"].items():
        assert losses.annealing(int(step), 10_000) == pytest.approx(factor)


def test_losses_match_values_worked_out_by_hand():
    logits = torch.tensor([[0.5, 0.25, 0.25], [1 / 3] * 3]).log()
    assert losses.wasserstein_from_uniform(logits) == pytest.approx((1 / 6) / 2)
    assert losses.kl_from_uniform(logits) == pytest.approx(math.log(32 / 27) / 3 / 2, abs=1e-6)
    # Domain 0 is 2 - 5 from the rest, and domain 1 is 7 - 1; domain 2 is not in the batch.
    scores = torch.tensor([[1.0, 0, 9], [3, 2, 9], [5, 7, 0]])
    assert losses.critic_distance(scores, torch.tensor([0, 0, 1])) == pytest.approx(1.5)
    assert losses.critic_distance(scores, torch.tensor([1, 1, 1])) == 0
    slope_of_five = torch.tensor([[3.0, 4.0], [4.0, 3.0]])
    penalty = losses.gradient_penalty(
        lambda points: points @ slope_of_five, torch.rand(6, 2), torch.Generator()
    )
    assert penalty.item() == pytest.approx(10 * 4**2)


def test_groups_and_their_focal_weights():
    domains = ("news", "wiki.a", "wiki.b", "exams")
    context = Context(domains[:3], (50, 30, 30), (0.4, 0.3, 0.3), ("exams",), (*domains, "other"), 8, 10, 0)
    groups = group_of_each_domain({"reference": ["Wiki", "other"]}, context)
    assert groups == ["news", "reference", "reference", "exams"]
    assert class_weights(0.25, groups, context) == [0.75, 0.25, 0.75]
    assert class_weights({"exams": 3, "news": 1, "reference": 2}, groups, context) == [1, 2, 3]
    assert class_weights(None, groups, context) == class_weights(0, groups, context) == [1, 1, 1]


@pytest.mark.parametrize("task", ["classification", "extractive_qa", "multiple_choice"])
@pytest.mark.parametrize("settings", [{}, {"loss": "wdgrl", "unlabelled": ["hotels"]}], ids=str)
def test_without_lambda_the_weights_are_those_of_erm(project, task, settings):
    keys = project.keys_for(task)
    plain, idle = Trial(project, **keys), Trial(project, adversarial(**settings, **{"lambda": 0}), **keys)
    plain.run(), idle.run()
    torch.testing.assert_close(idle.weights(), plain.weights(), rtol=0, atol=0)


def probe_accuracy(trial):
    """How well a new linear classifier tells the sources apart, from the features of new texts."""
    trial.run()
    model, tokenizer = (auto.from_pretrained(trial.folder / "model") for auto in (AutoModel, AutoTokenizer))
    texts = [text for domain in SOURCES for text, _ in reviews(domain, 200, "probe")]
    with torch.no_grad():
        features = model(**tokenizer(texts, padding=True, return_tensors="pt")).last_hidden_state[:, 0]
    return cross_val_score(LogisticRegression(max_iter=1000), features, np.repeat([0, 1], 200)).mean()


@pytest.fixture
def aware(project):
    """Keys for a model whose features tell the domains apart, as a pretrained one's do."""
    named = [(text, domain) for domain in SOURCES for text, _ in reviews(domain, 300, "before")]
    write_csv(project.root / "named.csv", named)
    earlier = Trial(project, {"batch_size": 16}, labels=None, domains={"all": {"train": "named.csv"}})
    earlier.run()
    for domain in SOURCES:
        write_csv(project.root / domain / "train.csv", reviews(domain, 400, "train"))
    return {"model": str(earlier.folder / "model")}


@pytest.mark.slow
@pytest.mark.long
def test_a_large_lambda_hides_some_of_the_domain_from_a_fresh_probe(project, aware):
    def mean_accuracy(params):
        common = {"epochs": 20, "batch_size": 64, "learning_rate": 0.002}
        return np.mean(
            [probe_accuracy(Trial(project, params | common | {"seed": n}, **aware)) for n in range(3)]
        )

    plain = mean_accuracy({})
    assert plain > 0.85
    # In a model this small, `kl` often fools only its own discriminator. benchmarks/probe.py measures it.
    opposed = adversarial(loss="wdgrl", learning_rate=0.01, steps=3, **{"lambda": 3})
    assert mean_accuracy(opposed) < plain - 0.1


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.slow
@pytest.mark.long
def test_the_discriminator_beats_chance_until_it_is_opposed(project, aware, loss):
    def late_figures(strength):
        params = adversarial(4, loss=loss, **{"lambda": strength}, learning_rate=0.001)
        params |= {"learning_rate": 0.002, "batch_size": 32, "mixture": {"films": 0.6}}
        history = Trial(project, params, **aware).run().history
        late = [point["metrics"] for point in history if "train/loss" in point["metrics"]][-6:]
        return [np.mean([m[f"train/discriminator_{name}"] for m in late]) for name in ("accuracy", "chance")]

    (unopposed, chance), (opposed, _) = late_figures(0), late_figures(10)
    assert chance == pytest.approx(0.6, abs=0.05)
    assert unopposed > 0.85
    assert opposed < unopposed - 0.1


@pytest.mark.parametrize(
    "change",
    [
        {"beta": 0.5},
        {"anneal": True},
        {"focal_gamma": 2},
        {"focal_alpha": 0.25},
        {"optimizer": "sgd"},
        {"steps": 2},
    ],
    ids=str,
)
def test_every_setting_takes_effect(project, change):
    before, after = (
        Trial(project, adversarial(0.5, **{"lambda": 1}, **more)).metrics() for more in ({}, change)
    )
    assert before["test/hotels/loss"] != after["test/hotels/loss"]


@pytest.mark.parametrize(
    ("params", "keys", "message"),
    [
        (
            adversarial() | {"sources": ["films"]},
            {},
            "needs two domains to tell apart, but a fit has only films",
        ),
        (adversarial() | {"sources": {"choice": [["films", "food"], ["food"]]}}, {}, "a fit has only food"),
        (adversarial(), {"search": {"select_on": "leave_one_out"}}, "a fit has only food"),
        (adversarial() | {"mixture": {"films": 1}}, {}, "a fit has only films"),
        ({"adversarial": {"lambda": 1}}, {}, "params.adversarial is not used. Add `method: adversarial`"),
        (adversarial(groups={"all": ["films", "food"]}), {}, "a fit has only all"),
        (adversarial(groups={"a": ["flims"]}), {}, "flims is not a domain. Did you mean films?"),
        (adversarial(unlabelled=["hotels"]), {}, "hotels has no unlabelled split"),
        (adversarial(focal_alpha={"films": 1}), {}, "focal_alpha has no weight for food"),
        (adversarial(focal_alpha={"uniform": [0, 2]}), {}, "gives a weight below 0"),
        (adversarial(lamda=1), {}, "params.adversarial.lamda is not a setting. Did you mean lambda?"),
    ],
)
def test_what_cannot_work_is_refused_before_any_trial(project, params, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        project.plan(params, **keys)


def test_one_source_and_unlabelled_text_is_adaptation_and_marked_so(project, without_ray):
    keys = project.keys_for("classification") | {"search": {"sampler": "grid"}}
    params = adversarial(unlabelled="hotels", **{"lambda": {"choice": [0.1, 1]}}) | {"sources": ["films"]}
    sweeps.run(project.write(params, **keys))
    results = sweeps.run(project.write(params | {"method": {"choice": ["adversarial", "erm"]}}, **keys))
    assert list(results.trials.adapted_to) == [["hotels"], ["hotels"], []]
    assert results.trials["adversarial.lambda"].isna().tolist() == [False, False, True]
    assert [run.data.tags.get("adapted_to") for run in mlflow_runs(results.to_dict())[2]] == [
        "hotels",
        "hotels",
        None,
    ]
    assert shiftsweep("status", project.folder).stdout.count("complete, adapted") == 2
