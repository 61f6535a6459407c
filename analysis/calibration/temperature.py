"""Temperature scaling, in which no row is scored with a temperature that it helped to fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from shiftsweep.analysis.metrics.forecasts import Floats, Forecasts

Keys = NDArray[np.int64]  # Each row has a key, which rows with the same text share.

_LOWEST, _HIGHEST = 0.1, 10.0
# Log loss on rows with hardly an error falls as the temperature does, whatever happens on other rows.
LEAST_ERRORS = 10
_FOLDS = 5


@dataclass(frozen=True)
class Scaling:
    temperature: float  # This is fitted on all the rows.
    fitted_keys: Keys  # These are sorted, and a key's position decides its fold.
    without_fold: Floats
    errors: int  # With too few wrong predictions among the rows, the temperature is 1.

    def temperatures(self, keys_N: Keys) -> Floats:
        """Return each row's temperature. Rows used for fitting get an out-of-fold value, in any split."""
        out_of_fold_N = self.without_fold[np.searchsorted(self.fitted_keys, keys_N) % len(self.without_fold)]
        return np.where(np.isin(keys_N, self.fitted_keys), out_of_fold_N, self.temperature)


def fit_scaling(parts: Sequence[tuple[Forecasts, Keys]]) -> Scaling | None:
    """Fit the temperature with the least log loss over all the parts' rows, or None with under two texts.

    It is 1 where the rows have too few wrong predictions to fit it.
    """
    keys_N = np.concatenate([keys for _, keys in parts]) if parts else np.empty(0, np.int64)
    fitted_keys, indices_N = np.unique(keys_N, return_inverse=True)
    if (folds := min(_FOLDS, len(fitted_keys))) < 2:
        return None

    is_wrong_N = np.concatenate([forecasts.outcomes().correct_N for forecasts, _ in parts]) < 1

    def fit_without(fold: int | None) -> float:
        used_N = indices_N % folds != fold
        if is_wrong_N[used_N].sum() < LEAST_ERRORS:
            return 1.0

        def loss(log_temperature: float) -> float:
            losses = [forecasts.outcomes(math.exp(log_temperature)).log_loss_N for forecasts, _ in parts]
            return float(np.concatenate(losses)[used_N].mean())

        bounds = math.log(_LOWEST), math.log(_HIGHEST)
        return math.exp(minimize_scalar(loss, bounds=bounds, method="bounded").x)

    without_fold = np.array([fit_without(fold) for fold in range(folds)])
    return Scaling(fit_without(None), fitted_keys, without_fold, int(is_wrong_N.sum()))
