"""Topic models over the model's own tokens, and each text's baseline loss under a bigram model of its topic.

The bigram model is interpolated Kneser-Ney. Array names end in their shape: N texts, K topics, V tokens,
T bigrams of the texts, U distinct bigrams of a topic.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.trainables.examples import Examples

Ids = NDArray[np.int64]

_EM_STEPS = 100
_PSEUDO_COUNT = 0.1
Floats = NDArray[np.float64]

_FOLDS = 5
_DISCOUNT = 0.75


def mixture_of_unigrams(texts: Examples, count: int) -> Ids:
    from scipy.special import softmax

    counts_NV = _count_tokens(texts)
    posterior_NK = np.random.default_rng(0).dirichlet(np.ones(count), len(texts))
    for _ in range(_EM_STEPS):
        words_VK = counts_NV.T @ posterior_NK + _PSEUDO_COUNT
        sizes_K = posterior_NK.sum(axis=0) + _PSEUDO_COUNT
        posterior_NK = softmax(counts_NV @ np.log(words_VK / words_VK.sum(axis=0)) + np.log(sizes_K), axis=1)
    return _renumber_by_size(posterior_NK.argmax(axis=1))


def latent_dirichlet(texts: Examples, count: int) -> Ids:
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(count, doc_topic_prior=0.1, topic_word_prior=1.0, random_state=0)
    return _renumber_by_size(model.fit_transform(_count_tokens(texts)).argmax(axis=1))


def distinctive_tokens(texts: Examples, topics_N: Ids, count: int) -> list[list[int]]:
    """Return for each topic the tokens that add most to its divergence from the whole corpus."""
    from scipy.sparse import csr_array

    token_topics = np.repeat(topics_N.astype(np.int32), texts.lengths)
    counts_KV = csr_array((np.ones(len(token_topics)), (token_topics, texts.tokens)))
    overall_V = counts_KV.sum(axis=0) / len(token_topics)
    by_topic = []
    for start, end in pairwise(counts_KV.indptr):
        tokens, counts = counts_KV.indices[start:end], counts_KV.data[start:end]
        shares = counts / counts.sum()
        gains = shares * np.log(shares / overall_V[tokens])
        by_topic.append(tokens[np.lexsort([-shares, -gains])[:count]].tolist())
    return by_topic


def _count_tokens(texts: Examples) -> Any:
    from scipy.sparse import csr_array

    # Only tokens that occur get a column, or a large vocabulary's pseudo-counts would outweigh the text.
    columns = (np.cumsum(np.bincount(texts.tokens) > 0) - 1).astype(np.int32)[texts.tokens]
    counts_NV = csr_array((np.ones(len(columns)), columns, np.append(0, texts.ends)))
    counts_NV.sum_duplicates()
    return counts_NV


def _renumber_by_size(topics_N: Ids) -> Ids:
    """Number the topics from the largest to the smallest, so that the empty ones drop out."""
    return np.argsort(np.argsort(-np.bincount(topics_N), kind="stable"))[topics_N]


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
