"""Which examples each step sees: a pure function of seed and step, so a step number is the data position."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class BatchOrder:
    """An epoch is as many draws as there are rows. `shares` says how many fall to each source."""

    def __init__(
        self, sizes: Sequence[int], shares: Sequence[float] | None, batch_size: int, seed: int
    ) -> None:
        self._sizes = sizes
        self.draws = list(sizes) if shares is None else _apportion(sum(sizes), shares)
        self._batch_size = batch_size
        self._seed = seed
        self._held_epoch = -1
        self.steps_per_epoch = math.ceil(sum(sizes) / batch_size)

    def steps(self, epochs: float) -> int:
        return math.ceil(round(epochs * self.steps_per_epoch, 6))

    def batch(self, step: int) -> NDArray[np.int64]:
        """The (source, row) pairs of the step that follows `step` finished ones."""
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._held_epoch:
            self._held_epoch, self._held = epoch, self._epoch(epoch)
        return self._held[position * self._batch_size : (position + 1) * self._batch_size]

    def _epoch(self, epoch: int) -> NDArray[np.int64]:
        parts = [
            np.column_stack([np.full(draws, source), self._rows(source, epoch * draws, draws)])
            for source, draws in enumerate(self.draws)
            if draws
        ]
        return np.random.default_rng([self._seed, 0, epoch]).permutation(np.concatenate(parts))

    def _rows(self, source: int, start: int, count: int) -> NDArray[np.int64]:
        """A stretch of the source's endless run of shuffles, so rows left out of one epoch come next."""
        size = self._sizes[source]
        shuffles = [
            np.random.default_rng([self._seed, 1 + source, lap]).permutation(size)
            for lap in range(start // size, math.ceil((start + count) / size))
        ]
        return np.concatenate(shuffles)[start % size :][:count]


def _apportion(total: int, shares: Sequence[float]) -> list[int]:
    boundaries = np.round(np.cumsum([0, *shares]) / sum(shares) * total)
    return [int(count) for count in np.diff(boundaries)]
