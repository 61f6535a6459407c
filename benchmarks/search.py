"""The compute that a search needs to match random search, on tables of real trials.

Usage: search.py [SOURCES...]

The real searcher proposes and prunes, and a learning rate gets the scores of the nearest one in the table.
search_table.py records the tables.
"""

import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from search_table import SETTINGS, TABLE

from shiftsweep.infra.models import find_model
from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS
from shiftsweep.sweeps.config.distributions import Choice, Range
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.planning.models import layer_parameters
from shiftsweep.sweeps.search.prior import Prior
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.trainables.config import RUNGS

SEEDS, RANDOM_TRIALS, MOST_TRIALS = range(1000, 1100), 20, 60  # Lower seeds chose the defaults.
# Each has the factor by which the prior's rate is off, or None for no prior.
SEARCHES = {"default": 1, "no prior": None, "prior 30 times too low": 1 / 30, "prior 30 times too high": 30}


@dataclass(frozen=True)
class MisplacedPrior(Prior):
    factor: float

    def rate(self, *arguments):
        return self.factor * super().rate(*arguments)


class Replay:
    def __init__(self, table):
        scores = table[[*map(str, RUNGS), "100"]].to_numpy()
        self.scores = dict(zip(map(tuple, table[SETTINGS].to_numpy()), scores, strict=True))
        self.rates = rates = np.unique(table.learning_rate)
        model, rank, self.validation_cost = table[["model", "lora_rank", "validation_cost"]].iloc[0]
        self.sizes = {model: layer_parameters(find_model(model, Path()).folder)}
        fixed = {"model": model, "lora.rank": rank, "optimizer": "adamw", **PLAIN_SETTINGS}
        dimensions = {name: Choice([value]) for name, value in fixed.items()}
        dimensions |= {name: Choice(table[name].unique().tolist()) for name in SETTINGS}
        dimensions["learning_rate"] = Range("log_uniform", rates[0] / 2**0.5, rates[-1] * 2**0.5)
        self.space = Space(dimensions, {"erm": "erm"}, {})
        self.compute = np.linspace(0, RANDOM_TRIALS * (1 + self.validation_cost) + 1e-9, 201)[1:]

    def run(self, search, prior):
        """The compute spent and the best score after each trial."""
        storage = optuna.storages.InMemoryStorage()
        ledger = Ledger(storage, optuna.create_study(storage=storage, direction="maximize").study_name)
        searcher, curve = Searcher(ledger, self.space, search, 0, prior=prior), [(0, 0.5)]
        while searcher.has_next and curve[-1][0] < self.compute[-1]:
            number = searcher.next_trial()
            rate, *others = map(ledger.records[number].params.get, SETTINGS)
            *early, score = self.scores[self.rates[np.abs(np.log(self.rates / rate)).argmin()], *others]
            rungs = dict(zip(RUNGS, early, strict=True)) if search.pruner != "none" else {}
            end, outcome = 100, "failed" if np.isnan(score) else "complete"
            for rung, own in rungs.items():
                if np.isnan(own) or searcher.should_prune(number, rung, own):
                    end, outcome = rung, "failed" if np.isnan(own) else "pruned"
                    break
            ledger.finish(number, outcome, [score] if outcome == "complete" else [])
            spent, best = curve[-1]
            spent += end / 100 + self.validation_cost * sum(rung <= end for rung in (*rungs, 100))
            curve.append((spent, max(best, score) if outcome == "complete" else best))
        return np.array(curve)

    def best_by_compute(self, prior=None, **keys):
        """A row for each seed."""
        rows = []
        for seed in SEEDS:
            curve = self.run(SearchSpec(trials=MOST_TRIALS, seed=seed, **keys), prior)
            rows.append(curve[np.searchsorted(curve[:, 0], self.compute, side="right") - 1, 1])
        return np.array(rows)


def share_needed(bests, randoms):
    """Of random search's compute, for the same mean score. It is just over 1 if that is never reached."""
    return (np.append(bests.mean(axis=0) >= randoms[:, -1].mean(), True).argmax() + 1) / bests.shape[1]


def main(*chosen):
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    draws = np.random.default_rng(0).integers(len(SEEDS), size=(1000, 2, len(SEEDS)))
    for name, table in pd.read_csv(TABLE).groupby("sources"):
        if chosen and name not in chosen:
            continue
        replay = Replay(table)
        randoms = replay.best_by_compute(sampler="random", pruner="none")
        print(f"{name}: {RANDOM_TRIALS} random trials reach {randoms[:, -1].mean():.4f}")
        for search, factor in SEARCHES.items():
            own = replay.best_by_compute(factor and MisplacedPrior(replay.sizes, factor), pruner="asha")
            low, high = np.percentile([share_needed(own[a], randoms[b]) for a, b in draws], [2.5, 97.5])
            share, end = share_needed(own, randoms), own[:, -1].mean()
            print(f"  {search}: {share:.2f} ({low:.2f} to {high:.2f}) of that compute; {end:.4f} with all")


if __name__ == "__main__":
    main(*sys.argv[1:])
