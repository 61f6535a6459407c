"""Estimating the target's accuracy from the model's confidence on it.

Array names end in their shape: N source rows, M target rows, C classes. `source_N` and `target_M` are the
rows' shares, which are equal except in a resample.
"""

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.infra.environment import environment

# Without these, POT would import every deep-learning library that is installed.
_NUMPY_ONLY = {f"POT_BACKEND_DISABLE_{name}": "1" for name in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW")}


def thresholded(
    confidence_N: Floats, correct_N: Floats, confidence_M: Floats, source_N: Floats, target_M: Floats
) -> float:
    """Return ATC (Garg et al. 2022): the target's share above a threshold set by the source's error."""
    if (error := source_N @ (1 - correct_N)) == 0:
        return 1.0
    order = np.argsort(confidence_N)
    threshold = confidence_N[order[np.searchsorted(source_N[order].cumsum(), error - 1e-9)]]
    # Rounded confidences tie, and then only a part of the rows at the threshold counts.
    below, tied = source_N @ (confidence_N < threshold), source_N @ (confidence_N == threshold)
    tied_share = 1 - (error - below) / tied
    return float(target_M @ ((confidence_M > threshold) + tied_share * (confidence_M == threshold)))


def difference(
    confidence_N: Floats, correct_N: Floats, confidence_M: Floats, source_N: Floats, target_M: Floats
) -> float:
    """Return DoC (Guillory et al. 2021), by which accuracy falls as much as the mean confidence does."""
    return float(np.clip(source_N @ (correct_N - confidence_N) + target_M @ confidence_M, 0, 1))


def transported(p_MC: Floats, labels_N: NDArray[np.int64], source_N: Floats, target_M: Floats) -> float:
    """Return COT (Lu et al. 2023): the mean probability of labels assigned in the source's proportions."""
    with environment(_NUMPY_ONLY):
        from ot import emd2

    classes_C = np.bincount(labels_N, source_N, p_MC.shape[1])
    return 1 - float(emd2(target_M, classes_C, 1 - p_MC, numItermax=10**7))
