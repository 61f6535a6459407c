"""The target's accuracy from the model's confidence on it.

Names end in their shape: N source rows, M target rows, C classes. `source_N` and `target_M` are the rows'
shares, which are equal except in a resample.
"""

import numpy as np
from numpy.typing import NDArray

from shiftsweep.infra.environment import environment

Floats = NDArray[np.float64]

# Or POT would import every deep-learning library that is installed.
_NUMPY_ONLY = {f"POT_BACKEND_DISABLE_{name}": "1" for name in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW")}


def thresholded(
    sure_N: Floats, correct_N: Floats, sure_M: Floats, source_N: Floats, target_M: Floats
) -> float:
    """ATC (Garg et al. 2022): the target's share that reaches a threshold set by the source's error."""
    if (error := source_N @ (1 - correct_N)) == 0:
        return 1.0
    order = np.argsort(sure_N)
    threshold = sure_N[order[np.searchsorted(source_N[order].cumsum(), error - 1e-9)]]
    # Rounded confidences tie, and then only a part of the rows at the threshold counts.
    part = 1 - (error - source_N @ (sure_N < threshold)) / (source_N @ (sure_N == threshold))
    return float(target_M @ ((sure_M > threshold) + part * (sure_M == threshold)))


def difference(
    sure_N: Floats, correct_N: Floats, sure_M: Floats, source_N: Floats, target_M: Floats
) -> float:
    """DoC (Guillory et al. 2021): accuracy falls as much as the mean confidence does."""
    return float(np.clip(source_N @ (correct_N - sure_N) + target_M @ sure_M, 0, 1))


def transported(p_MC: Floats, labels_N: NDArray[np.int64], source_N: Floats, target_M: Floats) -> float:
    """COT (Lu et al. 2023): the mean probability of labels that are dealt out in the source's proportions."""
    with environment(_NUMPY_ONLY):
        from ot import emd2

    classes_C = np.bincount(labels_N, source_N, p_MC.shape[1])
    return 1 - float(emd2(target_M, classes_C, 1 - p_MC, numItermax=10**7))
