"""Tokenised examples, held in flat arrays that Ray's object store shares without copying."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # Training needs only torch and transformers.
    import pyarrow as pa

NO_LABEL = -1

Fields = Mapping[str, NDArray[Any]]


class Example(NamedTuple):
    tokens: NDArray[np.int32]
    segments: NDArray[np.int8] | None
    target: Any
    fields: Fields = MappingProxyType({})
    token_fields: Fields = MappingProxyType({})


@dataclass(frozen=True)
class Examples:
    """The examples of one split of one domain. A long row may give several examples.

    Attributes:
        row_ids: The row that each example comes from.
        targets: Each example's target, as the task defines it: an integer, a float or a vector of either.
        lengths: The number of tokens in each example.
        ends: Where each example ends in `tokens`.
        tokens: The token ids of all examples, end to end.
        segments: The token type ids, if the model takes them.
        notices: Remarks for the user. Each continues a sentence that starts with the split's name.
        copies: The number of examples at the end that augmentation has added.
        weights: A factor on each example's training loss. None means 1 for every example.
        fields: Further arrays with an entry for each example, such as a label mask or soft labels.
        token_fields: Further arrays with an entry for each of `tokens`, such as tags.
    """

    row_ids: NDArray[np.int64]
    targets: NDArray[Any]
    lengths: NDArray[np.int64]
    ends: NDArray[np.int64]
    tokens: NDArray[np.int32]
    segments: NDArray[np.int8] | None = None
    notices: Sequence[str] = ()
    copies: int = 0
    weights: NDArray[np.floating] | None = None
    fields: Fields = field(default_factory=dict)
    token_fields: Fields = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, values in {"targets": self.targets, "weights": self.weights, **self.fields}.items():
            if values is not None and len(values) != len(self):
                raise ValueError(f"`{name}` has {len(values):,} entries for {len(self):,} examples.")

    @staticmethod
    def of(rows: pa.Table, arrays: Fields, targets: NDArray[Any], notices: Sequence[str] = ()) -> Examples:
        """Return one example for each row, from the arrays that `flatten_encoding` gives."""
        lengths = arrays["lengths"]
        row_ids = rows["row_id"].to_numpy()
        return Examples(
            row_ids, targets, lengths, np.cumsum(lengths), arrays["tokens"], arrays.get("segments"), notices
        )

    def head(self, count: int) -> Examples:
        """Return a view of the first examples, with only what training needs."""
        return self._subset(slice(count), slice(self.ends[count - 1]), self.ends[:count])

    def select(self, indices: NDArray[Any]) -> Examples:
        """Return the examples that an array of indices or a boolean mask selects, for training."""
        lengths = self.lengths[indices]
        ends = np.cumsum(lengths)
        token_indices = np.arange(lengths.sum()) + np.repeat(self.ends[indices] - ends, lengths)
        return self._subset(indices, token_indices, ends)

    def _subset(self, indices: Any, token_indices: Any, ends: NDArray[np.int64]) -> Examples:
        return Examples(
            self.row_ids[indices],
            self.targets[indices],
            self.lengths[indices],
            ends,
            self.tokens[token_indices],
            None if self.segments is None else self.segments[token_indices],
            weights=None if self.weights is None else self.weights[indices],
            fields=_index_fields(self.fields, indices),
            token_fields=_index_fields(self.token_fields, token_indices),
        )

    def first_of_each_row(self) -> NDArray[np.int64]:
        """Return the index of each row's first example."""
        return np.flatnonzero(np.append(True, np.diff(self.row_ids)))

    def origins(self) -> NDArray[np.int64]:
        """Return each example's own index, or for an augmented copy the index of its nearest original."""
        indices = np.arange(len(self))
        original_ids = self.row_ids[: len(self) - self.copies]
        row_starts = self.first_of_each_row()
        offsets = indices - np.repeat(row_starts, np.diff(row_starts, append=len(self)))
        first = np.searchsorted(original_ids, self.row_ids, "left")
        last = np.searchsorted(original_ids, self.row_ids, "right") - 1
        return np.where(indices < len(original_ids), indices, np.minimum(first + offsets, last))

    def keys(self) -> NDArray[np.int64]:
        """Return a hash of each example's tokens."""
        digests = [
            blake2b(self.tokens[self.span(index)].tobytes(), digest_size=8).digest()
            for index in range(len(self))
        ]
        return np.frombuffer(b"".join(digests), "<i8")

    def row_keys(self) -> NDArray[np.int64]:
        return self.keys()[self.first_of_each_row()]

    def span(self, index: int) -> slice:
        return slice(self.ends[index] - self.lengths[index], self.ends[index])

    def __len__(self) -> int:
        return len(self.row_ids)

    def __getitem__(self, index: int) -> Example:
        span = self.span(index)
        segments = None if self.segments is None else self.segments[span]
        fields, token_fields = _index_fields(self.fields, index), _index_fields(self.token_fields, span)
        return Example(self.tokens[span], segments, self.targets[index], fields, token_fields)


Splits = Mapping[str, Mapping[str, Examples]]  # The keys are the split's name and then the domain's.


def _index_fields(fields: Fields, index: Any) -> Fields:
    return {name: array[index] for name, array in fields.items()}


def stack_fields(rows: Sequence[Fields], width: int | None = None) -> dict[str, NDArray[Any]]:
    """Stack the fields of a batch's examples, padding token fields on the right to `width`.

    Padding, and a field that an example lacks, is `NO_LABEL` for integers, 0 for floats and False for masks.
    """
    stacked: dict[str, NDArray[Any]] = {}
    for index, row in enumerate(rows):
        for name, values in row.items():
            if name not in stacked:
                shape = values.shape if width is None else (width, *values.shape[1:])
                padding = NO_LABEL if values.dtype.kind == "i" else 0
                stacked[name] = np.full((len(rows), *shape), padding, values.dtype)
            if width is None:
                stacked[name][index] = values
            else:
                stacked[name][index, : len(values)] = values
    return stacked


def concatenate_examples(parts: Sequence[Examples]) -> Examples:
    """Join examples without gaps between their tokens, keeping the first number of each target."""
    lengths = np.concatenate([part.lengths for part in parts])
    return Examples(
        np.concatenate([part.row_ids for part in parts]),
        np.concatenate([part.targets.reshape(len(part), -1)[:, 0] for part in parts]),
        lengths,
        np.cumsum(lengths),
        np.concatenate([part.tokens[part.span(index)] for part in parts for index in range(len(part))]),
    )


def with_training(splits: Splits, training: Mapping[str, Examples]) -> Splits:
    """Return the splits with the training examples of some domains replaced."""
    return {**splits, "train": {**splits.get("train", {}), **training}}


def flatten_encoding(encoding: Mapping[str, Sequence[Sequence[int]]]) -> dict[str, NDArray[Any]]:
    """Return a tokeniser's lists as `lengths`, `tokens` and, if it has token types, `segments`."""
    arrays: dict[str, NDArray[Any]] = {
        "lengths": np.fromiter(map(len, encoding["input_ids"]), np.int64),
        "tokens": np.fromiter(chain.from_iterable(encoding["input_ids"]), np.int32),
    }
    if "token_type_ids" in encoding:
        arrays["segments"] = np.fromiter(chain.from_iterable(encoding["token_type_ids"]), np.int8)
    return arrays


def cut_notices(is_cut: NDArray[np.bool_], noun: str, limit: str) -> list[str]:
    """Return a notice of the share of rows that are longer than the model reads, if there are any."""
    if not is_cut.any():
        return []
    share = f"{is_cut.mean():.0%}" if is_cut.mean() >= 0.01 else "under 1%"
    return [f"has {is_cut.sum():,} of its {len(is_cut):,} {noun} ({share}) cut at {limit}."]


def batches_by_length(lengths: NDArray[np.int64], batch_size: int) -> list[NDArray[np.int64]]:
    """Return the indices of evaluation batches, sorted by length so that they need little padding."""
    return np.split(np.argsort(lengths, kind="stable"), range(batch_size, len(lengths), batch_size))
