"""A row as one text, and seeded samples of those, for comparing domains."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from shiftsweep.infra.fingerprints import derived_seed

_COLUMNS = ("question", "text", "text_pair", "choices", "context")
_LONGEST = 2000  # characters, which is more than an encoder reads


def texts_of(rows: pa.Table) -> list[str]:
    columns = [rows[name].to_pylist() for name in _COLUMNS if name in rows.column_names]
    return [_joined(cells)[:_LONGEST] for cells in zip(*columns, strict=True)]


def sampled_texts(rows: pa.Table, count: int, seed: int = 0) -> list[str]:
    """In a random order. Two files of one length do not give the same lines."""
    chance = np.random.default_rng(derived_seed(seed, texts_of(rows.slice(0, 1))))
    return texts_of(rows.take(chance.permutation(len(rows))[:count]))


def _joined(cells: Iterable[str | list[str]]) -> str:
    return " ".join(cell if isinstance(cell, str) else " ".join(cell) for cell in cells if cell)
