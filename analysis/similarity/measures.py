"""Measures between two sets of unit vectors.

Array names end in their shape: N and M vectors of the two sets, D dimensions, K clusters, R draws. Draw 0 is
the sets as they are, and the others are resamples.
"""

import math
import warnings

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr, rel_entr

from shiftsweep.analysis.embedding import Vectors
from shiftsweep.analysis.intervals import centred, resampled_shares
from shiftsweep.analysis.metrics.forecasts import Floats

Measured = dict[str, float | None]  # The keys are `value`, `low` and `high`.

# Each measure says whether a high value means alike.
SET_LEVEL = {"cosine": True, "mauve": True, "wasserstein": False, "jsd": False}
PAIRWISE = {"pairwise_cosine": True, "pairwise_wasserstein": False, "pairwise_jsd": False}
RANKED_BY = "wasserstein"  # Sources are ranked by this distance.
LEAST_FOR_MAUVE = 200
_KEPT_VARIANCE = 0.9

_RANGES = {"cosine": (-1, 1), "mauve": (0, 1), "jsd": (0, math.sqrt(math.log(2)))}
_MAX_PAIRED = 200
_DIRECTIONS = 128
_CLUSTERINGS = 5
_MAX_CLUSTERS = 500


def compare(one_ND: Vectors, other_MD: Vectors, resamples: int, seed: int = 0) -> dict[str, Measured]:
    """Return every measure with its interval. The sets must be shuffled, and MAUVE needs large ones."""
    rng = np.random.default_rng(seed)
    a_ND, b_MD = one_ND.astype(np.float64), other_MD.astype(np.float64)
    a_RN, b_RM = _shares(len(a_ND), resamples, rng), _shares(len(b_MD), resamples, rng)
    draws = {
        "cosine": _cosines(a_RN @ a_ND, b_RM @ b_MD),
        **_by_clusters(one_ND, other_MD, resamples, rng),
        "wasserstein": _sliced_wasserstein(a_ND, b_MD, a_RN, b_RM, rng),
    }
    a_ND, b_MD = a_ND[:_MAX_PAIRED], b_MD[:_MAX_PAIRED]
    a_RN, b_RM = _shares(len(a_ND), resamples, rng), _shares(len(b_MD), resamples, rng)
    draws |= {
        name: np.sum(a_RN @ values_NM * b_RM, axis=1) for name, values_NM in pairwise(a_ND, b_MD).items()
    }
    measured = {
        name: _with_interval(draws[name], *_RANGES.get(name.removeprefix("pairwise_"), (0, 2)))
        for name in SET_LEVEL | PAIRWISE
    }
    if min(len(one_ND), len(other_MD)) < LEAST_FOR_MAUVE:
        measured["mauve"] = dict.fromkeys(measured["mauve"])
    return measured


def pairwise(a_ND: Floats, b_MD: Floats) -> dict[str, Floats]:
    """Return the published pairwise measures, as far as their form can be inferred, for every two texts."""
    p_ND, q_MD = np.maximum(a_ND, 1e-300), np.maximum(b_MD, 1e-300)
    p_ND, q_MD = p_ND / p_ND.sum(axis=1, keepdims=True), q_MD / q_MD.sum(axis=1, keepdims=True)
    return {
        "pairwise_cosine": a_ND @ b_MD.T,
        "pairwise_wasserstein": cdist(np.sort(a_ND), np.sort(b_MD), "cityblock") / a_ND.shape[1],
        "pairwise_jsd": np.array([_jensen_shannon(p_D, q_MD) for p_D in p_ND]),
    }


def mauve_of(p_RK: Floats, q_RK: Floats) -> Floats:
    """Return the area under the divergence curve. mauve-text sorts its points, and gives equal sets 0.75."""
    weights = np.linspace(1e-6, 1 - 1e-6, 25)[:, None, None]
    mixed = weights * p_RK + (1 - weights) * q_RK
    x, y = np.exp(-5 * rel_entr(q_RK, mixed).sum(axis=-1)), np.exp(-5 * rel_entr(p_RK, mixed).sum(axis=-1))
    one, zero = np.ones((1, len(p_RK))), np.zeros((1, len(p_RK)))
    return -np.asarray(np.trapezoid(np.vstack([zero, y, one]), np.vstack([one, x, zero]), axis=0))


def _by_clusters(a_ND: Vectors, b_MD: Vectors, resamples: int, rng: np.random.Generator) -> dict[str, Floats]:
    """Return MAUVE and JSD. The value is the mean over several clusterings, and a resample uses one."""
    histograms = [_histograms(a_ND, b_MD, int(rng.integers(2**30))) for _ in range(_CLUSTERINGS)]
    p_CK, q_CK = np.array(histograms).swapaxes(0, 1)
    chosen_R = np.arange(resamples) % _CLUSTERINGS
    p_RK = rng.multinomial(len(a_ND), p_CK[chosen_R]) / len(a_ND)
    q_RK = rng.multinomial(len(b_MD), q_CK[chosen_R]) / len(b_MD)
    return {
        name: np.append(measure(p_CK, q_CK).mean(), measure(p_RK, q_RK))
        for name, measure in (("mauve", mauve_of), ("jsd", _jensen_shannon))
    }


def _histograms(a_ND: Vectors, b_MD: Vectors, seed: int) -> tuple[Floats, Floats]:
    """Return each set's shares of the clusters that k-means finds among both."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    clusters = int(np.clip(round(min(len(a_ND), len(b_MD)) / 10), 2, _MAX_CLUSTERS))
    with warnings.catch_warnings(action="ignore"):  # Repeated texts may leave fewer points than clusters.
        points = PCA(_KEPT_VARIANCE).fit_transform(np.vstack([a_ND, b_MD]))
        found = KMeans(clusters, init="random", n_init=1, max_iter=100, random_state=seed).fit_predict(points)
    a_K, b_K = (np.bincount(of_set, minlength=clusters) for of_set in np.split(found, [len(a_ND)]))
    return a_K / len(a_ND), b_K / len(b_MD)


def _sliced_wasserstein(
    a_ND: Floats, b_MD: Floats, a_RN: Floats, b_RM: Floats, rng: np.random.Generator
) -> Floats:
    """Return the mean Wasserstein distance along random directions."""
    signed = np.hstack([a_RN, -b_RM])
    total_R = np.zeros(len(signed))
    for direction_D in rng.normal(size=(_DIRECTIONS, a_ND.shape[1])):
        projections = np.concatenate([a_ND @ direction_D, b_MD @ direction_D]) / np.linalg.norm(direction_D)
        order = np.argsort(projections)
        total_R += np.abs(signed[:, order[:-1]].cumsum(axis=1)) @ np.diff(projections[order])
    return total_R / _DIRECTIONS


def _cosines(a_RD: Floats, b_RD: Floats) -> Floats:
    lengths_R = np.linalg.norm(a_RD, axis=1) * np.linalg.norm(b_RD, axis=1)
    return np.asarray(np.sum(a_RD * b_RD, axis=1) / np.maximum(lengths_R, 1e-30))


def _jensen_shannon(p: Floats, q: Floats) -> Floats:
    divergence = (entr((p + q) / 2) - (entr(p) + entr(q)) / 2).sum(axis=-1)
    return np.asarray(np.sqrt(np.maximum(divergence, 0)))


def _shares(size: int, resamples: int, rng: np.random.Generator) -> Floats:
    return np.vstack([np.full(size, 1 / size), resampled_shares(size, resamples, rng)])


def _with_interval(draws_R: Floats, lowest: float, highest: float) -> Measured:
    value = float(draws_R[0])
    ends = centred(value, draws_R[1:], lowest, max(highest, value)) if len(draws_R) > 1 else [None, None]
    return {"value": value, "low": ends[0], "high": ends[1]}
