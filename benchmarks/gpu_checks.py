"""Check every fast path of a GPU against the plain one, and fail if one differs or has fallen back.

It needs only torch and transformers, and downloads nothing. Without a GPU it checks the CPU's paths.
"""

import sys
import tempfile

import numpy as np
import torch
import transformers as hf

from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.examples import Examples, flatten_encoding
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.methods import METHODS
from shiftsweep.trainables.running import graphs
from shiftsweep.trainables.running.runner import best_device
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.classification import Classification
from shiftsweep.trainables.worker import Worker

STEPS = 8
TOLERANCES = {"fp32": 0.005, "bf16": 0.05, "fp16": 0.02}
SHAPE = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
SHARED_KEYS = {"num_key_value_heads": 2}
ARCHITECTURES = {
    "bert": {},
    "distilbert": {"hidden_dim": 128},
    "roberta": {},
    "modernbert": {"local_attention": 16, "classifier_pooling": "mean"},
    "gpt2": {},
    "llama": SHARED_KEYS,
    "mistral": SHARED_KEYS | {"sliding_window": 16},
    "qwen2": SHARED_KEYS,
    "qwen3": SHARED_KEYS | {"head_dim": 32},
    "smollm3": SHARED_KEYS,
    # These are not packed.
    "mpnet": {},
    "deberta-v2": {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]},
    "albert": {},
    "electra": {},
}


def splits_of(texts, labels, sources=("all",)):
    """Return training splits of token ids, which the sources share in turn."""
    splits = {}
    for index, source in enumerate(sources):
        arrays = flatten_encoding({"input_ids": texts[index :: len(sources)]})
        own, lengths = np.array(labels[index :: len(sources)]), arrays["lengths"]
        splits[source] = Examples(np.arange(len(own)), own, lengths, lengths.cumsum(), arrays["tokens"])
    return {"train": splits}


def start_loop(folder, splits, worker, **settings):
    sources, method = tuple(splits["train"]), METHODS[settings.get("method", "erm")]
    task, fit = Classification(Classes(["0", "1"])), Fit(sources, None, ())
    how = (TrainingSettings(**settings), method, method.settings_class())
    config = TrialConfig(0, task, Storage(folder), *how, [fit], sources, [], False, Storage(""))
    return Loop(config, fit, splits, worker)


def save_model(folder, kind, dropout=0.0):
    config = hf.AutoConfig.for_model(kind, vocab_size=100, pad_token_id=0, **SHAPE, **ARCHITECTURES[kind])
    config.initializer_range = 0.1  # The loss then depends on the text from the first step.
    config.update({name: dropout for name in config.to_dict() if "drop" in name})
    torch.manual_seed(0)
    hf.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)


def losses(folder, **settings):
    """Return the loss of each step, and the loop."""
    chance = np.random.default_rng(0)
    texts = [chance.integers(5, 100, chance.integers(3, 60)).tolist() for _ in range(8 * STEPS)]
    splits = splits_of(texts, [text[0] % 2 for text in texts], ("a", "b"))
    loop = start_loop(folder, splits, Worker(best_device()), batch_size=8, epochs=1, **settings)
    values = []
    while loop.step < loop.steps:
        loop.train_step()
        values.append(loop.take_metrics()["loss"])
    return np.array(values), loop


def compare(name, folder, precision, **settings):
    """Print how a fast run compares with a plain one in fp32, and return whether it has passed."""
    expected = losses(folder, precision="fp32", fast=False, **settings)[0]
    found, loop = losses(folder, precision=precision, **settings)
    distance = np.abs(found - expected).mean() / expected.mean()
    passed = distance <= TOLERANCES[precision] and not loop.notices
    paths = ", ".join(loop.paths().values())
    print(
        f"{'ok' if passed else 'FAILED'}: {name} ({paths}) is off by {distance:.2%}",
        *loop.notices,
        flush=True,
    )
    return passed


def graphs_draw_new_dropout(folder):
    """Without learning, only dropout tells two passes over one batch apart."""
    splits = splits_of([list(range(5, 50))] * 8, [0] * 8)
    loop = start_loop(folder, splits, Worker(best_device()), batch_size=8, epochs=4, learning_rate=1e-30)
    seen = set()
    while loop.step < loop.steps:
        loop.train_step()
        seen.add(loop.take_metrics()["loss"])
    passed = len(seen) == loop.steps and not loop.notices
    print(f"{'ok' if passed else 'FAILED'}: every step draws new dropout", *loop.notices)
    return passed


def survives_a_failed_capture():
    ones = torch.ones(64, device="cuda")
    try:
        graphs.CudaRecorder().record(lambda: torch.dropout(ones, 0.5, True).sum().item())
    except graphs.CaptureFailed:
        torch.dropout(ones, 0.5, True).sum().item()
        print("ok: dropout works after a failed capture")
        return True
    print("FAILED: a capture that waits for the device has succeeded")
    return False


def main():
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    on_gpu = torch.cuda.is_available()
    print(torch.cuda.get_device_name() if on_gpu else "No GPU: only the CPU's paths are checked.")
    has_bf16 = not on_gpu or torch.cuda.is_bf16_supported(including_emulation=False)
    precisions = ["fp32", *(["fp16"] if on_gpu else []), *(["bf16"] if has_bf16 else [])]
    passed = []
    for kind in ARCHITECTURES:
        with tempfile.TemporaryDirectory() as folder:
            save_model(folder, kind)
            passed += [compare(kind, folder, precision) for precision in precisions]
    with tempfile.TemporaryDirectory() as folder:
        save_model(folder, "bert")
        for method in ("adversarial", "group_dro", "coral", "irm", "vrex"):
            passed.append(compare(method, folder, precisions[-1], method=method))
    with tempfile.TemporaryDirectory() as folder:
        save_model(folder, "bert", dropout=0.1)
        passed.append(graphs_draw_new_dropout(folder))
    if on_gpu:
        passed.append(survives_a_failed_capture())
    sys.exit(0 if all(passed) else f"{passed.count(False)} of {len(passed)} checks have failed.")


if __name__ == "__main__":
    main()
