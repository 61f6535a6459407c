"""Cutting a passage into overlapping windows that fit the model, and decoding an answer from their logits.

Array names end in their shape: T tokens, L answer lengths.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.examples import Examples, flatten_encoding

NOT_FOUND = -1  # This stands for the start of an answer that has no position.
NO_ANSWER = 0  # A window that lacks the whole answer points to this token.

_LONGEST_QUESTION = 64
_OVERLAP = 128
LONGEST_ANSWER = 30  # This counts tokens.
_CANDIDATES = 20


@dataclass(frozen=True, kw_only=True)
class Windows(Examples):
    """An example is a window, and its target the first and last token of the answer."""

    questions: pa.Table
    question_of: NDArray[np.int64]  # This is the index of each window's question.
    # These are the characters of the passage that each token covers, or NOT_FOUND outside the passage.
    offsets: NDArray[np.int32]


class _Template(NamedTuple):
    """The special tokens around a pair and the segments of all five parts, as the tokeniser has them."""

    before: list[int]
    between: list[int]
    after: list[int]
    segments: tuple[list[int], int, list[int], int, list[int]] | None

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> "_Template":
        if not tokenizer.is_fast:
            raise InputError(
                "the model's tokeniser gives no character offsets. Use one with a tokenizer.json."
            )
        probe = tokenizer("a", "b")
        ids, sequence_ids = probe["input_ids"], probe.sequence_ids()
        first, second = sequence_ids.index(0), sequence_ids.index(1)
        gap, tail = slice(first + sequence_ids.count(0), second), slice(second + sequence_ids.count(1), None)
        types = probe.get("token_type_ids")
        segments = types and (types[:first], types[first], types[gap], types[second], types[tail])
        # A decoder has no separator of its own.
        between = ids[gap] or tokenizer("\n", add_special_tokens=False)["input_ids"]
        if segments and not ids[gap]:
            segments = (*segments[:2], [types[first]] * len(between), *segments[3:])
        return cls(ids[:first], between, ids[tail], segments)

    def segments_for(self, question: int, passage: int) -> list[int]:
        assert self.segments
        before, first, between, second, after = self.segments
        return [*before, *[first] * question, *between, *[second] * passage, *after]


def cut_windows(
    rows: pa.Table, tokenizer: PreTrainedTokenizerBase, max_length: int
) -> dict[str, NDArray[Any]]:
    template = _Template.of(tokenizer)
    free = max_length - len(template.before) - len(template.between) - len(template.after)
    longest_question = min(_LONGEST_QUESTION, free // 2)
    options: dict[str, Any] = {"add_special_tokens": False, "verbose": False}
    questions = tokenizer(rows["question"].to_pylist(), **options)["input_ids"]
    contexts = rows["text"].combine_chunks().dictionary_encode()
    passages = tokenizer(contexts.dictionary.to_pylist(), return_offsets_mapping=True, **options)

    encoded: dict[str, list[list[int]]] = defaultdict(list)
    offsets, counts = [], []
    for whole_question, index in zip(questions, contexts.indices.to_pylist(), strict=True):
        question = whole_question[:longest_question]
        head = [*template.before, *question, *template.between]
        windows = _window_slices(len(passages["input_ids"][index]), room=free - len(question))
        counts.append(len(windows))
        for window in windows:
            passage = passages["input_ids"][index][window]
            encoded["input_ids"].append([*head, *passage, *template.after])
            if template.segments:
                encoded["token_type_ids"].append(template.segments_for(len(question), len(passage)))
            covered = np.array(passages["offset_mapping"][index][window], np.int32).reshape(-1, 2)
            padding = ((len(head), len(template.after)), (0, 0))
            offsets.append(np.pad(covered, padding, constant_values=NOT_FOUND))
    return {
        **flatten_encoding(encoded),
        "offsets": np.concatenate(offsets),
        "windows": np.array(counts),
        "is_cut": np.array([len(question) > longest_question for question in questions]),
    }


def _window_slices(length: int, room: int) -> Sequence[slice]:
    overlap = min(_OVERLAP, room // 2)
    return [slice(start, start + room) for start in range(0, max(length - overlap, 1), room - overlap)]


def answer_tokens(offsets_T2: NDArray[np.int32], start: int, end: int) -> tuple[int, int]:
    """Return the first and last token of the characters from `start` to `end`, if the window has them all."""
    touched = np.flatnonzero((offsets_T2[:, 1] > start) & (offsets_T2[:, 0] < end))
    passage = offsets_T2[offsets_T2[:, 0] != NOT_FOUND]
    if not len(touched) or passage[0, 0] > start or passage[-1, 1] < end:
        return NO_ANSWER, NO_ANSWER
    return int(touched[0]), int(touched[-1])


class Prediction(NamedTuple):
    text: str
    start: int  # This is a character of the passage, or NOT_FOUND if there is no answer.
    confidence: float  # This is its probability in a softmax over the best candidates.
    candidates: list[float]  # These are the probabilities of them all, largest first.


def best_answer(
    context: str, windows: Iterable[tuple[NDArray[np.float32], NDArray[np.int32]]], may_abstain: bool
) -> Prediction:
    """Return the most probable answer, given the logits and the offsets of each window."""
    scores: dict[tuple[str, int], float] = {}
    abstentions = []
    for logits_T2, offsets_T2 in windows:
        abstentions.append(float(logits_T2[NO_ANSWER].sum()))
        for first, last, score in _best_spans(logits_T2, offsets_T2):
            start, end = int(offsets_T2[first, 0]), int(offsets_T2[last, 1])
            if text := context[start:end].strip():
                # Overlapping windows find the same span, which must not compete with itself.
                key = text, context.index(text, start)
                scores[key] = max(score, scores.get(key, score))
    if may_abstain or not scores:
        # One window that is sure of an answer outweighs those that do not have it.
        scores["", NOT_FOUND] = min(abstentions)
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_CANDIDATES]
    odds = np.exp([scores[key] - scores[best[0]] for key in best])
    shares = (odds / odds.sum()).tolist()
    return Prediction(*best[0], shares[0], shares)


def _best_spans(
    logits_T2: NDArray[np.float32], offsets_T2: NDArray[np.int32]
) -> list[tuple[int, int, float]]:
    starts_T, ends_T = np.where(offsets_T2[:, 0] == NOT_FOUND, -np.inf, logits_T2.T.astype(np.float64))
    padded_ends = np.pad(ends_T, (0, LONGEST_ANSWER - 1), constant_values=-np.inf)
    scores_TL = starts_T[:, None] + sliding_window_view(padded_ends, LONGEST_ANSWER)
    best = np.argpartition(-scores_TL, _CANDIDATES, axis=None)[:_CANDIDATES]
    spans = zip(*np.unravel_index(np.sort(best), scores_TL.shape), strict=True)
    scored = [(int(first), int(first + extra), float(scores_TL[first, extra])) for first, extra in spans]
    return [(first, last, score) for first, last, score in scored if np.isfinite(score)]
