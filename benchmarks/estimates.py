"""Mandoline on a million rows and 20 slices, beside SciPy's BFGS, which its authors use.

Then the peak memory of `similarity` and `estimate` as their input grows fourfold.
"""

import json
import sys
import tempfile
from pathlib import Path

from measuring import measured, shiftsweep

DATA = Path(__file__).with_name("data")
SLICES = ",".join(f"s{at}" for at in range(20))

WRITE = """
import sys, numpy as np, pandas as pd
chance, rows = np.random.default_rng(0), int(sys.argv[2])
for name, share in (("source", 0.5), ("target", np.linspace(0.4, 0.6, 20))):
    frame = pd.DataFrame((chance.random((rows, 20)) < share).astype(np.int8)).add_prefix("s")
    frame["correct"] = (chance.random(rows) < 0.9 - 0.3 * frame.s19).astype(np.int8)
    if sys.argv[3:]:
        frame[[f"feature_{at}" for at in range(8)]] = frame.iloc[:, :8] + chance.normal(size=(rows, 8))
    frame.to_parquet(f"{sys.argv[1]}/{name}.parquet")
"""
PEER = """
import sys, numpy as np, pandas as pd
from scipy import optimize, special
source, target = (pd.read_parquet(f"{sys.argv[1]}/{name}.parquet") for name in ("source", "target"))
slices, wanted = 2.0 * source.iloc[:, :20].to_numpy() - 1, 2 * target.iloc[:, :20].mean().to_numpy() - 1
def loss(delta):
    scores = slices @ delta
    return special.logsumexp(scores) - wanted @ delta, special.softmax(scores) @ slices - wanted
print(special.softmax(slices @ optimize.minimize(loss, np.zeros(20), jac=True).x) @ source.correct)
"""


def estimate(folder):
    files = ["--source", f"{folder}/source.parquet", "--target", f"{folder}/target.parquet"]
    return measured(*shiftsweep("estimate", *files, "--slices", SLICES, "--resamples", 0, "--json"))


def main():
    with tempfile.TemporaryDirectory() as folder:
        measured(sys.executable, "-c", WRITE, folder, 1_000_000)
        ours, peer = estimate(folder), measured(sys.executable, "-c", PEER, folder)
        assert abs(json.loads(ours.output)["estimates"]["mandoline"]["value"] - float(peer.output)) < 1e-4
        print(f"Mandoline: {ours}; BFGS {peer}; {ours.seconds / peer.seconds:.1f} times its time")
        for rows in (25_000, 100_000):
            measured(sys.executable, "-c", WRITE, folder, rows, "with features")
            print(f"estimate, with CBIW, KMM and uLSIF, on {rows:,} rows: {estimate(folder)}")
    texts = [DATA / "lm" / name / "train.txt" for name in ("yelp", "news_abc")]
    for count in (5_000, 20_000):
        options = ["--embedding", DATA / "vectors/glove_6b_50d/vectors.txt", "--samples", count]
        print(f"similarity of {count:,} texts each: {measured(*shiftsweep('similarity', *texts, *options))}")


if __name__ == "__main__":
    main()
