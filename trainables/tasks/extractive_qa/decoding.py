"""Decoding an answer from the logits of a question's windows. T counts tokens, and L answer lengths."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from shiftsweep.trainables.tasks.extractive_qa.windows import NO_ANSWER, NOT_FOUND

LONGEST_ANSWER = 30  # This counts tokens.
_CANDIDATES = 20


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
