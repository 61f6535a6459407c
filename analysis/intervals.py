"""95% intervals from bootstrap draws."""

import numpy as np
from numpy.typing import NDArray

ENDS = (0.025, 0.975)

_MAX_GROUPS = 2000


def centred(value: float, draws_R: NDArray[np.float64], lowest: float, highest: float) -> list[float]:
    """Return an interval around the value with the draws' spread. Resampling noise biases their centre."""
    ends = value + np.quantile(draws_R, ENDS) - np.median(draws_R)
    return [float(end) for end in np.clip(ends, lowest, highest)]


def resampled_shares(size: int, draws: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return every row's share of each bootstrap draw."""
    return resampled_counts(size, draws, rng) / size


def resampled_counts(size: int, draws: int, rng: np.random.Generator) -> NDArray[np.float64]:
    return rng.multinomial(size, np.full(size, 1 / size), draws).astype(np.float64)


def random_groups(clusters_N: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """Return each row's resampling group: its cluster, or a random union of clusters if there are many."""
    distinct, indices_N = np.unique(clusters_N, return_inverse=True)
    return (rng.permutation(len(distinct)) % _MAX_GROUPS)[indices_N]
