"""Topic models, which assign each text one topic from the model's own tokens.

Array names end in their shape: N texts, K topics, V tokens.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.trainables.examples import Examples

Topics = NDArray[np.int64]

_EM_STEPS = 100
_PSEUDO_COUNT = 0.1


def mixture_of_unigrams(texts: Examples, count: int) -> Topics:
    from scipy.special import softmax

    counts_NV = _count_tokens(texts)
    posterior_NK = np.random.default_rng(0).dirichlet(np.ones(count), len(texts))
    for _ in range(_EM_STEPS):
        words_VK = counts_NV.T @ posterior_NK + _PSEUDO_COUNT
        sizes_K = posterior_NK.sum(axis=0) + _PSEUDO_COUNT
        posterior_NK = softmax(counts_NV @ np.log(words_VK / words_VK.sum(axis=0)) + np.log(sizes_K), axis=1)
    return _renumber_by_size(posterior_NK.argmax(axis=1))


def latent_dirichlet(texts: Examples, count: int) -> Topics:
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(count, doc_topic_prior=0.1, topic_word_prior=1.0, random_state=0)
    return _renumber_by_size(model.fit_transform(_count_tokens(texts)).argmax(axis=1))


def distinctive_tokens(texts: Examples, topics_N: Topics, count: int) -> list[list[int]]:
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


def _renumber_by_size(topics_N: Topics) -> Topics:
    """Number the topics from the largest to the smallest, so that the empty ones drop out."""
    return np.argsort(np.argsort(-np.bincount(topics_N), kind="stable"))[topics_N]
