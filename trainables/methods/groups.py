"""What the methods that reweight groups of examples share.

Names end in their shape: B examples of a batch, N of the training data, G groups.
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
    """The examples of the sources that a fit draws from, one source after another."""

    def __init__(self, training: Mapping[str, Examples], draws: Sequence[int], model_folder: Path) -> None:
        self._model_folder = model_folder
        self.sources = [name for name, drawn in zip(training, draws, strict=True) if drawn]
        self.examples = [training[name] for name in self.sources]
        self._shares = np.array([drawn / sum(draws) for drawn in draws if drawn])

    @cached_property
    def texts(self) -> Examples:
        """Without the copies that augmentation has added."""
        return concatenate_examples([each.head(len(each) - each.copies) for each in self.examples])

    @cached_property
    def origins_N(self) -> NDArray[np.int64]:
        """Each example's place among the `texts`."""
        starts = np.cumsum([0, *(len(each) - each.copies for each in self.examples)])
        return np.concatenate(
            [start + each.origins() for start, each in zip(starts, self.examples, strict=False)]
        )

    @property
    def tokens_N(self) -> NDArray[np.int64]:
        """How many a language model predicts in each example."""
        return np.concatenate([each.lengths - 1 for each in self.examples])

    @cached_property
    def fingerprint(self) -> str:
        return of_arrays(self.texts.tokens, self.texts.lengths)

    @cached_property
    def sources_N(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.sources)), list(map(len, self.examples)))

    @cached_property
    def shares_N(self) -> NDArray[np.float64]:
        """Each example's chance in a draw."""
        return np.asarray(self._shares / np.bincount(self.sources_N))[self.sources_N]

    @property
    def vocabulary(self) -> int:
        return len(self._tokenizer)

    def words(self, tokens: Sequence[int]) -> list[str]:
        """Those of the tokens that read as words."""
        texts = (str(self._tokenizer.decode([token], skip_special_tokens=True)).strip() for token in tokens)
        return list(
            dict.fromkeys(text for text in texts if text.isalnum() and (len(text) > 2 or not text.isascii()))
        )

    def group(self, name: str, members_N: NDArray[np.bool_]) -> Group:
        by_source = np.bincount(self.sources_N[members_N], self.shares_N[members_N])
        domains = {
            self.sources[at]: float(by_source[at] / by_source.sum()) for at in np.argsort(-by_source)[:3]
        }
        return Group(
            name=name,
            share=float(by_source.sum()),
            domains={domain: share for domain, share in domains.items() if share},
            words=[],
            baseline=None,
        )

    @cached_property
    def _tokenizer(self) -> PreTrainedTokenizerBase:
        return load_tokenizer(self._model_folder)


def group_losses(
    totals_B: torch.Tensor, sizes_B: torch.Tensor, groups_B: torch.Tensor, groups: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each group's loss for a unit of size, 0 if it is absent, and whether it is present."""
    totals_G, sizes_G = (
        totals_B.new_zeros(groups).index_add(0, groups_B, v_B) for v_B in (totals_B, sizes_B)
    )
    return totals_G / sizes_G.clamp(min=1), sizes_G > 0


def group_metrics(
    groups: Sequence[Group], losses_G: torch.Tensor, weights_G: torch.Tensor, seen_G: torch.Tensor
) -> dict[str, float]:
    metrics = {}
    for group, loss, weight, seen in zip(
        groups, *(v.tolist() for v in (losses_G, weights_G, seen_G)), strict=True
    ):
        metrics[group_metric(group, "weight")] = weight
        if seen:
            metrics[group_metric(group, "loss")] = loss
    return metrics
