"""The host's half of a training step: which examples it has, and their arrays."""

import numpy as np
from numpy.typing import NDArray

from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.config import Fit, TrialConfig
from shiftsweep.trainables.examples import Examples, Splits
from shiftsweep.trainables.running.runner import Arrays, Runner
from shiftsweep.trainables.sampling import BatchOrder
from shiftsweep.trainables.update import UNLABELLED

Pairs = NDArray[np.int64]  # a domain's index and a row, for each example


class Batches:
    def __init__(self, job: TrialConfig, fit: Fit, splits: Splits) -> None:
        self._task, settings = job.task, job.settings
        self.training = {source: splits["train"][source] for source in fit.sources}
        self._labelled = list(self.training.values())
        self._weights = [examples.weights for examples in self._labelled]
        self.sizes = tuple(map(len, self._labelled))
        self.order = BatchOrder(self.sizes, fit.shares, settings.batch_size, settings.seed)
        self._starts = np.cumsum([0, *np.multiply(self.sizes, np.array(self.order.draws) > 0)])
        self._unlabelled = [splits["unlabelled"][domain] for domain in fit.unlabelled]
        self._unlabelled_order = BatchOrder(
            tuple(map(len, self._unlabelled)),
            [1.0] * len(fit.unlabelled) or None,
            settings.batch_size,
            derived_seed(settings.seed, "unlabelled"),
        )
        domains = list(dict.fromkeys((*fit.sources, *fit.unlabelled)))
        self._unlabelled_groups = np.array([domains.index(domain) for domain in fit.unlabelled])

    def pairs(self, step: int) -> list[Pairs]:
        """Of the labelled examples, then of any unlabelled ones."""
        return [order.batch(step) for order in (self.order, self._unlabelled_order) if order.steps_per_epoch]

    def shortest(self, count: int) -> list[Pairs]:
        """A cheap part of the first step's, of different lengths where it has them."""
        return [
            own[np.sort(np.unique(_lengths(examples, own), return_index=True)[1][:count])]
            if len(set(_lengths(examples, own))) > 1
            else own[:count]
            for examples, own in zip((self._labelled, self._unlabelled), self.pairs(0), strict=False)
        ]

    def in_parts(self, pairs: list[Pairs], count: int) -> list[list[Pairs]]:
        split = (np.array_split(own, min(count, *map(len, pairs))) for own in pairs)
        return list(map(list, zip(*split, strict=True)))

    def tokens(self, pairs: list[Pairs]) -> int:
        return sum(
            sum(_lengths(*each)) for each in zip((self._labelled, self._unlabelled), pairs, strict=False)
        )

    def arrays(self, runner: Runner, pairs: list[Pairs]) -> Arrays:
        sources_B, rows_B = pairs[0].T
        arrays = self._task.arrays(runner, [self._labelled[source][row] for source, row in pairs[0]])
        arrays |= {"groups": sources_B, "examples": self._starts[sources_B] + rows_B}
        if any(weights is not None for weights in self._weights):
            arrays["weights"] = np.array(
                [
                    1.0 if self._weights[source] is None else self._weights[source][row]
                    for source, row in pairs[0]
                ],
                np.float32,
            )
        for own in pairs[1:]:
            more = self._task.arrays(runner, [self._unlabelled[domain][row] for domain, row in own])
            more["groups"] = self._unlabelled_groups[own[:, 0]]
            arrays |= {UNLABELLED + name: array for name, array in more.items()}
        return arrays


def _lengths(examples: list[Examples], pairs: Pairs) -> list[int]:
    return [int(examples[domain].lengths[row]) for domain, row in pairs]
