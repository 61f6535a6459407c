"""Scores of class predictions. Names end in their shape: N examples, C classes."""

import math

import numpy as np
from numpy.typing import NDArray

# Three standard errors: by luck alone this happens about once in 700 scores.
_FAR = 3.0


def scores(log_probabilities_NC: NDArray[np.float64], labels_N: NDArray[np.int64]) -> dict[str, float]:
    predicted_N = log_probabilities_NC.argmax(axis=1)
    return {
        "accuracy": float(np.mean(predicted_N == labels_N)),
        "macro_f1": macro_f1(predicted_N, labels_N),
        "loss": float(-log_probabilities_NC[np.arange(len(labels_N)), labels_N].mean()),
    }


def macro_f1(
    predicted_N: NDArray[np.int64], labels_N: NDArray[np.int64], weights_N: NDArray[np.float64] | None = None
) -> float:
    """The mean F1 of the classes that occur among the labels or the predictions."""
    weights_N = np.ones(len(labels_N)) if weights_N is None else weights_N
    mentions_C = np.bincount(np.concatenate([predicted_N, labels_N]), np.tile(weights_N, 2))
    hits_C = np.bincount(labels_N, weights_N * (predicted_N == labels_N), len(mentions_C))
    occurs_C = mentions_C > 0
    return float(np.mean(2 * hits_C[occurs_C] / mentions_C[occurs_C]))


def far_below_chance(predicted_N: NDArray[np.int64], labels_N: NDArray[np.int64]) -> bool:
    """Whether accuracy is far below that of the same predictions in a random order.

    Unlike 1/C, this does not accuse a model that always answers with the rarer class.
    """
    classes = max(predicted_N.max(), labels_N.max()) + 1
    counts = (np.bincount(values, minlength=classes) for values in (predicted_N, labels_N))
    chance = float(np.dot(*counts)) / len(labels_N) ** 2
    error = math.sqrt(chance * (1 - chance) / len(labels_N))
    return bool(np.mean(predicted_N == labels_N) < chance - _FAR * error)
