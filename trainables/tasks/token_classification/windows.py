"""Cutting texts into overlapping windows of tokens, and finding the token that gives each word its tag."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.tasks.token_classification.words import words_of

NONE = -1
Indices = NDArray[np.int64]


def cut_windows(rows: pa.Table, tokenizer: PreTrainedTokenizerBase, max_length: int) -> dict[str, Any]:
    """Return the arrays of `Examples`, and three more.

    `windows` counts each row's windows. `words` has the word that each token is scored on, which is `NONE`
    for special tokens and for those that another window has nearer its middle. `readers` has, for each word,
    the position of its first token among those of its row's windows.
    """
    before, after = _special_tokens(tokenizer)
    room = max_length - len(before) - len(after)
    if room < 1:
        raise InputError(f"max_length {max_length} leaves no room beside the special tokens. Raise it.")
    arrays: dict[str, list[Any]] = defaultdict(list)
    for ids, word_of_token, first_of_word in _tokenise(rows.to_pylist(), tokenizer):
        windows, position = _windows(len(ids), room), 0
        positions = np.full(len(ids) + 1, NONE)  # The last entry is for a word without tokens.
        for start, own_start, own_end in windows:
            tokens = [*before, *ids[start : start + room], *after] or [tokenizer.pad_token_id]
            own = np.arange(own_start, own_end)
            words = np.full(len(tokens), NONE)
            words[own - start + len(before)] = word_of_token[own]
            positions[own] = position + own - start + len(before)
            position += len(tokens)
            arrays["lengths"].append([len(tokens)])
            arrays["tokens"].append(tokens)
            arrays["words"].append(words)
        arrays["windows"].append([len(windows)])
        arrays["readers"].append(positions[first_of_word])
    joined = {name: np.concatenate(pieces).astype(np.int32) for name, pieces in arrays.items()}
    if "token_type_ids" in tokenizer.model_input_names:
        joined["segments"] = np.zeros(len(joined["tokens"]), np.int8)
    return joined | {"lengths": joined["lengths"].astype(np.int64)}


def _windows(length: int, room: int) -> list[tuple[int, int, int]]:
    """Return each window's start, and the range of tokens that it owns. Windows overlap by a quarter."""
    starts = [*range(0, length - room, room - room // 4), max(length - room, 0)]
    borders = [(start + room + following) // 2 for start, following in pairwise(starts)]
    return list(zip(starts, [0, *borders], [*borders, length], strict=True))


def _special_tokens(tokenizer: PreTrainedTokenizerBase) -> tuple[list[int], list[int]]:
    encoded = tokenizer("a", return_special_tokens_mask=True)
    ids, own = encoded["input_ids"], np.flatnonzero(np.equal(encoded["special_tokens_mask"], 0))
    return ids[: own[0]], ids[own[-1] + 1 :]


def _tokenise(
    rows: Sequence[Mapping[str, Any]], tokenizer: PreTrainedTokenizerBase
) -> list[tuple[list[int], Indices, Indices]]:
    """Return each row's tokens, the word of each token, and the first token of each word."""
    if not tokenizer.is_fast:
        return [_word_by_word(words_of(row), tokenizer) for row in rows]
    # The text is tokenised whole, as Transformers' pipeline does it.
    texts = [row["text"] for row in rows]
    encoded = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    tokenised = []
    for row, ids, offsets in zip(rows, encoded["input_ids"], encoded["offset_mapping"], strict=True):
        token_starts, token_ends = np.array(offsets, np.int64).reshape(-1, 2).T
        word_starts, word_ends = np.array(row["starts"]), np.array(row["ends"])
        word_of_token = _first_overlap(token_starts, token_ends, word_starts, word_ends)
        tokenised.append(
            (ids, word_of_token, _first_overlap(word_starts, word_ends, token_starts, token_ends))
        )
    return tokenised


def _first_overlap(starts: Indices, ends: Indices, other_starts: Indices, other_ends: Indices) -> Indices:
    """Return for each span the first of the other spans that shares a character with it, or `NONE`."""
    first = np.searchsorted(other_ends, starts, side="right")
    return np.where(np.append(other_starts, np.inf)[first] < ends, first, NONE)


def _word_by_word(words: list[str], tokenizer: PreTrainedTokenizerBase) -> tuple[list[int], Indices, Indices]:
    """A tokeniser that is written in Python, such as BERTweet's, gives no offsets."""
    pieces = tokenizer(words, add_special_tokens=False)["input_ids"]
    sizes = np.array([len(piece) for piece in pieces])
    first_of_word = np.where(sizes, sizes.cumsum() - sizes, NONE)
    return list(chain(*pieces)), np.repeat(np.arange(len(words)), sizes), first_of_word
