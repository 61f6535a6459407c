"""From the start and end logits of a question's windows to its answer. T counts tokens."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from shiftsweep.trainables.tasks.extractive_qa.windows import NO_ANSWER, NOT_FOUND

LONGEST_ANSWER = 30  # tokens
_CANDIDATES = 20


class Prediction(NamedTuple):
    text: str
    start: int  # in the passage; NOT_FOUND for no answer
    confidence: float  # its share of the softmax over the best candidates
    candidates: list[float]  # the shares of them all, largest first


def best_answer(
    context: str, windows: Iterable[tuple[NDArray[np.float32], NDArray[np.int32]]], may_abstain: bool
) -> Prediction:
    """`windows` has each one's logits and offsets."""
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
    ends_TL = sliding_window_view(
        np.pad(ends_T, (0, LONGEST_ANSWER - 1), constant_values=-np.inf), LONGEST_ANSWER
    )
    scores_TL = starts_T[:, None] + ends_TL
    best = np.argpartition(-scores_TL, _CANDIDATES, axis=None)[:_CANDIDATES]
    spans = zip(*np.unravel_index(np.sort(best), scores_TL.shape), strict=True)
    return [(int(t), int(t + n), float(scores_TL[t, n])) for t, n in spans if np.isfinite(scores_TL[t, n])]
