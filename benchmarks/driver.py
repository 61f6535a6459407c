"""The driver's cost for trials that do nothing, beside bare Ray Tune. Usage: driver.py [COUNT...]

The peer is stock Ray, which asks the clouds' metadata addresses where it is.
"""

import sys
import tempfile
from pathlib import Path

from measuring import measured

OURS = """
import sys, time
from shiftsweep import sweeps
from shiftsweep.sweeps.execution import tuning
from shiftsweep.sweeps.recipes import DEMO
from shiftsweep.trainables.config import TrialResult

class Empty(tuning.TuneTrial):
    def step(self):
        value = time.time() % 1
        point = {"step": 1, "progress": 1.0, "metrics": {"objective": value}}
        return {"report": TrialResult(1.0, [point], objectives=[value], finished=True)}

tuning.TuneTrial = Empty
search = {"trials": int(sys.argv[1]), "sampler": "random", "pruner": "none"}
spent = sweeps.run(DEMO, dir=sys.argv[2], overrides={"search": search}, quiet=True).time
print(sum(spent.values()) - spent["start"])
"""
PEER = """
import os, sys, time, ray
from ray import tune
os.environ.update(RAY_USAGE_STATS_ENABLED="0", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS=sys.argv[3])
ray.init(include_dashboard=False)
began = time.time()
tune.Tuner(
    lambda config: {"objective": config["rate"]},
    param_space={"rate": tune.uniform(0, 1)},
    tune_config=tune.TuneConfig(num_samples=int(sys.argv[1]), reuse_actors=True),
    run_config=tune.RunConfig(storage_path=sys.argv[2], verbose=0),
).fit()
print(time.time() - began)
"""
RUNS = {"ours": (OURS,), "bare Ray Tune": (PEER, 0), "Ray Tune that records nothing": (PEER, 1)}

for place, count in enumerate(map(int, sys.argv[1:] or (1000, 10_000))):
    for name, (script, *flags) in list(RUNS.items())[: 1 if place else None]:
        with tempfile.TemporaryDirectory() as scratch:
            run = measured(sys.executable, "-c", script, count, Path(scratch, "sweep"), *flags)
        each = 1000 * float(run.output.split()[-1]) / count
        print(f"{name}, {count:,} trials: {each:.0f} ms each; whole process {run}", flush=True)
