"""Measure BERT-base training on a GPU: our loop, the default Trainer, and a tuned one in several processes.

It needs torch and transformers, with accelerate for the Trainer. It downloads nothing: the weights and the
tokens are random. It fails if our loop leaves a fast path. Without a GPU it does a dry run on a tiny model.
"""

import multiprocessing
import os
import tempfile
import time
from importlib.util import find_spec

import numpy as np
import torch
import transformers as hf
from gpu_checks import splits_of, start_loop

from shiftsweep.trainables.running.runner import best_device
from shiftsweep.trainables.worker import Worker

# Only one GPU is made visible, or the Trainer would use them all.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
ON_GPU = torch.cuda.is_available()
EXAMPLES, BATCH_SIZE = (3008, 32) if ON_GPU else (32, 16)
SHAPE = {} if ON_GPU else {"num_hidden_layers": 1, "hidden_size": 24, "intermediate_size": 32}
HAS_BF16 = ON_GPU and torch.cuda.get_device_capability() >= (8, 0)
PRECISION = "fp16" if ON_GPU and not HAS_BF16 else "auto"  # The tuned Trainer takes fp16 there too.
TUNED_GIGABYTES = 6  # Each tuned process takes about this much of the card.


def prepare(folder):
    """Write the model, and return examples with the lengths of reviews, of which a third are long."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    hf.BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    hf.BertForSequenceClassification(hf.BertConfig(**SHAPE)).save_pretrained(folder)
    chance = np.random.default_rng(0)
    medians = np.where(np.arange(EXAMPLES) % 3, 16, 220)
    lengths = (medians * chance.lognormal(0, 0.5, EXAMPLES)).clip(3, 256).astype(int)
    return [
        {"input_ids": chance.integers(1000, 30_000, length).tolist(), "labels": int(chance.integers(2))}
        for length in lengths
    ]


def now():
    if ON_GPU:
        torch.cuda.synchronize()
    return time.time()


def measure_ours(folder, rows, batch_size):
    """Return the examples a second in the first trial, which captures the graphs, and in the two after it."""
    splits = splits_of([row["input_ids"] for row in rows], [row["labels"] for row in rows])
    worker = Worker(best_device())
    seconds = []
    for rate in (2e-5, 3e-5, 5e-5):
        epochs = 3 if seconds else 1
        start = now()
        loop = start_loop(
            folder,
            splits,
            worker,
            learning_rate=rate,
            batch_size=batch_size,
            epochs=epochs,
            precision=PRECISION,
        )
        while loop.step < loop.steps:
            loop.train_step()
        seconds.append((now() - start) / epochs)
        loop.take_metrics()  # This raises if the loss is not finite.
        if loop.notices:
            raise RuntimeError(" ".join(loop.notices))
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

    tuned = {"bf16": HAS_BF16, "tf32": HAS_BF16 or None, "fp16": PRECISION == "fp16"}
    tuned["train_sampling_strategy"] = "group_by_length"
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
    memory = torch.cuda.get_device_properties().total_memory / 1e9 if ON_GPU else TUNED_GIGABYTES
    processes = min(int(memory // TUNED_GIGABYTES), 8) or 1
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Manager() as manager:
        rows = prepare(folder)
        ((first, ours),) = in_processes(1, measure_ours, folder, rows, BATCH_SIZE)
        print(
            f"Examples a second at batch {BATCH_SIZE}: {ours:.0f} ({first:.0f} in the first trial)",
            flush=True,
        )
        if not find_spec("accelerate"):
            print("The Trainer was not measured, as it needs accelerate.")
            return
        (default,) = in_processes(1, measure_trainer, folder, rows, BATCH_SIZE, False)
        print(f"The default Trainer: {default:.0f}. Ours is {ours / default:.1f} times that.", flush=True)
        barrier = manager.Barrier(processes, timeout=300)
        tuned = sum(in_processes(processes, measure_trainer, folder, rows, BATCH_SIZE, True, barrier))
        print(f"The tuned one in {processes} processes: {tuned:.0f}. Ours is {ours / tuned:.1f} times that.")


if __name__ == "__main__":
    main()
