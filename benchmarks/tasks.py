"""Entities, labels and numbers, beside a plain Trainer script with the same settings.

Usage: tasks.py [TASK ...]
Both run here on one thread, on the same rows, in the same precision. The times are of training alone.
"""

import gzip
import json
import math
import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median, stdev

import numpy as np
import pandas as pd
import torch
import transformers
from measuring import cpu_name
from scipy.stats import pearsonr
from seqeval.metrics import f1_score
from sklearn.metrics import average_precision_score

import shiftsweep

DATA = Path(__file__).with_name("data")
MODEL = "sentence-transformers/paraphrase-MiniLM-L3-v2"
PRECISION = "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
SETTINGS = {"batch_size": 32, "warmup": 0.1, "weight_decay": 0.01, "max_length": 128, "precision": PRECISION}
TRAIN_ROWS, TEST_ROWS, SEEDS = 1200, 600, 5


class Entities:
    metric, params = "f1", {"learning_rate": 5e-4, "epochs": 2}
    auto_class = transformers.AutoModelForTokenClassification
    collator = transformers.DataCollatorForTokenClassification

    def __init__(self):
        sentences = gzip.decompress((DATA / "ner/conll2003/train.txt.gz").read_bytes()).decode().split("\n\n")
        columns = (zip(*map(str.split, each.splitlines()), strict=True) for each in sentences if each.strip())
        self.rows = [{"text": " ".join(words), "tags": tags} for words, tags in columns]
        self.tags = sorted({tag for row in self.rows for tag in row["tags"]})
        self.options = {"num_labels": len(self.tags)}

    def encode(self, row, tokenizer):
        encoded = tokenizer(row["text"].split(), is_split_into_words=True, truncation=True)
        labels, firsts, before = [], [], None
        for position, word in enumerate(encoded.word_ids()):
            tag = None if word is None else row["tags"][word]
            if tag and word == before:  # As with `label_all_tokens` in Transformers' example.
                tag = tag.replace("B-", "I-")
            elif tag:
                firsts.append(position)
            labels.append(self.tags.index(tag) if tag else -100)
            before = word
        return {**encoded, "labels": labels, "firsts": firsts}

    def score(self, logits, test):
        tags, true, predicted = np.array(self.tags), [], []
        for of_tokens, row in zip(logits, test, strict=True):
            true.append([self.tags[row["labels"][position]] for position in row["firsts"]])
            predicted.append(tags[of_tokens.argmax(-1)][row["firsts"]].tolist())
        return f1_score(true, predicted)


class Intents:
    metric, params = "average_precision", {"learning_rate": 1e-3, "epochs": 5}
    auto_class = transformers.AutoModelForSequenceClassification
    collator = transformers.DataCollatorWithPadding

    def __init__(self):
        records = json.loads(gzip.decompress((DATA / "multilabel/nlupp/banking.json.gz").read_bytes()))
        self.rows = [{"text": record["text"], "labels": record.get("intents", [])} for record in records]
        self.labels = sorted({label for row in self.rows for label in row["labels"]})
        self.options = {"num_labels": len(self.labels), "problem_type": "multi_label_classification"}

    def encode(self, row, tokenizer):
        flags = [float(label in row["labels"]) for label in self.labels]
        return {**tokenizer(row["text"], truncation=True), "labels": flags}

    def score(self, logits, test):
        labels = np.array([row["labels"] for row in test])
        return average_precision_score(labels[:, labels.any(axis=0)], logits[:, labels.any(axis=0)])


class Similarity:
    metric, params = "pearson", {"learning_rate": 2e-4, "epochs": 2}
    auto_class = transformers.AutoModelForSequenceClassification
    collator = transformers.DataCollatorWithPadding

    def __init__(self):
        table = pd.read_csv(DATA / "regression/stsb/train.csv.gz")
        # The product standardises its targets. Without that, the peer learns more slowly.
        table["score"] = (table["score"] - table["score"].mean()) / table["score"].std()
        self.rows = table.rename(columns={"sentence1": "text", "sentence2": "text_pair"}).to_dict("records")
        self.options = {"num_labels": 1}

    def encode(self, row, tokenizer):
        return {**tokenizer(row["text"], row["text_pair"], truncation=True), "labels": row["score"]}

    def score(self, logits, test):
        return pearsonr(logits[:, 0], [row["labels"] for row in test]).statistic


def ours(name, task, folder, seed):
    domains = {"data": {split: str(folder / f"{split}.jsonl") for split in ("train", "validation", "test")}}
    params = SETTINGS | task.params | {"seed": seed}
    sweep = {"task": name, "model": MODEL, "domains": domains, "params": params, "resources": {"cpus": 1}}
    results = shiftsweep.run(sweep, dir=folder / str(seed), executor="in_process", quiet=True)
    (trial,) = results.to_dict()["trials"]
    return trial["usage"]["training_seconds"], trial["metrics"][f"test/data/{task.metric}"]


def peer(task, splits, folder, seed):
    transformers.set_seed(seed)
    torch.set_num_threads(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, model_max_length=SETTINGS["max_length"])
    train, test = ([task.encode(row, tokenizer) for row in splits[name]] for name in ("train", "test"))
    arguments = transformers.TrainingArguments(
        folder / "peer",
        learning_rate=task.params["learning_rate"],
        num_train_epochs=task.params["epochs"],
        per_device_train_batch_size=SETTINGS["batch_size"],
        warmup_steps=SETTINGS["warmup"],
        weight_decay=SETTINGS["weight_decay"],
        bf16=PRECISION == "bf16",
        use_cpu=True,
        seed=seed,
        save_strategy="no",
        disable_tqdm=True,
    )
    model = task.auto_class.from_pretrained(MODEL, **task.options)
    if isinstance(task, Intents):  # The product's start. From zero, both stay at chance.
        torch.nn.init.constant_(model.classifier.bias, -math.log(len(task.labels)))
    trainer = transformers.Trainer(model, arguments, task.collator(tokenizer), train)
    seconds = trainer.train().metrics["train_runtime"]
    return seconds, task.score(trainer.predict(test).predictions, test)


def compare(name, task, folder):
    rows = list({row["text"].lower(): row for row in task.rows}.values())
    random.Random(0).shuffle(rows)
    splits = {"validation": rows[:100], "test": rows[100:][:TEST_ROWS], "train": rows[-TRAIN_ROWS:]}
    for split, of_split in splits.items():
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, of_split)))
    ratios, scores = [], {"ours": [], "the peer's": []}
    for seed in range(SEEDS):
        seconds, score = ours(name, task, folder, seed)
        peer_seconds, peer_score = peer(task, splits, folder, seed)
        ratios.append(peer_seconds / seconds)
        scores["ours"].append(score)
        scores["the peer's"].append(peer_score)
    print(f"{name}: {median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})")
    for whose, values in scores.items():
        print(
            f"  {whose} {task.metric}: {fmean(values):.3f}, standard deviation {stdev(values):.3f}",
            flush=True,
        )


if __name__ == "__main__":
    print(cpu_name())
    tasks = {"token_classification": Entities, "multi_label": Intents, "regression": Similarity}
    for name in sys.argv[1:] or tasks:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, tasks[name](), Path(scratch))
