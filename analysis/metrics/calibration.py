"""The ECE family and its relatives.

Each is a function of a few sums over the rows. Those are taken once, for each group of rows, so that a
resample is a weighted sum of groups however many rows there are. Array names end in their shape: N rows, M
bins, K points of the smoothing grid, R resamples or groups.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.forecasts import Floats, Outcomes

MEASURES = (
    "ece",
    "debiased_ece",
    "soft_ece",
    "smooth_ece",
    "mce",
    "overconfidence",
    "underconfidence",
    "brier",
    "log_loss",
)
BINS = 15
SOFTNESS = 0.01
LEAST_SOFT_MASS = 1e-5

_GRID = 1024
_BISECTIONS = 10
_CELLS_AT_A_TIME = 2**20


@dataclass(frozen=True)
class Binning:
    bins: int = BINS
    kind: Literal["width", "mass"] = "width"
    p: float = 1.0

    def edges(self, confidence_N: Floats) -> Floats:
        """Return the upper edge of each bin. A bin includes its upper edge."""
        if self.kind == "width":
            return np.arange(1, self.bins + 1) / self.bins
        parts = np.array_split(np.sort(confidence_N), min(self.bins, len(confidence_N)))
        return np.unique([*((lower[-1] + upper[0]) / 2 for lower, upper in pairwise(parts)), 1.0])


class Sums(NamedTuple):
    count_RM: Floats
    confidence_RM: Floats
    correct_RM: Floats
    variance_RM: Floats  # This is the variance of `correct` under perfect calibration.
    soft_mass_RM: Floats
    soft_gap_RM: Floats
    gap_RK: Floats
    confidence_when_wrong_R: Floats
    doubt_when_right_R: Floats
    brier_R: Floats
    log_loss_R: Floats


def measure(outcomes: Outcomes, binning: Binning = Binning()) -> dict[str, float]:
    """Return every calibration measure. One that is undefined, as overconfidence may be, is NaN."""
    if np.isnan(outcomes.confidence_N).any():  # The model has diverged.
        return dict.fromkeys(MEASURES, math.nan)
    sums = sums_of(outcomes, binning, np.zeros(len(outcomes.confidence_N), np.int64))
    return {name: float(values_R[0]) for name, values_R in measures_of(sums, binning.p).items()}


def sums_of(outcomes: Outcomes, binning: Binning, groups_N: NDArray[np.int64]) -> Sums:
    confidence_N, correct_N = outcomes.confidence_N, outcomes.correct_N
    groups, gaps_N = int(groups_N.max()) + 1, confidence_N - correct_N

    def sum_by_group(values_N: Floats, cells_N: NDArray[np.int64] | int = 0, width: int = 1) -> Floats:
        sums = np.bincount(groups_N * width + cells_N, values_N, groups * width)
        return np.asarray(sums, np.float64).reshape(groups, width)

    edges_M = binning.edges(confidence_N)
    bins_N = np.searchsorted(edges_M, confidence_N)
    by_bin = (np.ones(len(bins_N)), confidence_N, correct_N, confidence_N * (1 - confidence_N))
    # Each gap is shared between the two nearest points of the grid, which lie in the middle of their cells.
    position_N = np.clip(confidence_N * _GRID - 0.5, 0, _GRID - 1)
    below_N = np.minimum(position_N.astype(np.int64), _GRID - 2)
    upper_N = gaps_N * (position_N - below_N)
    totals = (confidence_N * (1 - correct_N), (1 - confidence_N) * correct_N, *outcomes[2:])
    return Sums._make(
        [
            *(sum_by_group(values_N, bins_N, len(edges_M)) for values_N in by_bin),
            *_soft_sums(confidence_N, gaps_N, groups_N, binning.bins),
            sum_by_group(gaps_N - upper_N, below_N, _GRID) + sum_by_group(upper_N, below_N + 1, _GRID),
            *(sum_by_group(values_N)[:, 0] for values_N in totals),
        ]
    )


def measures_of(sums: Sums, p: float) -> dict[str, Floats]:
    rows_R, right_R = sums.count_RM.sum(axis=1), sums.correct_RM.sum(axis=1)
    wrong_R = rows_R - right_R
    shares_RM, counts_RM = sums.count_RM / rows_R[:, None], np.maximum(sums.count_RM, 1)
    gaps_RM = np.abs(sums.confidence_RM - sums.correct_RM) / counts_RM
    soft_gaps_RM = sums.soft_gap_RM / np.maximum(sums.soft_mass_RM, LEAST_SOFT_MASS)
    # The p-th absolute moment of a normal variable, in units of its standard deviation.
    normal_norm = math.sqrt(2) * math.exp((math.lgamma((p + 1) / 2) - math.lgamma(0.5)) / p)
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "accuracy": right_R / rows_R,
            "confidence": sums.confidence_RM.sum(axis=1) / rows_R,
            "ece": _norm(gaps_RM, shares_RM, p),
            "ece_if_calibrated": normal_norm * _norm(np.sqrt(sums.variance_RM) / counts_RM, shares_RM, p),
            "debiased_ece": _debiased_ece(gaps_RM, shares_RM, sums, p),
            "soft_ece": _norm(soft_gaps_RM, sums.soft_mass_RM / rows_R[:, None], 2),
            "smooth_ece": _smooth_ece(sums.gap_RK / rows_R[:, None]),
            "mce": gaps_RM.max(axis=1),
            "overconfidence": np.where(wrong_R > 0, sums.confidence_when_wrong_R / wrong_R, np.nan),
            "underconfidence": sums.doubt_when_right_R / right_R,
            "brier": sums.brier_R / rows_R,
            "log_loss": sums.log_loss_R / rows_R,
        }


def _soft_sums(
    confidence_N: Floats, gaps_N: Floats, groups_N: NDArray[np.int64], bins: int
) -> tuple[Floats, Floats]:
    from scipy import special

    centres_M = (np.arange(bins) + 0.5) / bins
    mass_RM, gap_RM = np.zeros((2, groups_N.max() + 1, bins))
    step = _CELLS_AT_A_TIME // bins
    for start in range(0, len(groups_N), step):
        rows = slice(start, start + step)
        members_NM = special.softmax(-((confidence_N[rows, None] - centres_M) ** 2) / SOFTNESS, axis=1)
        cells = (groups_N[rows, None] * bins + np.arange(bins)).ravel()
        for sums_RM, values_NM in ((mass_RM, members_NM), (gap_RM, members_NM * gaps_N[rows, None])):
            sums_RM += np.bincount(cells, values_NM.ravel(), sums_RM.size).reshape(-1, bins)
    return mass_RM, gap_RM


def _norm(gaps_RM: Floats, shares_RM: Floats, p: float) -> Floats:
    return np.asarray(np.sum(shares_RM * np.abs(gaps_RM) ** p, axis=1) ** (1 / p))


def _debiased_ece(gaps_RM: Floats, shares_RM: Floats, sums: Sums, p: float) -> Floats:
    """Return the debiased ECE of Kumar et al. (2019), which is defined for p of 1 and 2."""
    from scipy import special

    accuracy_RM = sums.correct_RM / np.maximum(sums.count_RM, 1)
    spread_RM = np.maximum(accuracy_RM * (1 - accuracy_RM), 0)
    if p == 2:
        squares_RM = np.where(sums.count_RM < 2, 0, gaps_RM**2 - spread_RM / (sums.count_RM - 1))
        return np.asarray(np.sqrt(np.maximum(np.sum(shares_RM * squares_RM, axis=1), 0)))
    if p != 1:
        return np.full(len(gaps_RM), np.nan)
    # They redraw each bin's accuracy from a normal distribution. This is the exact mean of such draws.
    error_RM = np.sqrt(spread_RM / np.maximum(sums.count_RM, 1))
    z_RM = gaps_RM / np.maximum(error_RM, 1e-100) / math.sqrt(2)
    redrawn_RM = error_RM * math.sqrt(2 / math.pi) * np.exp(-(z_RM**2)) + gaps_RM * special.erf(z_RM)
    return np.asarray(np.maximum(np.sum(shares_RM * (2 * gaps_RM - redrawn_RM), axis=1), 0))


def _smooth_ece(gap_RK: Floats) -> Floats:
    """Return the smooth ECE, at the bandwidth that equals the result (Błasiok and Nakkiran 2024)."""
    from scipy import fft

    # Smoothing with a Gaussian that is reflected at 0 and 1 scales each term of the cosine series.
    series_RK = fft.dct(gap_RK)

    def error_at(bandwidth_R: Floats) -> Floats:
        damping_RK = np.exp(-((np.pi * np.arange(_GRID) * bandwidth_R[:, None]) ** 2) / 2)
        return np.asarray(np.abs(fft.idct(series_RK * damping_RK)).sum(axis=1))

    low_R, high_R = np.zeros(len(gap_RK)), np.ones(len(gap_RK))
    for _ in range(_BISECTIONS):
        middle_R = (low_R + high_R) / 2
        is_narrow_R = error_at(middle_R) > middle_R
        low_R, high_R = np.where(is_narrow_R, middle_R, low_R), np.where(is_narrow_R, high_R, middle_R)
    return error_at(high_R)
