"""Tokenised examples, in flat arrays that Ray's object store shares without copying."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # training needs only torch and transformers
    import pyarrow as pa


class Example(NamedTuple):
    tokens: NDArray[np.int32]
    segments: NDArray[np.int8] | None  # which text of a pair each token is from, if the model asks
    target: Any  # the task's own


@dataclass(frozen=True)
class Examples:
    row_ids: NDArray[np.int64]
    targets: NDArray[Any]
    lengths: NDArray[np.int64]
    ends: NDArray[np.int64]
    tokens: NDArray[np.int32]
    segments: NDArray[np.int8] | None = None
    notices: Sequence[str] = ()  # each continues a sentence that starts with the split's name
    copies: int = 0  # how many at the end augmentation has added, each with the id of its row

    @staticmethod
    def of(
        rows: pa.Table, arrays: Mapping[str, NDArray[Any]], targets: NDArray[Any], notices: Sequence[str] = ()
    ) -> Examples:
        """One example for each row."""
        lengths = arrays["lengths"]
        row_ids = rows["row_id"].to_numpy()
        return Examples(
            row_ids, targets, lengths, np.cumsum(lengths), arrays["tokens"], arrays.get("segments"), notices
        )

    def head(self, count: int) -> Examples:
        """The first examples, with no more than training needs."""
        end = self.ends[count - 1]
        return Examples(
            self.row_ids[:count],
            self.targets[:count],
            self.lengths[:count],
            self.ends[:count],
            self.tokens[:end],
            None if self.segments is None else self.segments[:end],
        )

    def first_of_each_row(self) -> NDArray[np.int64]:
        """A long row is cut into several examples."""
        return np.flatnonzero(np.append(True, np.diff(self.row_ids)))

    def origins(self) -> NDArray[np.int64]:
        """For each example its own index, or for a copy that of the original which is nearest to it."""
        originals, places = len(self) - self.copies, np.arange(len(self))
        firsts = self.first_of_each_row()
        within = places - np.repeat(firsts, np.diff(firsts, append=len(self)))
        first, end = (
            np.searchsorted(self.row_ids[:originals], self.row_ids, side) for side in ("left", "right")
        )
        return np.where(places < originals, places, np.minimum(first + within, end - 1))

    def keys(self) -> NDArray[np.int64]:
        """For each example a number that only those with the same tokens share."""
        digests = (
            blake2b(self.tokens[self.span(at)].tobytes(), digest_size=8).digest() for at in range(len(self))
        )
        return np.frombuffer(b"".join(digests), "<i8")

    def row_keys(self) -> NDArray[np.int64]:
        return self.keys()[self.first_of_each_row()]

    def span(self, index: int) -> slice:
        return slice(self.ends[index] - self.lengths[index], self.ends[index])

    def __len__(self) -> int:
        return len(self.row_ids)

    def __getitem__(self, index: int) -> Example:
        span = self.span(index)
        return Example(
            self.tokens[span], None if self.segments is None else self.segments[span], self.targets[index]
        )


# Split name, then domain name.
Splits = Mapping[str, Mapping[str, Examples]]


def concatenate_examples(parts: Sequence[Examples]) -> Examples:
    """Their tokens without gaps, and the first number of each target."""
    lengths = np.concatenate([part.lengths for part in parts])
    return Examples(
        np.concatenate([part.row_ids for part in parts]),
        np.concatenate([part.targets.reshape(len(part), -1)[:, 0] for part in parts]),
        lengths,
        np.cumsum(lengths),
        np.concatenate([part.tokens[part.span(at)] for part in parts for at in range(len(part))]),
    )


def with_training(splits: Splits, training: Mapping[str, Examples]) -> Splits:
    return {**splits, "train": {**splits.get("train", {}), **training}}


def flatten_encoding(encoded: Mapping[str, Sequence[Sequence[int]]]) -> dict[str, NDArray[Any]]:
    """A tokeniser's lists as `lengths`, `tokens` and, where it gives them, `segments`."""
    arrays: dict[str, NDArray[Any]] = {
        "lengths": np.fromiter(map(len, encoded["input_ids"]), np.int64),
        "tokens": np.fromiter(chain.from_iterable(encoded["input_ids"]), np.int32),
    }
    if "token_type_ids" in encoded:
        arrays["segments"] = np.fromiter(chain.from_iterable(encoded["token_type_ids"]), np.int8)
    return arrays


def cut_notices(is_cut: NDArray[np.bool_], noun: str, limit: str) -> list[str]:
    """Return a notice of the share of rows that are longer than the model reads, if there are any."""
    if not is_cut.any():
        return []
    share = f"{is_cut.mean():.0%}" if is_cut.mean() >= 0.01 else "under 1%"
    return [f"has {is_cut.sum():,} of its {len(is_cut):,} {noun} ({share}) cut at {limit}."]


def batches_by_length(lengths: NDArray[np.int64], batch_size: int) -> list[NDArray[np.int64]]:
    """Indices for evaluation, in batches that need little padding."""
    return np.split(np.argsort(lengths, kind="stable"), range(batch_size, len(lengths), batch_size))
