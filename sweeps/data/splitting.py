"""Seeded splits and samples that keep the classes' proportions.

A row's fate follows from the seed and its text, so the order of a file does not matter.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 2000


class Row(NamedTuple):
    row_id: int  # its position among the rows of its file, from 0
    texts: tuple[str, ...]  # rows that share them stay in one split
    label: str | None
    cells: Mapping[str, object] | None = None  # any other columns


def hold_out(rows: Sequence[Row], seed: int) -> dict[str, list[Row]]:
    size = min(_HELD_OUT_SHARE * len(rows), _MOST_HELD_OUT)
    return _split(rows, seed, {"validation": size})


def split_three_ways(rows: Sequence[Row], seed: int) -> dict[str, list[Row]]:
    size = _HELD_OUT_SHARE * len(rows)
    return _split(rows, seed, {"validation": size, "test": size})


def down_sample(rows: Sequence[Row], limit: int | None, balance: bool, seed: int) -> list[Row]:
    """The rows that are kept, in their file's order. A smaller limit keeps a subset of a larger one's."""
    if balance:
        smallest = min(Counter(row.label for row in rows).values())
        by_class = defaultdict(list)
        for row in chain(*_shuffled_groups(rows, f"sample {seed}")):
            by_class[row.label].append(row)
        rows = [row for members in by_class.values() for row in members[:smallest]]
    if limit is not None and limit < len(rows):
        rows = list(chain(*_shuffled_groups(rows, f"sample {seed}")))[:limit]
    return sorted(rows)


def _split(rows: Sequence[Row], seed: int, sizes: dict[str, float]) -> dict[str, list[Row]]:
    """The named splits at their sizes, and the rest as `train`, which is empty if there are too few."""
    groups = iter(_shuffled_groups(rows, f"split {seed}"))
    held: dict[str, list[Row]] = {name: [] for name in sizes}
    for name, size in sizes.items():
        while len(held[name]) < max(1, round(size)) and (group := next(groups, None)):
            held[name] += group
    return {"train": list(chain(*groups)), **held}


def _shuffled_groups(rows: Sequence[Row], salt: str) -> list[list[Row]]:
    """Rows with the same text, together. Every stretch from the start has the classes in proportion."""
    by_digest = defaultdict(list)
    for row in rows:
        content = f"{salt}\0{identity(row.texts, row.cells or {})}"
        by_digest[hashlib.blake2b(content.encode(), digest_size=16).digest()].append(row)
    by_class = defaultdict(list)
    for digest in sorted(by_digest):
        by_class[min(row.label or "" for row in by_digest[digest])].append(digest)
    spread = sorted(
        ((rank + 0.5) / len(digests), digest)
        for digests in by_class.values()
        for rank, digest in enumerate(digests)
    )
    return [by_digest[digest] for _, digest in spread]


def identity(texts: Iterable[str], cells: Mapping[str, Any]) -> str:
    """What makes two rows the same, whatever their letter case, spacing and order of choices."""
    parts = (*texts, cells["context"], *sorted(cells["choices"])) if "choices" in cells else texts
    return "\0".join(" ".join(part.casefold().split()) for part in parts)
