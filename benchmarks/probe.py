"""How well a fresh linear classifier tells two domains apart, after plain and after adversarial training."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from transformers import AutoModel, AutoTokenizer

from shiftsweep import sweeps

HERE = Path(__file__).parent
DOMAINS, TEXTS = ("amazon_cr", "yelp"), 300


def probe_accuracy(weights, texts):
    model, tokenizer = AutoModel.from_pretrained(weights), AutoTokenizer.from_pretrained(weights)
    inputs = tokenizer(texts, padding=True, truncation=True, max_length=24, return_tensors="pt")
    with torch.no_grad():
        features = model(**inputs).last_hidden_state[:, 0]
    return cross_val_score(LogisticRegression(max_iter=1000), features, np.repeat([0, 1], TEXTS)).mean()


def main():
    trials = sweeps.run(HERE / "probe.yaml").trials
    files = (HERE / "data" / "sentiment" / domain / "test.csv" for domain in DOMAINS)
    texts = [text for file in files for text in pd.read_csv(file).text[:TEXTS]]
    trials["probe"] = [probe_accuracy(weights, texts) for weights in trials.weights]
    by_strength = trials.groupby(trials["adversarial.lambda"].fillna(0))
    print(by_strength[["probe", "objective"]].agg(["mean", "min", "max"]).round(3))


if __name__ == "__main__":
    main()
