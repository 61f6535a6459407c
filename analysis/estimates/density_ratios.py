"""Importance weights for the source's rows, from the density ratio of their features.

Array names end in their shape: N source rows, M target rows, D features, B basis functions.
"""

import warnings
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from shiftsweep.analysis.metrics.forecasts import Floats

MOST_ROWS = 2000  # This limits each side, since the memory of KMM is quadratic in it.
LEAST_ROWS = 10

_FOLDS = 5
_HIGHEST_RATIO = 1000
_CENTRES = 100


class Ratios(NamedTuple):
    by_estimator: Mapping[str, Floats | None]  # Weights sum to 1, or are None if the fit failed.
    unsupported_share: float  # These target rows are less like the source than any source row is.


NO_RATIOS = Ratios({}, 0.0)


def density_ratios(source_ND: Floats, target_MD: Floats) -> Ratios:
    both = np.vstack([source_ND, target_MD])
    # Every feature counts alike, and together they have the variance 1.
    both = (both - both.mean(axis=0)) / np.maximum(both.std(axis=0), 1e-12) / np.sqrt(both.shape[1])
    source_ND, target_MD = np.split(both, [len(source_ND)])
    squares_NN, squares_NM = _sq_distances(source_ND, source_ND), _sq_distances(source_ND, target_MD)
    median = float(np.median(squares_NM)) or 1.0
    odds_N, unsupported_share = _by_classifier(source_ND, target_MD)
    ratios = {
        "cbiw": odds_N,
        "kmm": _kernel_mean_matching(np.exp(-squares_NN / (2 * median)), np.exp(-squares_NM / (2 * median))),
        "ulsif": _least_squares(source_ND, target_MD, median),
    }
    weights = {name: None if r is None or not r.sum() > 0 else r / r.sum() for name, r in ratios.items()}
    return Ratios(weights, unsupported_share)


def _by_classifier(source_ND: Floats, target_MD: Floats) -> tuple[Floats | None, float]:
    """Return the out-of-fold odds that each source row is the target's, and the unsupported share."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    rows, is_target = np.vstack([source_ND, target_MD]), np.repeat([0, 1], [len(source_ND), len(target_MD)])
    options = {"cv": StratifiedKFold(_FOLDS, shuffle=True, random_state=0), "method": "decision_function"}
    try:
        with warnings.catch_warnings(action="error", category=ConvergenceWarning):
            log_odds = cross_val_predict(LogisticRegression(max_iter=1000), rows, is_target, **options)
    except ConvergenceWarning:
        return None, 0.0
    source_N, target_M = np.split(log_odds, [len(source_ND)])
    return np.exp(source_N - source_N.max()), float(np.mean(target_M > source_N.max()))


def _kernel_mean_matching(kernel_NN: Floats, kernel_NM: Floats) -> Floats | None:
    """Return KMM's ratios. They are normalised later, in place of the usual bound on their mean."""
    kappa_N = len(kernel_NN) * kernel_NM.mean(axis=1)

    def loss_and_gradient(ratios_N: Floats) -> tuple[float, Floats]:
        pulled_N = kernel_NN @ ratios_N
        return ratios_N @ (pulled_N / 2 - kappa_N), pulled_N - kappa_N

    bounds = [(0, _HIGHEST_RATIO)] * len(kappa_N)
    solution = minimize(loss_and_gradient, np.ones(len(kappa_N)), jac=True, bounds=bounds, method="L-BFGS-B")
    return solution.x if solution.success else None


def _least_squares(source_ND: Floats, target_MD: Floats, median: float) -> Floats:
    """Return uLSIF's ratios, with the bandwidth and the ridge that cross-validate best."""
    centres_BD = np.random.default_rng(0).permutation(target_MD)[:_CENTRES]
    squares = [_sq_distances(rows, centres_BD) for rows in (source_ND, target_MD)]
    folds_N, folds_M = np.arange(len(source_ND)) % _FOLDS, np.arange(len(target_MD)) % _FOLDS

    def bases(width: float) -> list[Floats]:
        return [np.exp(-distances / (2 * width**2 * median)) for distances in squares]

    def coefficients(source_NB: Floats, target_MB: Floats, ridge: float) -> Floats:
        moments_BB = source_NB.T @ source_NB / len(source_NB) + ridge * np.eye(len(centres_BD))
        return np.asarray(np.maximum(np.linalg.solve(moments_BB, target_MB.mean(axis=0)), 0))

    def held_out_loss(width_and_ridge: tuple[float, float]) -> float:
        width, ridge = width_and_ridge
        source_NB, target_MB = bases(width)
        loss = 0.0
        for fold in range(_FOLDS):
            alpha_B = coefficients(source_NB[folds_N != fold], target_MB[folds_M != fold], ridge)
            source, target = source_NB[folds_N == fold] @ alpha_B, target_MB[folds_M == fold] @ alpha_B
            loss += np.mean(source**2) / 2 - np.mean(target)
        return loss

    width, ridge = min(product((0.25, 0.5, 1, 2), (1e-3, 1e-2, 0.1, 1, 10)), key=held_out_loss)
    source_NB, target_MB = bases(width)
    return source_NB @ coefficients(source_NB, target_MB, ridge)


def _sq_distances(one: Floats, other: Floats) -> Floats:
    norms = (one**2).sum(axis=1)[:, None] + (other**2).sum(axis=1)
    return np.asarray(np.maximum(norms - 2 * one @ other.T, 0))
