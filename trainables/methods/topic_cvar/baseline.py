"""The baseline loss of each text, under an interpolated Kneser-Ney bigram model of its topic.

Array names end in their shape: N texts, T bigrams in them, U distinct bigrams of a topic.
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
    """Return each text's out-of-fold loss. A model that had seen it would make a small topic look easy."""
    texts_T = np.repeat(np.arange(len(texts), dtype=np.int32), texts.lengths - 1)
    firsts_T = np.delete(texts.tokens, texts.ends - 1)
    seconds_T = np.delete(texts.tokens, texts.ends - texts.lengths)
    distinct_U, bigrams_T = _factorize((topics_N[texts_T] * vocabulary + firsts_T) * vocabulary + seconds_T)
    topics_U = distinct_U // vocabulary**2
    contexts_U = _factorize(distinct_U // vocabulary)[1]
    words_U = _factorize(topics_U * vocabulary + distinct_U % vocabulary)[1]

    folds_T = (texts.keys() % _FOLDS).astype(np.int8)[texts_T]
    losses_N = np.zeros(len(texts))
    for fold in range(_FOLDS):
        held_out_T = folds_T == fold
        counts_U = np.bincount(bigrams_T[~held_out_T], minlength=len(distinct_U)).astype(np.float64)
        # A word's unigram probability is proportional to the number of different words that it follows.
        continuations = np.bincount(words_U, counts_U > 0).astype(np.float64)
        topic_of_word = np.zeros(len(continuations), np.int64)
        topic_of_word[words_U] = topics_U
        unigram_U = _interpolate(continuations, topic_of_word, 1 / vocabulary)[words_U]
        surprisal_U = -np.log(_interpolate(counts_U, contexts_U, unigram_U))
        losses_N += np.bincount(texts_T[held_out_T], surprisal_U[bigrams_T[held_out_T]], len(texts))
    return losses_N


def _interpolate(counts: Floats, contexts: Ids, fallback: Floats | float) -> Floats:
    totals = np.bincount(contexts, counts)[contexts]
    distinct = np.bincount(contexts, counts > 0)[contexts]
    discounted = np.maximum(counts - _DISCOUNT, 0) + _DISCOUNT * distinct * fallback
    return np.where(totals > 0, discounted / np.maximum(totals, 1), fallback)


def _factorize(keys: NDArray[Any]) -> tuple[Ids, Ids]:
    """Return the distinct keys and each key's index among them. Hashing does that in linear time."""
    import pyarrow as pa

    encoded = pa.array(keys).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
