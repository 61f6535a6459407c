"""Choosing the rows to label: a random sample within strata of predicted class and confidence.

Files that users have labelled are checked against these choices, so the same predictions must give the same
rows in every release. Array names end in their shape: N rows, C classes, H strata.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.forecasts import Floats

LEAST_SAMPLE, MOST_SAMPLE = 20, 10_000

_STRATA = 6
_OWN_CLASSES, _LEAST_CLASS_SHARE = 3, 0.02  # The other predicted classes share their strata.
_LEAST_IN_A_STRATUM = 2  # A variance needs two rows.
_UNSEEN_ERROR = 0.1  # Under a shift, even the surest rows are wrong about this often.


@dataclass(frozen=True)
class Strata:
    of_row_N: NDArray[np.int64]
    shares_H: Floats  # These are the strata's shares of a sample.

    @staticmethod
    def of(p_NC: Floats, by_class: bool) -> "Strata":
        """A stratum's share grows with its size and with the spread of its errors (Neyman allocation)."""
        confidence_N = p_NC.max(axis=1).round(6)
        groups_N = _class_groups(p_NC.argmax(axis=1)) if by_class else np.zeros(len(p_NC), np.int64)
        of_row_N = np.zeros(len(p_NC), np.int64)
        shares: list[float] = []
        for group in np.unique(groups_N):
            rows = np.flatnonzero(groups_N == group)
            rows = rows[np.argsort(confidence_N[rows], kind="stable")]
            levels = np.clip(round(_STRATA * len(rows) / len(p_NC)), 1, len(rows))
            for members in np.array_split(rows, levels):
                of_row_N[members] = len(shares)
                error = min(_UNSEEN_ERROR + 1 - confidence_N[members].mean(), 0.5)
                shares.append(len(members) * np.sqrt(error * (1 - error)))
        return Strata(of_row_N, np.array(shares) / sum(shares))

    def draw(
        self, count: int, labelled: Sequence[int] = (), taken: Sequence[int] = (), seed: int = 0
    ) -> list[int]:
        """Return up to `count` more rows, which complete the `labelled` ones and are not among `taken`.

        The first rows of a larger sample are those of a smaller one.
        """
        # Unlike NumPy's newer generators, this one gives the same numbers in every version.
        order = np.random.RandomState(seed).permutation(len(self.of_row_N))
        order = order[~np.isin(order, [*labelled, *taken])]
        counts_H = np.bincount(self.of_row_N[list(labelled)], minlength=len(self.shares_H))
        turns = np.empty(len(order))
        for stratum, share in enumerate(self.shares_H):
            is_member = self.of_row_N[order] == stratum
            places = counts_H[stratum] + np.arange(is_member.sum())
            turns[is_member] = np.where(places < _LEAST_IN_A_STRATUM, 0, (places + 0.5) / share)
        return list(order[np.argsort(turns, kind="stable")[:count]].tolist())


def _class_groups(predicted_N: NDArray[np.int64]) -> NDArray[np.int64]:
    counts_C = np.bincount(predicted_N)
    commonest = np.argsort(-counts_C, kind="stable")[:_OWN_CLASSES]
    own = commonest[counts_C[commonest] >= _LEAST_CLASS_SHARE * len(predicted_N)]
    return np.where(np.isin(predicted_N, own), predicted_N, -1)
