"""Agreement-on-the-line (Baek et al. 2022), in its form ALine-D.

Array names end in their shape: K models, P pairs of them, N source rows, M target rows.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from shiftsweep.analysis.metrics.forecasts import Floats

LEAST_MODELS = 3
_MIN_AGREEMENT, _MAX_AGREEMENT = 0.05, 0.98


class Agreement:
    def __init__(
        self, source_KN: NDArray[np.int64], target_KM: NDArray[np.int64], correct_KN: Floats
    ) -> None:
        """`source_KN` and `target_KM` are the models' predictions."""
        self._pairs_P2 = np.array(list(combinations(range(len(source_KN)), 2)))
        one_P, other_P = self._pairs_P2.T
        self._source_PN = source_KN[one_P] == source_KN[other_P]
        self._target_PM = target_KM[one_P] == target_KM[other_P]
        self._correct_KN = correct_KN

    def accuracies(self, source_N: Floats, target_M: Floats) -> tuple[Floats, float]:
        """Return each model's target accuracy and the line's R², or NaN if they are undetermined."""
        agreements_2P = np.array([self._source_PN @ source_N, self._target_PM @ target_M])
        is_usable_P = np.all((agreements_2P >= _MIN_AGREEMENT) & (agreements_2P <= _MAX_AGREEMENT), axis=0)
        source_P, target_P = ndtri(agreements_2P[:, is_usable_P])
        halves_PK = np.eye(len(self._correct_KN))[self._pairs_P2[is_usable_P]].mean(axis=1)
        is_determined = len(halves_PK) and np.linalg.matrix_rank(halves_PK) == len(self._correct_KN)
        if not (is_determined and np.ptp(source_P) > 1e-9 and np.ptp(target_P) > 1e-9):
            return np.full(len(self._correct_KN), np.nan), np.nan
        slope = np.polyfit(source_P, target_P, 1)[0]
        accuracies_K = ndtri(np.clip(self._correct_KN @ source_N, 1e-4, 1 - 1e-4))
        probits_K = np.linalg.lstsq(halves_PK, target_P + slope * (halves_PK @ accuracies_K - source_P))[0]
        return ndtr(probits_K), float(np.corrcoef(source_P, target_P)[0, 1] ** 2)
