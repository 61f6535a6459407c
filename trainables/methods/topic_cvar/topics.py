"""Giving each text one topic, from the model's own tokens.

Names end in their shape: N texts, K topics, V tokens.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.trainables.examples import Examples

Topics = NDArray[np.int64]

_EM_STEPS = 100
_PSEUDO_COUNT = 0.1


def mixture_of_unigrams(texts: Examples, count: int) -> Topics:
    from scipy.special import softmax

    counts_NV = _counts(texts)
    belief_NK = np.random.default_rng(0).dirichlet(np.ones(count), len(texts))
    for _ in range(_EM_STEPS):
        words_VK = counts_NV.T @ belief_NK + _PSEUDO_COUNT
        sizes_K = belief_NK.sum(axis=0) + _PSEUDO_COUNT
        belief_NK = softmax(counts_NV @ np.log(words_VK / words_VK.sum(axis=0)) + np.log(sizes_K), axis=1)
    return _largest_first(belief_NK.argmax(axis=1))


def latent_dirichlet(texts: Examples, count: int) -> Topics:
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(count, doc_topic_prior=0.1, topic_word_prior=1.0, random_state=0)
    return _largest_first(model.fit_transform(_counts(texts)).argmax(axis=1))


def telling_tokens(texts: Examples, topics_N: Topics, most: int) -> list[list[int]]:
    """For each topic, the tokens that add most to its divergence from the whole corpus."""
    from scipy.sparse import csr_array

    owners = np.repeat(topics_N.astype(np.int32), texts.lengths)
    counts_KV = csr_array((np.ones(len(owners)), (owners, texts.tokens)))
    overall_V = counts_KV.sum(axis=0) / len(owners)
    found = []
    for start, end in zip(counts_KV.indptr, counts_KV.indptr[1:], strict=False):
        tokens, shares = (
            counts_KV.indices[start:end],
            counts_KV.data[start:end] / counts_KV.data[start:end].sum(),
        )
        gains = shares * np.log(shares / overall_V[tokens])
        found.append(tokens[np.lexsort([-shares, -gains])[:most]].tolist())
    return found


def _counts(texts: Examples) -> Any:
    from scipy.sparse import csr_array

    # Only the tokens that occur, or the pseudo-counts of a large vocabulary would outweigh the text.
    columns = (np.cumsum(np.bincount(texts.tokens) > 0) - 1).astype(np.int32)[texts.tokens]
    counts_NV = csr_array((np.ones(len(columns)), columns, np.append(0, texts.ends)))
    counts_NV.sum_duplicates()
    return counts_NV


def _largest_first(topics_N: Topics) -> Topics:
    """Numbered without the empty ones."""
    return np.argsort(np.argsort(-np.bincount(topics_N), kind="stable"))[topics_N]
