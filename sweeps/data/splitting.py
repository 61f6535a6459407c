"""Seeded splits and samples that keep the classes' proportions.

Where a row goes depends only on the seed and its text, so the order of a file does not matter.
"""

import hashlib
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple


class Row(NamedTuple):
    row_id: int  # This is its position among the rows of its file, from 0.
    texts: tuple[str, ...]
    label: str | None
    cells: Mapping[str, Any] | None = None  # These are any other columns.

    def split_key(self) -> str:
        """Return a key that is equal for rows which must stay in one split."""
        return normalise(self.texts)

    def example_key(self) -> str:
        """Return a key that is equal for copies of an example, which must not be trained on and scored."""
        return self.split_key()


def take_out(
    domains: Mapping[str, Sequence[Row]], sizes: Mapping[str, float], seed: int
) -> dict[str, tuple[list[Row], list[Row]]]:
    """Split each domain into the rows that stay, and about `sizes[domain]` rows that are taken out.

    What rounding leaves over is carried to the next domain, class by class, so the rows taken from many
    small domains have the classes' overall proportions. Equal texts stay together, and one text always stays.
    """
    # However small the domains are, one row is taken if any can be.
    scale = max(1, 1 / (sum(sizes.values()) or 1))
    owed: dict[str, float] = defaultdict(float)
    splits = {}
    for name in sorted(domains):
        rows, taken = domains[name], []
        by_class = _groups_by_class(rows, f"split {seed}")
        for label, groups in by_class.items():
            owed[label] += scale * sizes[name] * sum(map(len, groups)) / len(rows)
        groups_left = sum(map(len, by_class.values()))
        while sum(owed.values()) >= 0.5 and groups_left > 1:
            label = max((label for label in by_class if by_class[label]), key=owed.__getitem__)
            group = by_class[label].popleft()
            taken += group
            owed[label] -= len(group)
            groups_left -= 1
        splits[name] = [row for groups in by_class.values() for group in groups for row in group], taken
    return splits


def down_sample(rows: Sequence[Row], limit: int | None, balance: bool, seed: int) -> list[Row]:
    """Return the kept rows in their file's order. A smaller limit keeps a subset of a larger one's rows."""
    if balance:
        smallest = min(Counter(row.label for row in rows).values())
        by_class = defaultdict(list)
        for row in chain(*_shuffled_groups(rows, f"sample {seed}")):
            by_class[row.label].append(row)
        rows = [row for members in by_class.values() for row in members[:smallest]]
    if limit is not None and limit < len(rows):
        rows = list(chain(*_shuffled_groups(rows, f"sample {seed}")))[:limit]
    return sorted(rows)


def _groups_by_class(rows: Sequence[Row], salt: str) -> dict[str, deque[list[Row]]]:
    """Group rows with the same text, and shuffle the groups within each class."""
    by_class = _digests_by_class(by_digest := _by_digest(rows, salt))
    return {label: deque(by_digest[digest] for digest in by_class[label]) for label in sorted(by_class)}


def _shuffled_groups(rows: Sequence[Row], salt: str) -> list[list[Row]]:
    """Group rows with the same text, and shuffle them so that every prefix has the classes in proportion."""
    by_class = _digests_by_class(by_digest := _by_digest(rows, salt))
    spread = sorted(
        ((rank + 0.5) / len(digests), digest)
        for digests in by_class.values()
        for rank, digest in enumerate(digests)
    )
    return [by_digest[digest] for _, digest in spread]


def _by_digest(rows: Sequence[Row], salt: str) -> dict[bytes, list[Row]]:
    by_digest = defaultdict(list)
    for row in rows:
        content = f"{salt}\0{row.split_key()}"
        by_digest[hashlib.blake2b(content.encode(), digest_size=16).digest()].append(row)
    return by_digest


def _digests_by_class(by_digest: Mapping[bytes, Sequence[Row]]) -> dict[str, list[bytes]]:
    by_class = defaultdict(list)
    for digest in sorted(by_digest):
        by_class[min(row.label or "" for row in by_digest[digest])].append(digest)
    return by_class


def normalise(texts: Iterable[str]) -> str:
    """Return a key that ignores the texts' case, spacing and Unicode form."""
    return unicodedata.normalize("NFC", "\0".join(" ".join(text.casefold().split()) for text in texts))
