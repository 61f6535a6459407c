"""The searcher and the ledger, with real Optuna and scores that need no training."""

import math
import random

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS
from shiftsweep.sweeps.config.distributions import Choice, Range
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.search.pruners import SuccessiveHalving
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.ledger import Ledger

PLAIN = {
    "method": Choice(["erm"]),
    "rate": Range("log_uniform", 1e-5, 1),
    "sources": Choice([["a"], ["a", "b"]]),
}
TWO_METHODS = {
    "method": Choice(["erm", "own"]),
    "size": Range("int", 1, 3),
    "own.strength": Choice([None, 0.5]),
}


class Sweep:
    """Every step opens the ledger anew, as if the driver had been killed."""

    def __init__(self, journal, dimensions, warm=(), **search):
        self.warm = warm
        self.journal, self.dimensions, self.search = (
            journal,
            dimensions,
            {"trials": 99, "pruner": "none"} | search,
        )
        Ledger.create(journal, "id", ["maximize"])
        self.reopen()

    def reopen(self, retry_failed=False):
        methods = self.dimensions["method"].values
        blocks = {name: name.partition(".")[0] for name in self.dimensions if "." in name}
        unused = {name: {"method": [m for m in methods if m != block]} for name, block in blocks.items()}
        dimensions = {name: Choice([off]) for name, off in PLAIN_SETTINGS.items()} | self.dimensions
        unused.pop("augment.ratio", None)
        space = Space(dimensions, {name: name for name in methods}, unused)
        self.ledger = Ledger.open(self.journal, "id", writing=True).for_space(space, retry_failed)
        self.searcher = Searcher(self.ledger, space, SearchSpec(**self.search), 3, self.warm)

    def run(self, count, interrupted=False):
        for _ in range(count):
            number = self.searcher.next_trial()
            if interrupted:
                self.reopen()
                assert self.searcher.next_trial() == number
            rate = self.ledger.records[number].params.get("rate", 1)
            self.ledger.finish(number, "complete", [-abs(math.log10(rate) + 3)])
        return [record.params for record in self.ledger.records.values()]

    def start_at(self, objective):
        number = self.searcher.next_trial()
        return number, self.searcher.should_prune(number, 25, objective)


@pytest.mark.parametrize("sampler", ["tpe", "random", "gp"])
def test_interruptions_change_no_proposal(tmp_path, sampler):
    calm, broken, other = (
        Sweep(tmp_path / name, PLAIN, sampler=sampler, seed=seed)
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert calm.run(6) == broken.run(6, interrupted=True) != other.run(6)


@pytest.mark.parametrize(("sampler", "trials"), [("tpe", 30), ("gp", 12)])
def test_guided_samplers_close_in(tmp_path, sampler, trials):
    runs = (Sweep(tmp_path / str(seed), PLAIN, sampler=sampler, seed=seed).run(trials) for seed in range(4))
    last = [params for run in runs for params in run[-trials // 3 :]]
    distances = sorted(abs(math.log10(params["rate"]) + 3) for params in last)
    assert distances[len(distances) // 2] < 0.8, "a random draw is 1.25 away"


def test_a_grid_runs_each_point_once_also_after_it_has_grown(tmp_path):
    sweep = Sweep(tmp_path / "a", TWO_METHODS, sampler="grid", trials=9)
    before = sweep.run(5, interrupted=True)
    sweep.dimensions = TWO_METHODS | {"own.strength": Choice([1.0, None, 0.5])}
    sweep.search["trials"] = 12
    sweep.reopen()
    points = sweep.run(7)
    assert not sweep.searcher.has_next
    assert points[:5] == before
    assert len({str(point) for point in points}) == 12
    assert all(("own.strength" in point) == (point["method"] == "own") for point in points)


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_the_leader_of_each_method_is_never_pruned(tmp_path, sampler):
    sweep = Sweep(tmp_path / "a", TWO_METHODS, sampler=sampler, pruner="asha", trials=8)
    assert [sweep.start_at(objective)[1] for objective in (0.9, 0.1, 0.3, 0.2)] == [False, False, True, False]
    assert [record.params["method"] for record in sweep.ledger.records.values()] == ["erm", "own"] * 2


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
@pytest.mark.parametrize("interrupted", [False, True])
def test_no_point_is_run_twice_and_first_trials_come_in_their_order(tmp_path, sampler, interrupted):
    first = [{"method": "erm", "size": 2}, {"own.strength": None}, {"method": "erm", "size": 2}]
    sweep = Sweep(tmp_path / "a", TWO_METHODS, [{"size": 3}], sampler=sampler, trials=9, first=first)
    points = sweep.run(9, interrupted)
    assert len({str(point) for point in points}) == 9
    assert points[0].items() >= first[0].items()
    assert (points[1]["method"], points[2]["size"]) == ("own", 3)
    assert not sweep.searcher.has_next


def test_a_method_that_does_badly_still_gets_its_share(tmp_path):
    sweep = Sweep(tmp_path / "a", PLAIN | {"method": Choice(["erm", "own", "third"])}, trials=24)
    for _ in range(24):
        number = sweep.searcher.next_trial()
        sweep.ledger.finish(
            number, "complete", [float(sweep.ledger.records[number].params["method"] == "own")]
        )
    methods = [record.params["method"] for record in sweep.ledger.records.values()]
    assert methods[:12] == ["erm", "own", "third"] * 4
    assert methods.count("erm") >= methods.count("own") > methods.count("third")


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
@pytest.mark.parametrize("interrupted", [False, True])
def test_methods_start_on_the_same_hyperparameters_and_none_gets_ahead_of_plain_training(
    tmp_path, sampler, interrupted
):
    dimensions = TWO_METHODS | {"size": Range("int", 1, 50), "augment.ratio": Choice([0.0, 1.0])}
    sweep = Sweep(tmp_path / "a", dimensions, sampler=sampler, trials=18)
    arms = []
    for _ in range(18):
        number = sweep.searcher.next_trial()
        params = sweep.ledger.records[number].params
        arms.append(
            "augmented" if params["method"] == "erm" and params["augment.ratio"] else params["method"]
        )
        assert arms.count("erm") >= max(arms.count("own"), arms.count("augmented"))
        sweep.ledger.finish(number, "complete", [float(params["method"] == "own")])
        if interrupted:
            sweep.reopen()
    sizes = [record.params["size"] for record in sweep.ledger.records.values()]
    assert arms[:9] == ["erm", "augmented", "own"] * 3
    assert sizes[0:9:3] == sizes[1:9:3] == sizes[2:9:3]


def test_plain_training_tries_the_hyperparameters_of_a_method_that_leads(tmp_path):
    sweep = Sweep(tmp_path / "a", PLAIN | {"method": Choice(["erm", "own"])}, trials=16)
    leading_rate = None
    for _ in range(16):
        number = sweep.searcher.next_trial()
        params = sweep.ledger.records[number].params
        if number >= 8 and params["method"] == "own" and leading_rate is None:
            leading_rate = params["rate"]
        is_leader = params["method"] == "own" and params["rate"] == leading_rate
        sweep.ledger.finish(number, "complete", [(params["method"] == "own") + is_leader])
    points = [record.params for record in sweep.ledger.records.values()]
    assert leading_rate in [point["rate"] for point in points if point["method"] == "erm"]


def test_a_method_with_one_point_leaves_its_share_to_the_others(tmp_path):
    dimensions = {"method": Choice(["erm", "own"]), "own.strength": Range("uniform", 0, 1)}
    points = Sweep(tmp_path / "a", dimensions, trials=8).run(8)
    assert [point["method"] for point in points] == ["erm"] + ["own"] * 7


@pytest.mark.parametrize(
    ("scores", "search"),
    [
        ([1, 0, 2, 2, 1], {}),
        ([1, None, 0], {}),
        ([None, None, None, 1, 1, 1], {}),
        ([5, 1, 1, 1, 1], {"first": [{}] * 3}),
        ([5, 1, 1, 1, 1], {"warm": [{"rate": rate} for rate in (0.1, 0.2, 0.3)]}),
    ],
)
def test_patience_counts_the_trials_since_the_last_gain(tmp_path, scores, search):
    sweep = Sweep(tmp_path / "a", PLAIN, sampler="random", patience=2, **search)
    for score in scores:
        assert sweep.searcher.has_next
        sweep.ledger.finish(
            sweep.searcher.next_trial(), *(["failed"] if score is None else ["complete", [score]])
        )
        sweep.reopen()
    assert not sweep.searcher.has_next


def test_a_failed_trial_is_no_part_of_a_rung(tmp_path):
    sweep = Sweep(tmp_path / "a", PLAIN, pruner="asha")
    sweep.start_at(0.5)
    sweep.ledger.finish(sweep.start_at(0.99)[0], "failed", reason="diverged")
    assert sweep.start_at(0.6) == (2, False)


def test_rungs_and_their_decisions_outlive_the_driver(tmp_path):
    sweep = Sweep(tmp_path / "a", PLAIN, pruner="asha")
    assert [sweep.start_at(objective)[1] for objective in (0.5, 0.6, 0.9, 0.1)] == [False, False, False, True]
    sweep.reopen()
    assert [sweep.start_at(objective)[1] for objective in (0.5, 0.6, 0.9, 0.1)] == [False, False, False, True]


def test_the_median_pruner_waits_for_three_completed_trials(tmp_path):
    sweep = Sweep(tmp_path / "a", PLAIN, pruner="median")
    for objective in (0.9, 0.5, 0.1):
        number, pruned = sweep.start_at(objective)
        assert not pruned
        sweep.ledger.finish(number, "complete", [objective])
    assert [sweep.start_at(objective)[1] for objective in (0.4, 0.6)] == [True, False]


@given(st.integers(0, 10**6), st.sampled_from(["maximize", "minimize"]))
def test_halving_decides_as_optunas_own(seed, direction):
    def decisions(pruner):
        study, chance = optuna.create_study(pruner=pruner, direction=direction), random.Random(seed)
        for _ in range(12):
            trial = study.ask()
            for rung, value in [(rung, chance.randint(0, 9)) for rung in (25, 50, 75)]:
                trial.report(value, rung)
                yield (pruned := trial.should_prune())
                if pruned:
                    break

    optunas = optuna.pruners.SuccessiveHalvingPruner(min_resource=25, reduction_factor=2)
    assert list(decisions(SuccessiveHalving())) == list(decisions(optunas))


def test_a_journal_cut_at_any_byte_opens_and_goes_on(tmp_path):
    sweep = Sweep(tmp_path / "a", PLAIN, sampler="random")
    start = sweep.journal.stat().st_size
    expected = sweep.run(2)
    sweep.dimensions = PLAIN | {"sources": Choice([["a"], ["a", "b"], ["b"]])}
    sweep.reopen()
    whole, sweep.dimensions = sweep.journal.read_bytes(), PLAIN
    for length in range(start, len(whole), 61):
        sweep.journal.write_bytes(whole[:length])
        assert len(Ledger.open(sweep.journal, "id", writing=False).records) <= 2
        assert sweep.journal.stat().st_size == length, "reading changes nothing"
        sweep.reopen()
        done = sum(bool(record.outcome) for record in sweep.ledger.records.values())
        assert [params["rate"] for params in sweep.run(2 - done)] == [params["rate"] for params in expected]
