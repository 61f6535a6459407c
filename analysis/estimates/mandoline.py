"""Mandoline (Chen et al. 2021): weights for the source's rows under which its slices look like the target's.

A slice is +1, -1, or 0 where it abstains. Rows with the same slices get the same weight, so the fit works on
the distinct patterns. Array names end in their shape: P patterns, F features, O observations of a noisy part,
S its true states.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from shiftsweep.analysis.metrics.forecasts import Floats

Slices = NDArray[np.int8]
Edge = tuple[int, int]
# For the source and the target, this is the probability that a slice is +1 when it shows -1, 0 and +1.
Noise = tuple[Sequence[float], Sequence[float]]

_EXACT: Noise = ((0, 0.5, 1), (0, 0.5, 1))
_MAX_STEPS = 100
_TOLERANCE, _CONVERGED = 1e-10, 1e-6


class Fit(NamedTuple):
    weights_N: Floats  # They sum to 1.
    delta_F: Floats
    gap: float  # This is the largest difference left between the two sides' means of a feature.
    converged: bool


@dataclass(frozen=True)
class _NoisyPart:
    """One slice, or two that an edge joins, whose true values are summed over."""

    columns: slice  # These are its columns among the features.
    features_SF: Floats
    log_p_OS: Floats
    observed_P: NDArray[np.int64]


class Mandoline:
    def __init__(
        self,
        source: Slices,
        target: Slices,
        edges: Sequence[Edge] = (),
        noise: Mapping[int, Noise] | None = None,
        ridge: float = 0.0,
    ) -> None:
        """A slice with `noise`, and its partner, may have at most one edge."""
        noise, self._ridge = noise or {}, ridge
        (source, self._source_N), (target, self._target_M) = _patterns(source), _patterns(target)
        noisy: list[tuple[int, ...]] = [edge for edge in edges if set(edge) & set(noise)]
        noisy += [(index,) for index in noise if not any(index in edge for edge in edges)]
        in_a_part = {index for members in noisy for index in members}
        singles = [(index,) for index in range(source.shape[1])]
        exact = [members for members in [*singles, *edges] if in_a_part.isdisjoint(members)]
        self._exact_PF, target_PF = _products(source, exact), _products(target, exact)
        self._parts: list[_NoisyPart] = []
        for members in noisy:
            states = np.array(list(product((-1.0, 1.0), repeat=len(members))))
            features_SF = states if len(members) == 1 else np.column_stack([states, states.prod(axis=1)])
            source_OS = _state_probabilities([noise.get(index, _EXACT)[0] for index in members])
            target_OS = _state_probabilities([noise.get(index, _EXACT)[1] for index in members])
            columns = slice(target_PF.shape[1], target_PF.shape[1] + features_SF.shape[1])
            with np.errstate(divide="ignore"):
                log_p_OS = np.log(source_OS)
            self._parts.append(_NoisyPart(columns, features_SF, log_p_OS, _observations(source, members)))
            target_PF = np.hstack([target_PF, (target_OS @ features_SF)[_observations(target, members)]])
        self._target_PF = target_PF

    def fit(self, source_N: Floats | None = None, target_M: Floats | None = None) -> Fit:
        """Fit the weights by Newton's method. The arguments are the rows' shares in a resample."""
        if source_N is None:
            source_N = np.full(len(self._source_N), 1 / len(self._source_N))
        if target_M is None:
            target_M = np.full(len(self._target_M), 1 / len(self._target_M))
        shares_P = np.bincount(self._source_N, source_N)
        target_F = np.bincount(self._target_M, target_M) @ self._target_PF
        with np.errstate(divide="ignore"):
            log_shares_P = np.log(shares_P)

        def objective(delta_F: Floats) -> float:
            penalty = self._ridge * (delta_F @ delta_F) / 2
            return float(target_F @ delta_F - logsumexp(log_shares_P + self._log_ratios(delta_F)) - penalty)

        delta_F = np.zeros(len(target_F))
        for _ in range(_MAX_STEPS):
            weights_P = softmax(log_shares_P + self._log_ratios(delta_F))
            mean_F, covariance_FF = self._moments(delta_F, weights_P)
            gradient_F = target_F - mean_F - self._ridge * delta_F
            # One-hot blocks make the covariance singular, and delta, but not the weights, ambiguous.
            hessian_FF = covariance_FF + self._ridge * np.eye(len(delta_F))
            step_F = np.linalg.pinv(hessian_FF, 1e-12, hermitian=True) @ gradient_F
            # A target that no weights can reach sends delta off to infinity, where the steps stop helping.
            if np.abs(gradient_F).max() < _TOLERANCE or gradient_F @ step_F < _TOLERANCE**2:
                break
            step_F /= max(1.0, np.abs(step_F).max() / 3)
            current = objective(delta_F) - 1e-13
            for halvings in range(30):  # This is a backtracking line search.
                if objective(delta_F + step_F / 2**halvings) >= current:
                    delta_F = delta_F + step_F / 2**halvings
                    break
        weights_N = source_N * (weights_P / np.maximum(shares_P, 1e-300))[self._source_N]
        gap = float(np.abs(target_F - mean_F).max())
        return Fit(weights_N, delta_F, gap, bool(np.abs(gradient_F).max() < _CONVERGED))

    def _log_ratios(self, delta_F: Floats) -> Floats:
        log_ratios_P: Floats = self._exact_PF @ delta_F[: self._exact_PF.shape[1]]
        for part in self._parts:
            log_ratios_P += logsumexp(_log_posterior(part, delta_F), axis=1)[part.observed_P]
        return log_ratios_P

    def _moments(self, delta_F: Floats, weights_P: Floats) -> tuple[Floats, Floats]:
        columns, within_FF = [self._exact_PF], np.zeros((len(delta_F), len(delta_F)))
        for part in self._parts:
            p_OS, features_SF = softmax(_log_posterior(part, delta_F), axis=1), part.features_SF
            means_OF = p_OS @ features_SF
            weights_O = np.bincount(part.observed_P, weights_P, len(p_OS))
            columns.append(means_OF[part.observed_P])
            squares_FF = features_SF.T * (weights_O @ p_OS) @ features_SF
            within_FF[part.columns, part.columns] = squares_FF - means_OF.T * weights_O @ means_OF
        features_PF = np.hstack(columns) if self._parts else self._exact_PF
        mean_F = weights_P @ features_PF
        return mean_F, features_PF.T * weights_P @ features_PF - np.outer(mean_F, mean_F) + within_FF


def _log_posterior(part: _NoisyPart, delta_F: Floats) -> Floats:
    return part.log_p_OS + part.features_SF @ delta_F[part.columns]


def _state_probabilities(members: Sequence[Sequence[float]]) -> Floats:
    first_OS, *other = (np.column_stack([1 - np.array(positive), positive]) for positive in members)
    return np.asarray(np.kron(first_OS, other[0]) if other else first_OS, np.float64)


def _observations(patterns: Slices, members: Sequence[int]) -> NDArray[np.int64]:
    return np.asarray(np.ravel_multi_index(tuple(patterns[:, members].T + 1), (3,) * len(members)))


def _products(patterns: Slices, features: Sequence[Sequence[int]]) -> Floats:
    products_FP = np.ones((len(features), len(patterns)))
    for row_P, members in zip(products_FP, features, strict=True):
        row_P *= patterns[:, members].prod(axis=1)
    return products_FP.T


def _patterns(slices: Slices) -> tuple[Slices, NDArray[np.int64]]:
    """Return the distinct rows of slices, and each row's index among them."""
    rows, width = slices.shape
    content = pa.py_buffer(np.ascontiguousarray(slices, np.int8))
    as_bytes = pa.Array.from_buffers(pa.binary(width), rows, [None, content])
    indices_N = as_bytes.dictionary_encode().indices.to_numpy()
    patterns = np.empty((indices_N.max() + 1, width), np.int8)
    patterns[indices_N] = slices
    return patterns, indices_N
