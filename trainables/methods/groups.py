"""Helpers for the methods that reweight groups of examples.

Tensor names end in their shape: B examples of a batch, N of the training data, G groups.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from shiftsweep.infra.fingerprints import of_arrays
from shiftsweep.trainables.config import Group, group_metric
from shiftsweep.trainables.examples import Examples, concatenate_examples
from shiftsweep.trainables.tokenizers import load_tokenizer


class TrainingData:
    """The examples of the sources that a stage draws from, one source after another."""

    def __init__(self, training: Mapping[str, Examples], draws: Sequence[int], model_folder: Path) -> None:
        self._model_folder = model_folder
        self.sources = [name for name, count in zip(training, draws, strict=True) if count]
        self.examples = [training[name] for name in self.sources]
        self._shares = np.array([count / sum(draws) for count in draws if count])

    @cached_property
    def texts(self) -> Examples:
        """Return the examples without the copies that augmentation has added."""
        return concatenate_examples([source.head(len(source) - source.copies) for source in self.examples])

    @cached_property
    def origins_N(self) -> NDArray[np.int64]:
        """Return the index in `texts` of each example, or of the original that it is a copy of."""
        origins, start = [], 0
        for source in self.examples:
            origins.append(start + source.origins())
            start += len(source) - source.copies
        return np.concatenate(origins)

    @property
    def tokens_N(self) -> NDArray[np.int64]:
        """Return the number of tokens that a language model predicts in each example."""
        return np.concatenate([source.lengths - 1 for source in self.examples])

    @cached_property
    def fingerprint(self) -> str:
        return of_arrays(self.texts.tokens, self.texts.lengths)

    @cached_property
    def sources_N(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.sources)), [len(source) for source in self.examples])

    @cached_property
    def shares_N(self) -> NDArray[np.float64]:
        """Return each example's probability of being drawn."""
        return np.asarray(self._shares / np.bincount(self.sources_N))[self.sources_N]

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return load_tokenizer(self._model_folder)

    def words(self, tokens: Sequence[int]) -> list[str]:
        """Return the distinct words among the tokens, without punctuation and short fragments."""
        texts = [str(self.tokenizer.decode([token], skip_special_tokens=True)).strip() for token in tokens]
        words = [text for text in texts if text.isalnum() and (len(text) > 2 or not text.isascii())]
        return list(dict.fromkeys(words))

    def describe_group(self, name: str, members_N: NDArray[np.bool_]) -> Group:
        shares = np.bincount(self.sources_N[members_N], self.shares_N[members_N])
        largest = [source for source in np.argsort(-shares)[:3] if shares[source]]
        domains = {self.sources[source]: float(shares[source] / shares.sum()) for source in largest}
        return Group(name=name, share=float(shares.sum()), domains=domains, words=[], baseline=None)


def group_losses(
    totals_B: torch.Tensor, sizes_B: torch.Tensor, groups_B: torch.Tensor, group_count: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each group's loss for a unit of size, which is 0 if it is absent, and whether it is present."""
    totals_G = totals_B.new_zeros(group_count).index_add(0, groups_B, totals_B)
    sizes_G = totals_B.new_zeros(group_count).index_add(0, groups_B, sizes_B)
    return totals_G / sizes_G.clamp(min=1), sizes_G > 0


def group_metrics(
    groups: Sequence[Group], losses_G: torch.Tensor, weights_G: torch.Tensor, seen_G: torch.Tensor
) -> dict[str, float]:
    losses, weights, seen = losses_G.tolist(), weights_G.tolist(), seen_G.tolist()
    metrics = {}
    for index, group in enumerate(groups):
        metrics[group_metric(group, "weight")] = weights[index]
        if seen[index]:
            metrics[group_metric(group, "loss")] = losses[index]
    return metrics
