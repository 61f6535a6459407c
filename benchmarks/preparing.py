"""From a CSV file of reviews to tokens, as before a first trial, beside pandas and the tokeniser.

The arguments are the numbers of reviews. The peer runs at the first.
"""

import csv
import os
import random
import resource
import sys
import tempfile
from pathlib import Path

from measuring import measured

DATA = Path(os.environ.get("SHIFTSWEEP_DATA") or Path(__file__).with_name("data")) / "sentiment"
MODEL = "google/bert_uncased_L-2_H-128_A-2"

SWEEP = """
model: {model}
labels: [negative, positive]
domains: {{reviews: {{train: reviews.csv}}}}
params: {{max_length: 256, learning_rate: {learning_rate}}}
"""
OURS = """
import sys, pathlib
from shiftsweep.sweeps.planning.planner import plan_for
from shiftsweep.sweeps.planning.request import from_file
plan = plan_for(from_file(pathlib.Path(sys.argv[1]), None, {}, None), None)
splits = plan.splits({"model": sys.argv[2], "max_length": 256})
print(sum(len(split["reviews"].tokens) for split in splits.values()))
"""
PEER = """
import sys, pandas as pd
from transformers import AutoTokenizer
texts = pd.read_csv(sys.argv[1]).text.tolist()
tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
print(sum(map(len, tokenizer(texts, truncation=True, max_length=256)["input_ids"])))
"""


def write_reviews(path, count):
    """Real reviews of films, food and electronics, drawn at random and numbered so that all differ."""
    real = []
    for name in ("imdb", "yelp_polarity", "yelp", "amazon_cr"):
        for source in sorted((DATA / name).glob("*.csv")):
            with source.open(encoding="utf-8", newline="") as file:
                real += [(row["text"], row["label"]) for row in csv.DictReader(file)]
    drawn = enumerate(random.Random(0).choices(real, k=count))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(["text", "label"])
        csv.writer(file).writerows((f"{text} {number}", label) for number, (text, label) in drawn)


def reported(name, code, file):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    found = measured(sys.executable, "-c", code, file, MODEL)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"  {name}: {found}, {cpu_seconds:.1f} CPU s, {int(found.output):,} tokens", flush=True)
    return found


def main(counts):
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            reviews, sweep, cache = (Path(folder, name) for name in ("reviews.csv", "sweep.yaml", "cache"))
            os.environ.update(SHIFTSWEEP_CACHE=str(cache), TRANSFORMERS_VERBOSITY="error", TQDM_DISABLE="1")
            write_reviews(reviews, count)
            print(f"{count:,} reviews, {reviews.stat().st_size / 1e6:.0f} MB", flush=True)
            stored = []
            for name, learning_rate in (("first sweep", 1e-4), ("second sweep", 3e-4)):
                sweep.write_text(SWEEP.format(model=MODEL, learning_rate=learning_rate))
                ours = reported(name, OURS, sweep)
                stored.append(
                    {file: file.stat().st_mtime_ns for file in cache.glob("*/*") if file.suffix != ".lock"}
                )
            assert stored[0] == stored[1] != {}, "The second sweep did not start from the cache."
            if count == counts[0]:
                assert reported("pandas and the tokeniser", PEER, reviews).output == ours.output


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [100_000, 1_000_000])
