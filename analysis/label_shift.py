"""Label shift: the bias on each class's logit that suits a target with other class shares.

Array names end in their shape: N validation rows, U unlabelled rows of the target, C classes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from shiftsweep.analysis.metrics.forecasts import Floats

_MOST_EM_STEPS, _EM_TOLERANCE = 1000, 1e-7


@dataclass(frozen=True)
class SourceCalibration:
    """A temperature and a bias for each class (Alexandari et al. 2020), fitted on the sources."""

    temperature: float
    bias_C: Floats
    shares_C: Floats  # This is the mean calibrated prediction on the sources.

    @classmethod
    def fit(cls, logits_NC: Floats, labels_N: NDArray[np.int64]) -> "SourceCalibration":
        def loss(parameters: Floats) -> tuple[float, Floats]:
            scaled_NC = logits_NC * np.exp(-parameters[0])
            log_p_NC = log_softmax(scaled_NC + parameters[1:], axis=1)
            is_label_NC = labels_N[:, None] == np.arange(logits_NC.shape[1])
            errors_NC = np.exp(log_p_NC) - is_label_NC
            gradient = np.append(-(errors_NC * scaled_NC).sum(), errors_NC.sum(axis=0))
            # A standard normal prior keeps the fit finite on rows without a mistake.
            return parameters @ parameters / 2 - log_p_NC[is_label_NC].sum(), gradient + parameters

        fitted = minimize(loss, np.zeros(1 + logits_NC.shape[1]), jac=True, method="L-BFGS-B").x
        temperature, bias_C = float(np.exp(fitted[0])), fitted[1:]
        return cls(temperature, bias_C, softmax(logits_NC / temperature + bias_C, axis=1).mean(axis=0))

    def estimate_shares(self, logits_UC: Floats) -> Floats:
        """Return the target's class shares by expectation maximisation (Saerens et al. 2002)."""
        ratios_UC = softmax(logits_UC / self.temperature + self.bias_C, axis=1) / self.shares_C
        shares_C = self.shares_C
        for _ in range(_MOST_EM_STEPS):
            posterior_UC = ratios_UC * shares_C
            posterior_UC /= posterior_UC.sum(axis=1, keepdims=True)
            # One more row of each class keeps every class possible.
            before_C, shares_C = shares_C, (posterior_UC.sum(axis=0) + 1) / (len(logits_UC) + len(shares_C))
            if np.abs(shares_C - before_C).max() < _EM_TOLERANCE:
                break
        return shares_C

    def bias_for(self, shares_C: Floats, logits_UC: Floats | None) -> Floats:
        """Return the bias for a target with these shares. Without its text, only the prior is replaced."""
        if logits_UC is None:
            return np.asarray(self.temperature * (self.bias_C + np.log(shares_C / self.shares_C)))
        return self.temperature * matching_bias(logits_UC / self.temperature, shares_C)


def matching_bias(logits_UC: Floats, shares_C: Floats) -> Floats:
    """Return the bias with which the mean predicted probabilities equal the shares."""

    def loss(bias_C: Floats) -> tuple[float, Floats]:
        value = logsumexp(logits_UC + bias_C, axis=1).mean() - shares_C @ bias_C
        return value, softmax(logits_UC + bias_C, axis=1).mean(axis=0) - shares_C

    options = {"gtol": 1e-9, "ftol": 1e-14}
    return np.asarray(minimize(loss, np.zeros(len(shares_C)), jac=True, method="L-BFGS-B", options=options).x)
