"""The prior over the learning rate and the batch size, and the advice that comes from it."""

import math

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

import shiftsweep
from shiftsweep.sweeps import recipes
from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS
from shiftsweep.sweeps.config.distributions import Choice, Range, holds
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.planning.rate_advice import likely_range
from shiftsweep.sweeps.search.prior import Prior
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.ledger import Ledger

DISTILBERT = "distilbert/distilbert-base-uncased"
PRIOR = Prior({"tiny": 12 * 2 * 128**2, DISTILBERT: 12 * 6 * 768**2, "base": 12 * 12 * 768**2, "7b": 6e9})
WIDE = Range("log_uniform", 1e-6, 1e-1)


def proposals(count, best_rate=1e-3, dimensions=None, reopens=False, **search):
    fixed = {"model": "base", "lora.rank": 0, "optimizer": "adamw", "batch_size": 16, **PLAIN_SETTINGS}
    dimensions = {name: Choice([value]) for name, value in fixed.items()} | {
        "learning_rate": WIDE,
        **(dimensions or {}),
    }
    methods = {name: name for name in dimensions["method"].values}
    space, storage = Space(dimensions, methods, {}), optuna.storages.InMemoryStorage()
    ledger = Ledger(storage, optuna.create_study(storage=storage, direction="maximize").study_name)
    searcher = None
    for _ in range(count):
        if reopens or not searcher:
            searcher = Searcher(
                ledger, space, SearchSpec(trials=count, pruner="none", **search), 0, prior=PRIOR
            )
        number = searcher.next_trial()
        rate = ledger.records[number].params["learning_rate"]
        ledger.finish(number, "complete", [-abs(math.log(rate / best_rate))])
    return [record.params for record in ledger.records.values()]


def rates(trials):
    return [params["learning_rate"] for params in trials]


@pytest.mark.parametrize(
    ("model", "rank", "low", "high"),
    [("tiny", 0, 4e-4, 9e-4), ("base", 0, 3e-5, 5e-5), ("base", 8, 3e-4, 5e-4), ("7b", 8, 7e-5, 2e-4)],
)
def test_the_first_trial_has_the_rate_that_suits_the_model(model, rank, low, high):
    (first,) = proposals(1, dimensions={"model": Choice([model]), "lora.rank": Choice([rank])})
    assert low < first["learning_rate"] < high


def test_each_trial_gets_the_rate_of_its_own_model():
    firsts = [proposals(1, dimensions={"model": Choice(["tiny", "base"])}, seed=seed)[0] for seed in range(8)]
    assert {(params["model"], params["learning_rate"] > 2e-4) for params in firsts} == {
        ("tiny", True),
        ("base", False),
    }


def test_the_prior_fades_so_that_a_far_optimum_is_found():
    searches = [rates(proposals(24, best_rate=1e-2, seed=seed)) for seed in range(5)]
    assert all(found[0] < 1e-4 for found in searches)
    assert all(min(abs(math.log(rate / 1e-2)) for rate in found) < math.log(2) for found in searches)


def test_the_prior_fades_when_only_a_methods_own_settings_can_still_change():
    dimensions = {"learning_rate": Choice([4e-5, 1e-4]), "adversarial.lambda": Range("log_uniform", 1e-3, 1)}
    dimensions["method"] = Choice(["adversarial"])
    assert rates(proposals(50, best_rate=1e-4, dimensions=dimensions))[30:].count(1e-4) > 10


def test_a_prior_that_is_right_goes_on_choosing():
    thirds = [rates(proposals(3, best_rate=4e-5, seed=seed))[2] for seed in range(10)]
    assert all(1e-5 < rate < 1.6e-4 for rate in thirds)


def test_a_resumed_search_draws_the_same():
    assert proposals(10, reopens=True) == proposals(10)


def test_listed_values_random_search_and_sgd_are_left_alone():
    assert rates(proposals(1, first=[{"learning_rate": 0.05}])) == [0.05]
    for keys in ({"sampler": "random"}, {"dimensions": {"optimizer": Choice(["sgd"])}}):
        firsts = [rates(proposals(1, seed=seed, **keys))[0] for seed in range(10)]
        assert max(firsts) / min(firsts) > 1000


@given(st.floats(-7, -1), st.floats(0.01, 3), st.sampled_from(["uniform", "log_uniform"]), st.integers(1, 99))
def test_draws_stay_inside_the_space_and_never_repeat(exponent, width, kind, smallest):
    dimensions = {
        "learning_rate": Range(kind, 10**exponent, 10 ** (exponent + width)),
        "batch_size": Range("int", smallest, smallest + 3),
    }
    trials = proposals(4, dimensions=dimensions)
    assert all(holds(allowed, params[name]) for params in trials for name, allowed in dimensions.items())
    assert len({(params["learning_rate"], params["batch_size"]) for params in trials}) == 4


def test_a_small_choice_is_used_up():
    assert sorted(rates(proposals(3, dimensions={"learning_rate": Choice([1e-5, 1e-3, 1e-1])}))) == [
        1e-5,
        1e-3,
        1e-1,
    ]


@pytest.mark.parametrize("name", ["fine-tuning", "nli", "multiple-choice"])
def test_init_writes_the_range_of_the_prior(name):
    recipe = YAML().load(recipes.FOLDER / f"{name}.yaml")
    batch_size = recipe["params"]["batch_size"]
    smallest = batch_size if isinstance(batch_size, int) else min(batch_size["choice"])
    expected = likely_range(PRIOR.rate(recipe["model"], False, smallest))
    assert recipe["params"]["learning_rate"] == {"log_uniform": expected}


def test_check_suggests_a_rate_for_a_small_model_and_keeps_the_default(project):
    def checked(**params):
        keys = YAML().load(project.write({"batch_size": 16, "epochs": 0.1}))
        del keys["params"]["learning_rate"]
        keys["params"] |= params
        YAML().dump(keys, project.file)
        preview = shiftsweep.check(project.file)
        return preview.params["learning_rate"], [note for note in preview.notices if "learning_rate" in note]

    rate, (advice,) = checked()
    assert rate == 5e-5
    assert "near 0.001. Set that, or search `{log_uniform: [0.0003, 0.003]}`" in advice
    assert "goes from 1e-05 to 0.0001" in checked(learning_rate={"log_uniform": [1e-5, 1e-4]})[1][0]
    assert checked(learning_rate=1e-5) == (1e-5, [])
