"""Predicted probabilities with the true labels. Array names end in their shape: N rows, C classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A file that rounds the true class to 0 would otherwise have an infinite log loss.
LEAST_PROBABILITY = 1e-15


class Outcomes(NamedTuple):
    confidence_N: Floats  # This is the probability of the top prediction.
    correct_N: Floats  # It is 1/k if k classes tie with the true one among them, so their order is moot.
    brier_N: Floats
    log_loss_N: Floats


@dataclass(frozen=True)
class ClassForecasts:
    log_p_NC: Floats
    labels_N: NDArray[np.int64]

    def outcomes(self, temperature: float | Floats = 1.0) -> Outcomes:
        p_NC = _softmax(self.log_p_NC, temperature)
        confidence_N = p_NC.max(axis=1)
        true_N = p_NC[np.arange(len(p_NC)), self.labels_N]
        ties_N = np.maximum(np.sum(p_NC == confidence_N[:, None], axis=1), 1)
        brier_N = np.einsum("nc,nc->n", p_NC, p_NC) - 2 * true_N + 1
        correct_N = (true_N == confidence_N) / ties_N
        return Outcomes(_round_confidence(confidence_N), correct_N, brier_N, _log_loss(true_N))


@dataclass(frozen=True)
class AnswerForecasts:
    """Candidate answers. Only the first is known to be right or wrong, so the scores are of that event."""

    log_p_NC: Floats
    correct_N: Floats

    @classmethod
    def of(cls, candidates: Sequence[Sequence[float]], correct: Sequence[float]) -> "AnswerForecasts":
        counts_N = np.fromiter(map(len, candidates), np.int64)
        p_NC = np.zeros((len(counts_N), counts_N.max()))
        p_NC[np.arange(counts_N.max()) < counts_N[:, None]] = np.concatenate(candidates)
        return cls(logarithm(p_NC), np.asarray(correct, np.float64))

    def outcomes(self, temperature: float | Floats = 1.0) -> Outcomes:
        confidence_N = _softmax(self.log_p_NC, temperature)[:, 0]
        gaps_N = np.abs(confidence_N - self.correct_N)
        return Outcomes(_round_confidence(confidence_N), self.correct_N, gaps_N**2, _log_loss(1 - gaps_N))


Forecasts = ClassForecasts | AnswerForecasts


def logarithm(p_NC: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(p_NC)


def scaled(p_NC: Floats, temperature: float) -> Floats:
    """Return the probabilities after their logits are divided by the temperature."""
    return _softmax(logarithm(p_NC), temperature)


def _softmax(log_p_NC: Floats, temperature: float | Floats) -> Floats:
    p_NC: Floats = log_p_NC - log_p_NC.max(axis=1, keepdims=True)
    p_NC /= np.reshape(temperature, (-1, 1))
    np.exp(p_NC, out=p_NC)
    p_NC /= p_NC.sum(axis=1, keepdims=True)
    return p_NC


def _log_loss(p_N: Floats) -> Floats:
    return -np.log(np.maximum(p_N, LEAST_PROBABILITY))


def _round_confidence(confidence_N: Floats) -> Floats:
    """Round, so that an error in the last bit cannot move a written 0.8 over the edge of a bin."""
    return np.round(confidence_N, 12)
