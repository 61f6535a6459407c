"""95% intervals from bootstrap draws."""

import numpy as np
from numpy.typing import NDArray

ENDS = (0.025, 0.975)

_MOST_GROUPS = 2000


def centred(value: float, draws_R: NDArray[np.float64], lowest: float, highest: float) -> list[float]:
    """Resampling adds noise, which a distance counts as a difference. So only the draws' spread is kept."""
    ends = value + np.quantile(draws_R, ENDS) - np.median(draws_R)
    return [float(end) for end in np.clip(ends, lowest, highest)]


def resampled_shares(size: int, draws: int, chance: np.random.Generator) -> NDArray[np.float64]:
    """For each draw, every row's share of it."""
    return resampled_counts(size, draws, chance) / size


def resampled_counts(size: int, draws: int, chance: np.random.Generator) -> NDArray[np.float64]:
    return chance.multinomial(size, np.full(size, 1 / size), draws).astype(np.float64)


def random_groups(clusters_N: NDArray[np.int64], chance: np.random.Generator) -> NDArray[np.int64]:
    """What is resampled: the clusters, joined at random if they are many. Each row gets its group's index."""
    distinct, places_N = np.unique(clusters_N, return_inverse=True)
    return (chance.permutation(len(distinct)) % _MOST_GROUPS)[places_N]
