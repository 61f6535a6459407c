"""Measure BERT-base training on a GPU: our loop, the default Trainer, and a tuned Trainer in 8 processes.

It needs torch and transformers, with accelerate for the Trainer. It downloads nothing: the weights are
random, and the tokeniser is fitted to the reviews. Without a GPU it does a dry run on a tiny model.
"""

import csv
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from tokenizers import BertWordPieceTokenizer

from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.examples import Examples, flatten_encoding
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.running.runner import best_device
from shiftsweep.trainables.settings import Settings, TrainingSettings
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.classification import Classification
from shiftsweep.trainables.worker import Worker

# Only one GPU is made visible, or the Trainer would use them all.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
ON_GPU = torch.cuda.is_available()
EXAMPLES, PROCESSES, BATCH_SIZES = (3008, 8, (16, 32)) if ON_GPU else (32, 1, (16,))
SHAPE = {} if ON_GPU else {"num_hidden_layers": 1, "hidden_size": 24, "intermediate_size": 32}
DATA = Path(os.environ.get("SHIFTSWEEP_DATA") or Path(__file__).with_name("data"))


def prepare(folder):
    """Write the model, and return the examples."""
    rows = []
    for name in ("imdb", "yelp", "amazon_cr"):
        with (DATA / "sentiment" / name / "train.csv").open(encoding="utf-8", newline="") as file:
            rows += random.Random(0).sample(list(csv.DictReader(file)), EXAMPLES // 3 + 1)
    words = BertWordPieceTokenizer()
    words.train_from_iterator([row["text"] for row in rows], 30522, show_progress=False)
    tokenizer = hf.BertTokenizer(vocab=words.get_vocab())
    tokenizer.save_pretrained(folder)
    hf.BertForSequenceClassification(hf.BertConfig(**SHAPE)).save_pretrained(folder)
    return [
        {
            "input_ids": tokenizer(row["text"], truncation=True, max_length=256)["input_ids"],
            "labels": int(row["label"]),
        }
        for row in random.Random(0).sample(rows, EXAMPLES)
    ]


def now():
    if ON_GPU:
        torch.cuda.synchronize()
    return time.time()


def measure_ours(folder, rows, batch_size):
    """Return the examples a second in the first trial, which captures the graphs, and in the two after it."""
    arrays = flatten_encoding({"input_ids": [row["input_ids"] for row in rows]})
    labels, lengths = np.array([row["labels"] for row in rows]), arrays["lengths"]
    splits = {
        "train": {"all": Examples(np.arange(len(rows)), labels, lengths, lengths.cumsum(), arrays["tokens"])}
    }
    task, fit, worker = Classification(Classes(["0", "1"])), Fit(("all",), None, ()), Worker(best_device())
    seconds = []
    for rate in (2e-5, 3e-5, 5e-5):
        settings = TrainingSettings(learning_rate=rate, batch_size=batch_size, epochs=1 + 2 * bool(seconds))
        config = TrialConfig(
            0, task, Storage(folder), settings, Erm, Settings(), [fit], ("all",), [], False, Storage("")
        )
        start, loop = now(), Loop(config, fit, splits, worker)
        while loop.step < loop.steps:
            loop.train_step()
        seconds.append((now() - start) / settings.epochs)
        print(*loop.notices, f"loss {loop.take_metrics()['loss']:.3f}", file=sys.stderr)
    return len(rows) / seconds[0], len(rows) / np.mean(seconds[1:])


def measure_trainer(folder, rows, batch_size, is_tuned, barrier=None):
    """Return the examples a second in the second epoch, which all processes begin together."""
    marks = []

    class Clock(hf.TrainerCallback):
        def on_epoch_begin(self, *_, **__):
            if barrier:
                barrier.wait()
            marks.append(now())

        def on_epoch_end(self, *_, **__):
            marks.append(now())

    tuned = {"bf16": ON_GPU, "tf32": ON_GPU or None, "train_sampling_strategy": "group_by_length"}
    torch.backends.cuda.enable_cudnn_sdp(not is_tuned)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = hf.TrainingArguments(
            scratch,
            per_device_train_batch_size=batch_size,
            num_train_epochs=2,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            **tuned if is_tuned else {},
        )
        model, tokenizer = (
            kind.from_pretrained(folder) for kind in (hf.BertForSequenceClassification, hf.AutoTokenizer)
        )
        hf.Trainer(
            model, arguments, train_dataset=rows, processing_class=tokenizer, callbacks=[Clock()]
        ).train()
    return len(rows) / (marks[3] - marks[2])


def in_processes(count, function, *arguments):
    """Call a function in new processes, so that no measurement inherits another's memory or settings."""
    with multiprocessing.get_context("spawn").Pool(count) as pool:
        return pool.starmap(function, [arguments] * count, chunksize=1)


def main():
    print(torch.cuda.get_device_name() if ON_GPU else "No GPU: this is only a dry run.")
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Manager() as manager:
        rows = prepare(folder)
        for size in BATCH_SIZES:
            ((first, later),) = in_processes(1, measure_ours, folder, rows, size)
            (default,) = in_processes(1, measure_trainer, folder, rows, size, False)
            tuned = sum(
                in_processes(
                    PROCESSES,
                    measure_trainer,
                    folder,
                    rows,
                    size,
                    True,
                    manager.Barrier(PROCESSES, timeout=300),
                )
            )
            print(
                f"batch {size}, examples a second: ours {later:.0f} ({first:.0f} in the first trial); "
                f"default Trainer {default:.0f}, {later / default:.1f} times; "
                f"tuned in {PROCESSES} processes {tuned:.0f}, {later / tuned:.1f} times"
            )


if __name__ == "__main__":
    main()
