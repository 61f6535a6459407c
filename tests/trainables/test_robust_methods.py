"""Topic CVaR and group DRO."""

import math
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from shiftsweep import sweeps
from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.examples import Examples, flatten_encoding
from shiftsweep.trainables.methods.base import Context, Step
from shiftsweep.trainables.methods.group_dro import GroupDro, GroupDroSettings
from shiftsweep.trainables.methods.groups import TrainingData, group_losses
from shiftsweep.trainables.methods.topic_cvar import topics
from shiftsweep.trainables.methods.topic_cvar.method import (
    OnlineWeights,
    TopicCvar,
    TopicCvarSettings,
    best_response,
)
from shiftsweep.trainables.methods.topic_cvar.topics import cross_fitted_losses
from tests.support.commands import mlflow_runs, shiftsweep
from tests.support.reference import oracle
from tests.support.reviews import chants, write_jsonl
from tests.support.trials import Trial, tasks_with_quick


def doubles(values):
    return torch.tensor(values, dtype=torch.float64)


def texts_of(token_lists):
    rows = pa.table({"row_id": range(len(token_lists))})
    return Examples.of(rows, flatten_encoding({"input_ids": token_lists}), np.zeros(len(token_lists), int))


def online(shares, baselines=None, **changes):
    options = {"alpha": 0.4, "floor": 0.1, "history_rate": 0.1, "smoothing": 0} | changes
    return OnlineWeights(
        doubles(shares), doubles(baselines or [0] * len(shares)), TopicCvarSettings(**options)
    )


def show(weights, topic_ids, losses):
    weights.update(*group_losses(doubles(losses), doubles([1] * len(losses)), torch.tensor(topic_ids), 3))
    return weights.weights_K.tolist()


def group_dro(sizes, **settings):
    names = tuple("abc"[: len(sizes)])
    method = GroupDro(GroupDroSettings(**settings), Context(names, sizes, sizes, (), names, 1, 1, 0))
    method.prepare(
        TrainingData({n: texts_of([[0]] * s) for n, s in zip(names, sizes, strict=True)}, sizes, None)
    )
    return method


def step_of(examples, losses, sizes=None):
    sizes = torch.tensor(sizes or [1.0] * len(losses))
    return Step(0, torch.tensor(losses), *[None] * 6, torch.tensor(examples), sizes, None)


def cvar(**settings):
    return {"method": "topic_cvar", "topic_cvar": settings}


def test_the_best_response_matches_the_reference():
    reference = oracle("cvar_best_response")
    for case in reference["cases"]:
        shares, losses = doubles(case["p_train"]), doubles(case["baselined_loss"])
        weights = best_response(losses, shares, case["alpha"])
        assert (weights * shares).tolist() == pytest.approx(case["q"], abs=reference["atol"])
        floored = weights.clamp(min=0.1).tolist()
        assert floored == pytest.approx(case["example_weight_floor_0p1"], abs=reference["atol"])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(-3, 3)), min_size=1, max_size=8), st.integers(1, 20))
def test_the_best_response_solves_the_linear_programme(pairs, twentieths):
    counts, losses = np.array([(1, 0), *pairs], float).T
    shares, alpha = counts / counts.sum(), twentieths / 20
    q = best_response(doubles(losses), doubles(shares), alpha).numpy() * shares
    best = linprog(-losses, A_eq=[np.ones(len(q))], b_eq=[1], bounds=[(0, p / alpha) for p in shares])
    assert (q.sum(), q @ losses) == pytest.approx((1, -best.fun))
    assert ((q >= 0) & (q <= shares / alpha + 1e-12)).all()


def test_the_online_update_matches_the_reference():
    reference = oracle("cvar_online")
    weights = online(reference["p_train"], alpha=reference["alpha"], floor=reference["floor"])
    weights.batches_K += 1  # the reference's histories start at 0, and it weights a batch before it updates
    for step in reference["steps"]:
        loss = np.mean(weights.weights_K.numpy()[step["topics"]] * step["losses"])
        assert loss == pytest.approx(step["batch_loss"])
        assert show(weights, step["topics"], step["losses"]) == pytest.approx(step["weights_after"])
        assert weights.history_K.tolist() == pytest.approx(step["history_after"])


def test_the_baseline_is_subtracted_and_an_unseen_topic_holds_up_no_other():
    assert show(online([0.4, 0.4, 0.2], [9, 3, 0], alpha=0.5), [0, 1], [5, 2]) == pytest.approx([0.1, 2, 1])
    smoothed = online([0.4, 0.4, 0.2], alpha=0.5, smoothing=0.9, history_rate=0)
    assert show(smoothed, [0, 1], [5, 2]) == pytest.approx([1.1, 0.91, 1])
    show(smoothed, [0, 0], [1, 3])
    assert smoothed.history_K.tolist() == [3.5, 2, 0]


@pytest.mark.parametrize(
    ("unit", "expected"), [("sentence", 2 * (4 + 3) + 0.1 * 3), ("token", 2 * 5 + 0.1 * 5)]
)
def test_without_topics_the_worst_examples_of_a_batch_are_trained_on(unit, expected):
    method = TopicCvar(TopicCvarSettings(0.5, "none", unit=unit), None)
    loss = method.loss(step_of([0, 1, 2, 3], [4.0, 1.0, 3.0, 2.0], sizes=[40.0, 9.0, 5.0, 2.0]))
    assert loss.item() == pytest.approx(expected / 4)


def test_group_dro_matches_the_reference():
    reference = oracle("group_dro")
    method = group_dro((1, 1, 1), step_size=reference["step_size"])
    for step in reference["steps"]:
        assert method.loss(step_of([0, 1, 2], step["group_mean_loss"])).item() == pytest.approx(step["loss"])
        assert method.log_q_G.softmax(dim=0).tolist() == pytest.approx(step["q_after"], abs=reference["atol"])


def test_group_dro_protects_a_group_that_most_batches_lack():
    method = group_dro((9, 1), step_size=0.1)
    for number in range(20):
        method.loss(step_of([0, 1], [1.0, 1.0]) if number % 5 else step_of([0, 9], [1.0, 2.0]))
    assert method.log_q_G.diff().item() == pytest.approx(2)


def test_group_dro_compares_losses_per_token_and_adjusts_small_groups():
    method = group_dro((4, 1), step_size=1, adjustment=2)
    assert method.loss(step_of([0, 4], [1.5, 0.5], sizes=[30.0, 10.0])).item() == pytest.approx(1)
    assert method.log_q_G.tolist() == [2, 3]


def test_the_baseline_is_kneser_ney_on_the_other_folds_of_a_texts_own_topic():
    chance = np.random.default_rng(0)
    lists = [chance.integers(6, size=chance.integers(2, 9)).tolist() for _ in range(61)]
    texts, topic_ids = texts_of(lists), np.array([0, 1] * 30 + [2])
    folds = texts.keys() % 5

    def smoothed(counts, word, fallback):
        total = counts.total()
        return (max(counts[word] - 0.75, 0) + 0.75 * len(counts) * fallback) / total if total else fallback

    def loss(at):
        others = np.flatnonzero((topic_ids == topic_ids[at]) & (folds != folds[at]))
        pairs = [pair for other in others for pair in pairwise(lists[other])]
        continued = Counter(word for _, word in set(pairs))
        return -sum(
            math.log(
                smoothed(Counter(w for v, w in pairs if v == before), word, smoothed(continued, word, 1 / 8))
            )
            for before, word in pairwise(lists[at])
        )

    losses = cross_fitted_losses(texts, topic_ids, vocabulary=8)
    assert losses == pytest.approx([loss(at) for at in range(61)])
    assert losses[-1] == pytest.approx((len(lists[-1]) - 1) * math.log(8)), "a topic of one text"


@pytest.mark.parametrize("fit", [topics.mixture_of_unigrams, topics.latent_dirichlet])
def test_topics_find_a_minority_with_words_of_its_own(fit):
    chance = np.random.default_rng(0)
    texts = texts_of(
        [*chance.integers(0, 20, (80, 30)).tolist(), *chance.integers(900, 920, (20, 30)).tolist()]
    )
    found = fit(texts, 2)
    assert found.tolist() == [0] * 80 + [1] * 20
    assert min(topics.distinctive_tokens(texts, found, 5)[1]) >= 900


@pytest.mark.parametrize("task", tasks_with_quick("classification", "language_model"))
def test_at_alpha_1_topic_cvar_is_erm(project, task):
    keys = project.keys_for(task)
    variants = [{}, cvar(alpha=1), cvar(alpha=1, smoothing=0), cvar(alpha=1, topic_model="none"), cvar()]
    trials = [Trial(project, params | {"epochs": 1, "batch_size": 7}, **keys) for params in variants]
    plain, *others = (trial.run() and trial.weights() for trial in trials)
    assert [all(torch.equal(plain[name], own[name]) for name in plain) for own in others] == [True] * 3 + [
        False
    ]


@pytest.mark.parametrize("model", ["unigrams", "lda", "domains"])
def test_more_topics_than_texts(project, model):
    keys = project.keys_for("language_model")
    for domain, count in (("films", 3), ("food", 1)):
        write_jsonl(project.root / domain / "train.jsonl", chants(domain, count, 1))
    report = Trial(project, cvar(topics=50, topic_model=model) | {"batch_size": 1}, **keys).run()
    assert report.finished
    assert sum(group["share"] for group in report.groups) == pytest.approx(1)
    assert all(group["share"] > 0 and math.isfinite(group["baseline"]) for group in report.groups)


def test_topics_are_fitted_once_and_their_shares_follow_the_mixture(project, monkeypatch):
    keys = project.keys_for("language_model")
    Trial(project, cvar(topics=2), **keys).run()
    monkeypatch.setattr(topics, "mixture_of_unigrams", lambda *_: pytest.fail("It was not cached."))
    params = cvar(topics=2, alpha=0.5, unit="token") | {"seed": 1, "mixture": {"films": 0.25}}
    shares = {next(iter(g["domains"])): g["share"] for g in Trial(project, params, **keys).run().groups}
    assert shares == pytest.approx({"films": 0.25, "food": 0.75})
    (group,) = Trial(project, cvar(topic_model="domains") | {"mixture": {"films": 0}}, **keys).run().groups
    assert group["name"] == "food"


def test_augmented_copies_change_neither_topics_nor_baselines(project):
    keys = project.keys_for("language_model")
    params = cvar(topics=3) | {"epochs": 0.1, "max_length": 8}
    plain, swapped = (
        Trial(project, params | a, **keys).run().groups for a in ({}, {"augment": {"kind": "swap"}})
    )
    assert [group["words"] for group in swapped] == [group["words"] for group in plain]
    assert [g["baseline"] for g in swapped] == pytest.approx([g["baseline"] for g in plain], rel=0.03)


def test_a_language_models_group_weights_are_against_plain_trainings_tokens(project):
    keys = project.keys_for("language_model")
    write_jsonl(project.root / "films/train.jsonl", [{"text": "x"}] * 48)
    trial = Trial(project, {"method": "group_dro", "group_dro": {"step_size": 0}, "epochs": 0.1}, **keys)
    films, food = ((each.lengths - 1).sum() for each in trial.splits["train"].values())
    assert trial.run().history[0]["metrics"]["train/groups/films/weight"] == pytest.approx(
        (films + food) / films / 2
    )


def test_classification_has_groups_by_class_and_no_bigram_baseline(project):
    report = Trial(project, {"method": "group_dro", "group_dro": {"by": "domain_class"}}).run()
    assert {group["name"]: round(group["share"], 9) for group in report.groups} == {
        f"{domain}/{label}": 0.25 for domain in ("films", "food") for label in ("negative", "positive")
    }
    with pytest.raises(InputError, match=r"params\.topic_cvar: a bigram baseline is for language models"):
        project.plan(cvar(baseline="bigram"))


def test_a_sweep_shows_what_was_protected(project, without_ray):
    params = cvar(topics=2) | {"sources": {"choice": [["films", "food"], ["films"]]}}
    params["mixture"] = {"films": {"choice": [0.25, 0.5]}}
    search = {"sampler": "grid", "select_on": ["food"]}
    sweeps.run(project.write(params, **project.keys_for("language_model"), search=search))
    results = sweeps.resume(project.folder).to_dict()
    assert [trial["params"].get("mixture.films") for trial in results["trials"]] == [0.25, 0.5, None]

    heavier, lighter = results["trials"][0]["groups"]
    assert heavier["weight"] > 1 > lighter["weight"]
    client, _, (run, *_) = mlflow_runs(results)
    assert len(client.get_metric_history(run.info.run_id, f"train/groups/{heavier['name']}/weight")) == 12
    assert {"groups.txt", "groups.png"} <= {file.path for file in client.list_artifacts(run.info.run_id)}
    table = Path(client.download_artifacts(run.info.run_id, "groups.txt", project.root)).read_text()
    assert f"{heavier['baseline']:.4g}" in table.splitlines()[1]
    assert {"films", "food"} <= {*heavier["words"], *lighter["words"]} <= set(table.split())
    assert "top words" in shiftsweep("status", project.folder).stdout
