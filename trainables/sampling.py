"""The order of the training data. It depends only on the seed and the step, so a checkpoint needs no more."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def draws_per_epoch(sizes: Sequence[int], shares: Sequence[float] | None) -> list[int]:
    """Return how many examples an epoch draws from each source. They add up to the number of examples."""
    if shares is None:
        return list(sizes)
    boundaries = np.round(np.cumsum([0, *shares]) / sum(shares) * sum(sizes))
    return [int(count) for count in np.diff(boundaries)]


class BatchOrder:
    def __init__(
        self, sizes: Sequence[int], shares: Sequence[float] | None, batch_size: int, seed: int
    ) -> None:
        self._sizes, self._batch_size, self._seed = sizes, batch_size, seed
        self._epoch = -1
        self.draws = draws_per_epoch(sizes, shares)
        self.steps_per_epoch = math.ceil(sum(sizes) / batch_size)

    def steps(self, epochs: float) -> int:
        return math.ceil(round(epochs * self.steps_per_epoch, 6))

    def batch(self, step: int) -> NDArray[np.int64]:
        """Return the (source, example) pairs of the step that follows `step` finished ones."""
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._pairs = epoch, self._shuffle_epoch(epoch)
        return self._pairs[position * self._batch_size : (position + 1) * self._batch_size]

    def _shuffle_epoch(self, epoch: int) -> NDArray[np.int64]:
        pairs = [
            np.column_stack([np.full(draws, source), self._draw(source, epoch * draws, draws)])
            for source, draws in enumerate(self.draws)
            if draws
        ]
        return np.random.default_rng([self._seed, 0, epoch]).permutation(np.concatenate(pairs))

    def _draw(self, source: int, start: int, count: int) -> NDArray[np.int64]:
        """Slice an endless series of shuffles of a source, so that what one epoch leaves out comes next."""
        size = self._sizes[source]
        shuffles = [
            np.random.default_rng([self._seed, 1 + source, lap]).permutation(size)
            for lap in range(start // size, math.ceil((start + count) / size))
        ]
        return np.concatenate(shuffles)[start % size :][:count]
