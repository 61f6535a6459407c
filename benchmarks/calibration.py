"""`shiftsweep calibration` on a million predictions, beside a pandas script that gives the ECE alone."""

import json
import sys
import tempfile
from pathlib import Path

from measuring import measured, shiftsweep

ROWS = 1_000_000

WRITE = f"""
import sys, numpy as np, pandas as pd
chance = np.random.default_rng(0)
names = np.array(["negative", "neutral", "positive"])
p = chance.dirichlet(np.ones(3), {ROWS})
frame = pd.DataFrame(p, columns=[f"prob_{{name}}" for name in names])
frame["label"] = names[(np.log(p) / 2 + chance.gumbel(size=p.shape)).argmax(axis=1)]
frame.to_parquet(f"{{sys.argv[1]}}/p.parquet")
frame.to_csv(f"{{sys.argv[1]}}/p.csv", index=False)
frame.to_json(f"{{sys.argv[1]}}/p.jsonl", orient="records", lines=True)
"""
PEER = """
import sys, numpy as np, pandas as pd
read = {"parquet": pd.read_parquet, "csv": pd.read_csv, "jsonl": lambda path: pd.read_json(path, lines=True)}
frame = read[sys.argv[1].rpartition(".")[2]](sys.argv[1])
p = frame.filter(like="prob_")
confidence = p.to_numpy().max(axis=1)
correct = p.columns.str[5:].to_numpy()[p.to_numpy().argmax(axis=1)] == frame.label.to_numpy()
print(np.abs(np.bincount(np.ceil(confidence * 15).astype(int), confidence - correct)).sum() / len(frame))
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        measured(sys.executable, "-c", WRITE, folder)
        for file in sorted(Path(folder).iterdir()):
            peer = measured(sys.executable, "-c", PEER, file)
            ours = measured(*shiftsweep("calibration", file, "--resamples", 0, "--json"))
            assert abs(json.loads(ours.output)["ece"] - float(peer.output)) < 1e-6
            print(f"{file.suffix}: {ours}; pandas {peer}; {ours.seconds / peer.seconds:.1f} times its time")
            print(f"  with intervals: {measured(*shiftsweep('calibration', file))}")


if __name__ == "__main__":
    main()
