"""A model's tokeniser, and the longest input that the model takes."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerBase

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.models import is_trusted
from shiftsweep.trainables.examples import flatten_encoding

# These models number their positions from the padding id onwards.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "xlm-roberta-xl", "camembert", "mpnet", "longformer")


def load_tokenizer(folder: Path) -> PreTrainedTokenizerBase:
    tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
        folder, trust_remote_code=is_trusted(folder)
    )
    # Without tokeniser files, Transformers builds one that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError("it has no tokeniser files. Save the tokeniser into the same folder.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def save_tokenizer(source: Path, target: Path) -> None:
    """Save the tokeniser of one model's folder into another."""
    tokenizer = load_tokenizer(source)
    tokenizer.save_pretrained(target)
    # BERTweet's tokeniser writes its merges in a form that it then misreads, without any error.
    for name in () if tokenizer.is_fast else tokenizer.vocab_files_names.values():
        if (source / name).is_file():
            shutil.copyfile(source / name, target / name)


def longest_input(folder: Path, tokenizer: PreTrainedTokenizerBase) -> int:
    config = AutoConfig.from_pretrained(folder, trust_remote_code=is_trusted(folder)).get_text_config()
    positions = getattr(config, "max_position_embeddings", None)
    if positions and config.model_type in _OFFSET_POSITIONS:
        positions -= config.pad_token_id + 1
    limits = (tokenizer.model_max_length, positions)
    return int(min(limit for limit in limits if limit and limit > 0))


def encode_texts(
    tokenizer: PreTrainedTokenizerBase, texts: list[str], text_pairs: list[str] | None, *, max_length: int
) -> dict[str, NDArray[Any]]:
    """Return the token arrays of `Examples`, and as `is_cut` whether each text was truncated."""
    if text_pairs and tokenizer.num_special_tokens_to_add(pair=True) == 0:
        text_pairs = [f"\n{text}" for text in text_pairs]  # A decoder has no separator of its own.
    encoded = tokenizer(texts, text_pairs, truncation=True, max_length=max_length)
    if tokenizer.is_fast:
        is_cut = [bool(encoding.overflowing) for encoding in encoded.encodings]
    else:
        longer = tokenizer(texts, text_pairs, truncation=True, max_length=max_length + 1)
        is_cut = [len(ids) > max_length for ids in longer["input_ids"]]
    return flatten_encoding(encoded) | {"is_cut": np.array(is_cut)}
