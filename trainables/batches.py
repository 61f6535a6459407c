"""The host's half of a training step: choosing its examples and turning them into arrays.

The order of the data depends only on the seed and the step, so a checkpoint needs no more than the step.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.class_weights import example_weights
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.examples import Example, Examples, Splits
from shiftsweep.trainables.masking import Masker
from shiftsweep.trainables.running.runner import Arrays, Runner, add_prefix

UNLABELLED = "unlabelled/"  # This is the prefix of the unlabelled examples' arrays.

Pairs = NDArray[np.int64]  # Each pair is the index of a domain and the index of an example in it.


def draws_per_epoch(sizes: Sequence[int], shares: Sequence[float] | None) -> list[int]:
    """Return how many examples an epoch draws from each source. They add up to the number of examples."""
    if shares is None:
        return list(sizes)
    boundaries = np.round(np.cumsum([0, *shares]) / sum(shares) * sum(sizes))
    return [int(count) for count in np.diff(boundaries)]


class BatchOrder:
    """The seeded order of the examples. A step's batch follows from its number, so resuming is exact."""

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


class Batch(NamedTuple):
    """The (domain, example) indices of one step."""

    labelled: Pairs
    unlabelled: Pairs
    step: int = 0

    def split(self, count: int) -> list["Batch"]:
        """Return up to `count` micro-batches, each with examples of every kind that this batch has."""
        count = min(count, len(self.labelled), len(self.unlabelled) or count)
        parts = zip(np.array_split(self.labelled, count), np.array_split(self.unlabelled, count), strict=True)
        return [Batch(labelled, unlabelled, self.step) for labelled, unlabelled in parts]


class Batches:
    """The batches of a fit, and their arrays on the host."""

    def __init__(self, config: TrialConfig, fit: Fit, splits: Splits, masker: Masker | None = None) -> None:
        self._task, settings = config.task, config.settings
        self._masker, self._masking_seed = masker, derived_seed(settings.seed, "masking")
        self.training = {source: splits["train"][source] for source in fit.sources}
        self._labelled = list(self.training.values())
        self.sizes = [len(examples) for examples in self._labelled]
        self.order = BatchOrder(self.sizes, fit.shares, settings.batch_size, settings.seed)
        # `TrainingData` numbers the examples of the sources that are drawn from, one source after another.
        self._starts = np.cumsum([0, *np.where(self.order.draws, self.sizes, 0)])
        self._weights = [examples.weights for examples in self._labelled]
        if settings.class_weights != "none" and fit.sources and self._task.class_names(fit.sources[0]):
            by_class = example_weights(
                settings.class_weights, self._task, config.domains, self.training, self.order.draws
            )
            for source, (own, of_class) in enumerate(zip(self._weights, by_class, strict=True)):
                self._weights[source] = of_class if own is None else own * of_class
        self._has_weights = any(weights is not None for weights in self._weights)

        self._unlabelled = [splits["unlabelled"][domain] for domain in fit.unlabelled]
        sizes = [len(examples) for examples in self._unlabelled]
        equal_shares = [1.0] * len(sizes) if sizes else None
        seed = derived_seed(settings.seed, "unlabelled")
        self._unlabelled_order = BatchOrder(sizes, equal_shares, settings.batch_size, seed)
        domains = list(dict.fromkeys((*fit.sources, *fit.unlabelled)))
        self._unlabelled_groups = np.array([domains.index(domain) for domain in fit.unlabelled])

    def at_step(self, step: int) -> Batch:
        labelled = self.order.batch(step)
        return Batch(labelled, self._unlabelled_order.batch(step) if self._unlabelled else labelled[:0], step)

    def shortest(self, count: int) -> Batch:
        """Return a few short examples of the first step, of different lengths if it has any."""
        labelled, unlabelled, _ = self.at_step(0)
        labelled = _shortest(self._labelled, labelled, count)
        return Batch(labelled, _shortest(self._unlabelled, unlabelled, count))

    def count_tokens(self, batch: Batch) -> int:
        return sum(_lengths(self._labelled, batch.labelled) + _lengths(self._unlabelled, batch.unlabelled))

    def arrays(self, runner: Runner, batch: Batch) -> Arrays:
        sources_B, indices_B = batch.labelled.T
        examples = [self._example(source, index, batch.step) for source, index in batch.labelled]
        arrays = self._task.arrays(runner, examples)
        arrays |= {"groups": sources_B, "examples": self._starts[sources_B] + indices_B}
        if self._has_weights:
            arrays["weights"] = np.ones(len(sources_B), np.float32)
            for row, (source, index) in enumerate(batch.labelled):
                if (weights := self._weights[source]) is not None:
                    arrays["weights"][row] = weights[index]
        if self._unlabelled:
            examples = [self._unlabelled[domain][index] for domain, index in batch.unlabelled]
            groups = self._unlabelled_groups[batch.unlabelled[:, 0]]
            arrays |= add_prefix(UNLABELLED, self._task.arrays(runner, examples) | {"groups": groups})
        return arrays

    def _example(self, source: int, index: int, step: int) -> Example:
        example = self._labelled[source][index]
        if not self._masker:
            return example
        rng = np.random.default_rng([self._masking_seed, step, source, index])
        return self._task.masked(example, self._masker, rng)


def _lengths(domains: list[Examples], pairs: Pairs) -> list[int]:
    return [int(domains[domain].lengths[index]) for domain, index in pairs]


def _shortest(domains: list[Examples], pairs: Pairs, count: int) -> Pairs:
    _, first_of_each_length = np.unique(_lengths(domains, pairs), return_index=True)
    return pairs[np.sort(first_of_each_length[:count])] if len(first_of_each_length) > 1 else pairs[:count]
