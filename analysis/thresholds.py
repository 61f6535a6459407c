"""Fitting the probabilities above which labels are predicted. Names end in their shape: N rows, C labels."""

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.forecasts import Floats

USUAL, NEVER = 0.5, 1.0
LEAST_FOR_ITS_OWN = 25  # With fewer rows that have it, a label's own threshold would mostly fit their luck.


def fit_thresholds(p_NC: Floats, labels_NC: NDArray[np.bool_], is_known_NC: NDArray[np.bool_]) -> Floats:
    """Return the threshold with the best micro-F1, and for each common label the one with its best F1."""
    thresholds_C = np.full(p_NC.shape[1], _best_threshold(p_NC[is_known_NC], labels_NC[is_known_NC]))
    for label in np.flatnonzero((labels_NC & is_known_NC).sum(axis=0) >= LEAST_FOR_ITS_OWN):
        known_N = is_known_NC[:, label]
        thresholds_C[label] = _best_threshold(p_NC[known_N, label], labels_NC[known_N, label])
    return thresholds_C


def _best_threshold(scores: Floats, is_positive: NDArray[np.bool_]) -> float:
    """Return the middle of the best gap between scores, so that rounding moves no row across it."""
    if not is_positive.any() or np.isnan(scores).any():
        return USUAL
    order = np.argsort(-scores, kind="stable")
    descending = scores[order]
    next_lower = np.append(descending[1:], 0)
    f1 = 2 * is_positive[order].cumsum() / (np.arange(1, len(order) + 1) + is_positive.sum())
    best = np.where(descending > next_lower, f1, -1).argmax()
    return float(descending[best] + next_lower[best]) / 2
