"""The compute that a search needs to match random search, on a table of real trials. Usage: search.py [DIR]

DIR is a finished sweep of search.yaml, from which the table is written anew. The real searcher proposes and
prunes, and a learning rate gets the scores of the nearest one in the table.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS
from shiftsweep.sweeps.config.distributions import Choice, Range
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.planning.warm_start import earlier_ledger, warm_points
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.trainables.config import RUNGS

TABLE = Path(__file__).with_suffix(".csv")
SETTINGS = ["learning_rate", "batch_size", "warmup", "schedule"]
SEEDS, RANDOM_TRIALS, MOST_TRIALS = 100, 20, 40
VALIDATION = 520 / 3 / 4800  # of a trial's training, as a forward pass is a third of a step
SEARCHES = {
    "random": {"sampler": "random", "pruner": "none"},
    "random with asha": {"sampler": "random", "pruner": "asha"},
    "tpe": {"pruner": "none"},
    "tpe with median": {"pruner": "median"},
    "tpe with asha": {"pruner": "asha"},
    "warm start": {"pruner": "asha", "warm_start": "the other table"},
}


def record_table(folder):
    rows = []
    for record in earlier_ledger(folder, Path()).records.values():
        scores = [
            point["metrics"]["objective"] for point in record.history if "objective" in point["metrics"]
        ]
        rows.append(
            ["+".join(record.params["sources"]), *map(record.params.get, SETTINGS), *np.round(scores, 4)]
        )
    pd.DataFrame(rows, columns=["sources", *SETTINGS, *RUNGS, 100]).to_csv(TABLE, index=False)


class Replay:
    def __init__(self, table):
        self.scores = {tuple(row[:4]): row[4:] for row in table.drop(columns="sources").to_numpy()}
        self.rates = rates = np.unique(table.learning_rate)
        dimensions = {name: Choice(table[name].unique().tolist()) for name in SETTINGS}
        dimensions["learning_rate"] = Range("log_uniform", rates[0] / 2**0.5, rates[-1] * 2**0.5)
        self.space = Space(
            {
                "model": Choice(["it"]),
                **{name: Choice([off]) for name, off in PLAIN_SETTINGS.items()},
                **dimensions,
            },
            {"erm": "erm"},
            {},
        )

    def run(self, search, warm=()):
        """The ledger, and the compute spent and the best score after each trial."""
        storage = optuna.storages.InMemoryStorage()
        ledger = Ledger(storage, optuna.create_study(storage=storage, direction="maximize").study_name)
        searcher, curve = Searcher(ledger, self.space, search, 0, warm), [(0, 0.5)]
        while searcher.has_next:
            number = searcher.next_trial()
            rate, *others = map(ledger.records[number].params.get, SETTINGS)
            *early, score = self.scores[self.rates[np.abs(np.log(self.rates / rate)).argmin()], *others]
            rungs = dict(zip(RUNGS, early, strict=True)) if search.pruner != "none" else {}
            end = next((rung for rung, own in rungs.items() if searcher.should_prune(number, rung, own)), 100)
            ledger.finish(number, *(("complete", [score]) if end == 100 else ("pruned",)))
            spent, best = curve[-1]
            spent += end / 100 + VALIDATION * sum(rung <= end for rung in (*rungs, 100))
            curve.append((spent, max(best, score) if end == 100 else best))
        return ledger, np.array(curve)


def best_by_compute(replay, other, keys, compute):
    """A row for each seed."""
    rows = []
    for seed in range(1000, 1000 + SEEDS):  # lower ones chose the defaults
        warm = ()
        if "warm_start" in keys:
            earlier, _ = other.run(SearchSpec(trials=RANDOM_TRIALS, pruner="asha", seed=SEEDS + seed))
            warm = warm_points(earlier, replay.space)
        _, curve = replay.run(SearchSpec(trials=MOST_TRIALS, seed=seed, **keys), warm)
        rows.append(curve[np.searchsorted(curve[:, 0], compute, side="right") - 1, 1])
    return np.array(rows)


def share_needed(bests, randoms):
    """Of random search's compute, for the same mean score."""
    return (np.append(bests.mean(axis=0) >= randoms[:, -1].mean(), True).argmax() + 1) / bests.shape[1]


def main(folder=None):
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if folder:
        record_table(folder)
    replays = {name: Replay(table) for name, table in pd.read_csv(TABLE).groupby("sources")}
    compute = np.linspace(0, RANDOM_TRIALS * (1 + VALIDATION) + 1e-9, 201)[1:]
    draws = np.random.default_rng(0).integers(SEEDS, size=(1000, 2, SEEDS))
    for (name, replay), other in zip(replays.items(), reversed(replays.values()), strict=True):
        bests = {search: best_by_compute(replay, other, keys, compute) for search, keys in SEARCHES.items()}
        randoms = bests.pop("random")
        print(f"{name}: {RANDOM_TRIALS} random trials reach {randoms[:, -1].mean():.4f}")
        for search, own in bests.items():
            low, high = np.percentile([share_needed(own[a], randoms[b]) for a, b in draws], [2.5, 97.5])
            share, end = share_needed(own, randoms), own[:, -1].mean()
            print(f"  {search}: {share:.2f} ({low:.2f} to {high:.2f}) of that compute; {end:.4f} with all")


if __name__ == "__main__":
    main(*sys.argv[1:])
