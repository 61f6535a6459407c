"""The best score to expect from a smaller search (after Dodge et al. 2019, but without replacement)."""

from collections.abc import Sequence

import numpy as np


def expected_best(scores: Sequence[float], higher_is_better: bool) -> tuple[list[float], list[float]]:
    """Return the mean and standard deviation of the best among 1, 2, ... trials drawn at random."""
    count = len(scores)
    worst_first_N = np.array(sorted(scores, reverse=not higher_is_better))
    means, spreads = [], []
    all_among_first_N = np.ones(count + 1)
    for drawn in range(count):
        all_among_first_N *= np.maximum(np.arange(count + 1) - drawn, 0) / (count - drawn)
        probabilities_N = np.diff(all_among_first_N)
        means.append(float(probabilities_N @ worst_first_N))
        spreads.append(float(np.sqrt(probabilities_N @ (worst_first_N - means[-1]) ** 2)))
    return means, spreads
