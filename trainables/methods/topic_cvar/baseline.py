"""How hard each text is at best, by an interpolated Kneser-Ney bigram model of its topic.

Names end in their shape: N texts, T bigrams in them, U distinct bigrams of a topic.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.trainables.examples import Examples

Ids = NDArray[np.int64]
Floats = NDArray[np.float64]

_FOLDS = 5
_DISCOUNT = 0.75


def cross_fitted_losses(texts: Examples, topics_N: Ids, vocabulary: int) -> Floats:
    """No text is scored by a model that has seen it or a copy, which would make a small topic look easy."""
    owners_T = np.repeat(np.arange(len(texts), dtype=np.int32), texts.lengths - 1)
    firsts_T, seconds_T = (
        np.delete(texts.tokens, texts.ends - 1),
        np.delete(texts.tokens, texts.ends - texts.lengths),
    )
    distinct_U, bigrams_T = _numbered((topics_N[owners_T] * vocabulary + firsts_T) * vocabulary + seconds_T)
    topics_U = distinct_U // vocabulary**2
    contexts_U = _numbered(distinct_U // vocabulary)[1]
    words_U = _numbered(topics_U * vocabulary + distinct_U % vocabulary)[1]

    folds_T = (texts.keys() % _FOLDS).astype(np.int8)[owners_T]
    losses_N = np.zeros(len(texts))
    for fold in range(_FOLDS):
        held_T = folds_T == fold
        counts_U = np.bincount(bigrams_T[~held_T], minlength=len(distinct_U)).astype(np.float64)
        # A word's own probability goes by the number of different words that it follows.
        continuations = np.bincount(words_U, counts_U > 0).astype(np.float64)
        topic_of_word = np.zeros(len(continuations), np.int64)
        topic_of_word[words_U] = topics_U
        unigram_U = _interpolated(continuations, topic_of_word, 1 / vocabulary)[words_U]
        surprise_U = -np.log(_interpolated(counts_U, contexts_U, unigram_U))
        losses_N += np.bincount(owners_T[held_T], surprise_U[bigrams_T[held_T]], len(texts))
    return losses_N


def _interpolated(counts: Floats, contexts: Ids, fallback: Floats | float) -> Floats:
    totals, kinds = (np.bincount(contexts, values)[contexts] for values in (counts, counts > 0))
    discounted = np.maximum(counts - _DISCOUNT, 0) + _DISCOUNT * kinds * fallback
    return np.where(totals > 0, discounted / np.maximum(totals, 1), fallback)


def _numbered(keys: NDArray[Any]) -> tuple[Ids, Ids]:
    """The distinct keys and each one's position among them, by hashing, which unlike sorting is linear."""
    import pyarrow as pa

    encoded = pa.array(keys).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
