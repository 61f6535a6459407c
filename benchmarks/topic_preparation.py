"""Topic CVaR's preparation on 20,000 sentences and on ten times as many, beside scikit-learn's LDA."""

import time
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
from tokenizers import ByteLevelBPETokenizer

from shiftsweep.trainables.examples import Examples, concatenate_examples, flatten_encoding
from shiftsweep.trainables.methods.topic_cvar import topics
from shiftsweep.trainables.methods.topic_cvar.topics import cross_fitted_losses

DATA = Path(__file__).with_name("data") / "lm"
VOCABULARY, TOPICS = 4000, 10


def sentences(count):
    """A tenth are Yelp's. There are too few news sentences, so each is spliced from the halves of two."""
    chance = np.random.default_rng(0)
    yelp, news = ((DATA / name / "train.txt").read_text().splitlines() for name in ("yelp", "news_abc"))
    halves = [(words[: len(words) // 2], words[len(words) // 2 :]) for words in map(str.split, news)]
    pairs = chance.integers(len(news), size=(count - count // 10, 2))
    return yelp[: count // 10] + [" ".join(halves[a][0] + halves[b][1]) for a, b in pairs]


def tokenise_plan(texts, tokenizer):
    ids = [[0, *encoding.ids, 0] for encoding in tokenizer.encode_batch(texts)]
    return Examples.of(
        pa.table({"row_id": range(len(ids))}), flatten_encoding({"input_ids": ids}), np.zeros(len(ids))
    )


def prepare(examples):
    texts = concatenate_examples([examples])
    found = topics.mixture_of_unigrams(texts, TOPICS)
    cross_fitted_losses(texts, found, VOCABULARY)
    topics.distinctive_tokens(texts, found, 60)


def seconds(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def megabytes(examples):
    """Of Python's and NumPy's allocations, and Arrow's."""
    pa.set_memory_pool(pool := pa.proxy_memory_pool(default := pa.default_memory_pool()))
    tracemalloc.start()
    prepare(examples)
    peak = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    tracemalloc.stop()
    pa.set_memory_pool(default)
    return peak / 1e6


def main():
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(sentences(20_000), VOCABULARY, show_progress=False)
    prepare(tokenise_plan(sentences(100), tokenizer))  # imports
    small, large = (tokenise_plan(sentences(count), tokenizer) for count in (20_000, 200_000))
    costs = np.array([[seconds(prepare, each), megabytes(each)] for each in (small, large)])
    for examples, (took, memory) in zip((small, large), costs, strict=True):
        print(f"{len(examples):,} sentences: {took:.1f} s, {memory:.0f} MB")
    print("Ten times the corpus: {:.1f} times the time, {:.1f} times the memory".format(*costs[1] / costs[0]))
    peer = seconds(topics.latent_dirichlet, small, TOPICS)
    print(f"LDA on the smaller: {peer:.1f} s, which is {peer / costs[0, 0]:.0f} times as long")


if __name__ == "__main__":
    main()
