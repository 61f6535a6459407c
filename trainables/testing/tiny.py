"""Real architectures that are small enough to train in a test, and the generated data as their tokens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    PreTrainedTokenizerFast,
)

from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.classification import Classification
from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa
from shiftsweep.trainables.tasks.language_model.task import LanguageModel
from shiftsweep.trainables.tasks.multi_label import MultiLabel
from shiftsweep.trainables.tasks.multiple_choice import MultipleChoice
from shiftsweep.trainables.tasks.regression import Moments, Regression
from shiftsweep.trainables.tasks.token_classification.task import TokenClassification
from shiftsweep.trainables.testing.data import CUES, VOCABULARY, tiny_rows
from shiftsweep.trainables.tokenizers import load_tokenizer

SOURCES, TARGET = ("films", "food"), "hotels"
DECODERS = ("gpt2", "llama", "mistral", "qwen3", "smollm3")
# These turn on what sets an architecture apart: windows shorter than the texts, shared keys and mean pooling.
_OWN_OPTIONS: dict[str, dict[str, Any]] = {
    "modernbert": {"num_hidden_layers": 2, "local_attention": 4, "classifier_pooling": "mean"},
    "deberta-v2": {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    "mistral": {"num_key_value_heads": 1, "sliding_window": 3},
    "qwen3": {"num_key_value_heads": 1, "head_dim": 16},
    "smollm3": {"num_key_value_heads": 1},
}
TASKS: dict[str, Task] = {
    "classification": Classification(Classes(list(CUES))),
    "multiple_choice": MultipleChoice(),
    "extractive_qa": ExtractiveQa([]),
    "language_model": LanguageModel(),
    "regression": Regression(dict.fromkeys(SOURCES, Moments(48, 1002.5, 6.25))),
    "multi_label": MultiLabel(Classes([*CUES, "strong"]), {}),
    "token_classification": TokenClassification(Classes(list(CUES))),
}


def tiny_splits(task: str, model_folder: Path) -> Splits:
    """Return train and validation splits of the `SOURCES`, and test and unlabelled ones of the `TARGET`."""
    tokenizer = load_tokenizer(model_folder)
    splits: dict[str, dict[str, Any]] = {"train": {}, "validation": {}, "test": {}, "unlabelled": {}}
    for split, by_domain in splits.items():
        for domain in SOURCES if split in ("train", "validation") else [TARGET]:
            rows = pa.Table.from_pylist(tiny_rows(task, domain, split))
            arrays = TASKS[task].encode(rows, tokenizer, 64)
            by_domain[domain] = TASKS[task].examples(rows, arrays, split, domain)
    return splits


def save_tiny_model(
    folder: Path, model_type: str, classes: Sequence[str] | None = None, masked_lm: bool = False
) -> None:
    """Save a tiny encoder such as bert, or gpt_neox or one of `DECODERS`, with its tokeniser."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *VOCABULARY, *(["[MASK]"] if masked_lm else [])]
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    options: dict[str, Any] = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    options |= {"vocab_size": len(words), "max_position_embeddings": 64, "initializer_range": 0.2}
    options["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = 32
    if model_type == "roberta":  # Its positions start after the padding id.
        options |= {"max_position_embeddings": 66, "type_vocab_size": 1}
    options |= _OWN_OPTIONS.get(model_type, {})
    special: dict[str, Any] = {"unk_token": "[UNK]"}
    if model_type in (*DECODERS, "gpt_neox"):
        options |= {"pad_token_id": None, "bos_token_id": 3, "eos_token_id": 3}
        special["eos_token"] = "[SEP]"
    else:
        options["pad_token_id"] = 0
        backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        special |= {"pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
        segments = ["token_type_ids"] if model_type == "bert" else []
        special["model_input_names"] = ["input_ids", "attention_mask", *segments]
    if masked_lm:
        special["mask_token"] = "[MASK]"
    PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=64, **special).save_pretrained(folder)
    config = AutoConfig.for_model(model_type, **options)
    if classes:
        config.id2label = dict(enumerate(classes))
    torch.manual_seed(0)
    model_class: Any = AutoModelForSequenceClassification if classes else AutoModel
    if masked_lm:
        model_class = AutoModelForMaskedLM
    model_class.from_config(config).save_pretrained(folder)
