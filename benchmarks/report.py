"""`shiftsweep report` on 1,000 trials, beside a script that saves three of Optuna's plots of them.

The demo runs two real trials. The others are made up: sampled settings, and its history with noise.
"""

import random
import sys
import tempfile
from pathlib import Path

from measuring import measured, shiftsweep

from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_folder
from shiftsweep.sweeps.recipes import DEMO
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import read_manifest
from shiftsweep.sweeps.store.paths import Paths

TRIALS = 1000

PEER = """
import sys, optuna
from optuna.storages import JournalStorage, journal
from optuna.visualization import matplotlib as plots
storage = JournalStorage(journal.JournalFileBackend(sys.argv[1]))
study = optuna.load_study(study_name=sys.argv[2], storage=storage)
for plot in (plots.plot_optimization_history, plots.plot_param_importances, plots.plot_slice):
    plot(study)
    __import__("matplotlib.pyplot").pyplot.savefig(f"{sys.argv[1]}.svg")
"""


def add_trials(folder):
    manifest = read_manifest(folder)
    plan = plan_sweep(from_folder(folder, TRIALS, False, None), manifest)
    journal = Paths.of(folder, manifest).ledger
    ledger = Ledger.open(journal, manifest.id, writing=True)
    searcher, real, chance = (
        Searcher(ledger, plan.space, plan.spec.search, 0),
        ledger.records[0],
        random.Random(0),
    )
    while searcher.has_next:
        number, factor = searcher.next_trial(), chance.uniform(0.7, 0.99)
        history = [
            point | {"metrics": {name: value * factor for name, value in point["metrics"].items()}}
            for point in real.history
        ]
        ledger.record_history(number, history)
        ledger.finish(number, "complete", [real.objectives[0] * factor], trained_on=real.trained_on)
    return journal, ledger.study.study_name


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "demo")
        search = "search={trials: 2, sampler: random, pruner: none}"
        params = "params={learning_rate: {log_uniform: [1e-5, 1e-3]}, batch_size: {choice: [8, 16]}}"
        measured(*shiftsweep("run", DEMO, "--dir", folder, "--set", search, "--set", params))
        peer = measured(sys.executable, "-W", "ignore", "-c", PEER, *add_trials(folder))
        ours = measured(*shiftsweep("report", folder))
        size = (folder / "report.html").stat().st_size / 1e6
        print(f"{size:.1f} MB in {ours}; Optuna {peer}; {ours.seconds / peer.seconds:.1f} times its time")


if __name__ == "__main__":
    main()
