"""A sweep's rows, ready to tokenise."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.infra.names import domains_named
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.trainables.tasks.classes import Classes

TEXT_COLUMNS = ("text", "text_pair")
_ROWS_AT_A_TIME = 10_000  # Stored fingerprints depend on this number.
_LONGEST_TEXT = 2000  # An encoder reads fewer characters than this.


@dataclass(frozen=True)
class Part:
    """One split of one domain."""

    split: str
    domain: str
    rows: pa.Table  # It has `row_id`, `text` and the task's own columns.
    origin: str  # This tells the user how it was read.
    is_added: bool = False  # If true, this is a test split that `evaluate` has added after the search.

    @property
    def name(self) -> str:
        return f"{self.split}/{self.domain}"

    @cached_property
    def fingerprint(self) -> str:
        starts = range(0, len(self.rows), _ROWS_AT_A_TIME)
        return fingerprints.of_stream(self.rows.slice(start, _ROWS_AT_A_TIME).to_pydict() for start in starts)

    def class_counts(self) -> dict[str, int]:
        """Count each class, or each label or type of entity where a row has a list of those."""
        counts: Counter[str] = Counter()
        for label in self.rows["label"].to_pylist() if "label" in self.rows.column_names else ():
            if isinstance(label, list):
                counts.update(item["type"] if isinstance(item, dict) else item for item in label)
            elif isinstance(label, str):
                counts[label] += 1
        return dict(sorted(counts.items()))

    @property
    def has_one_class_a_row(self) -> bool:
        return "label" in self.rows.column_names and isinstance(self.rows["label"][0].as_py(), str)

    def example_keys(self, row_class: type[Row]) -> Iterator[str]:
        for batch in self.rows.to_batches(_ROWS_AT_A_TIME):
            for cells in batch.to_pylist():
                texts = tuple(cells[name] for name in TEXT_COLUMNS if name in cells)
                yield row_class(cells["row_id"], texts, None, cells).example_key()


@dataclass(frozen=True)
class Corpus:
    parts: Sequence[Part]
    classes: Classes
    notices: Sequence[str]
    digests: Mapping[str, str] = field(default_factory=dict)  # These are of each split's files.

    @property
    def domains(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.domain for part in self.parts))

    def sizes(self, split: str) -> dict[str, int]:
        """Return the number of rows of each domain that has this split."""
        return {part.domain: len(part.rows) for part in self.parts if part.split == split}

    def parts_of(self, split: str, domains: Collection[str]) -> list[Part]:
        return [part for part in self.parts if part.split == split and part.domain in domains]

    def with_added(self, added: "Corpus") -> "Corpus":
        """Return the corpus with those of the added splits that it does not have itself."""
        names = {part.name for part in self.parts}
        new = [part for part in added.parts if part.name not in names]
        new_domains = {part.domain for part in new} - set(self.domains)
        merges = {name: merge for name, merge in added.classes.merges.items() if name in new_domains}
        classes = Classes(self.classes.names, {**self.classes.merges, **merges})
        return replace(self, parts=[*self.parts, *new], classes=classes)

    def domains_named(self, name: str, split: str) -> list[str]:
        """Return the domain `name`, or all that its `domain_column` gave, if they have the split."""
        named = domains_named(name, self.domains)
        if not (with_split := [domain for domain in named if domain in self.sizes(split)]):
            raise InputError(f"{name} has no {split} split. Give it one, or name another domain.")
        return with_split


def texts_of(rows: pa.Table, columns: Sequence[str]) -> list[str]:
    """Return each row as one text, for comparing domains. A cell may hold a list of texts."""
    texts = []
    for row in rows.select([name for name in columns if name in rows.column_names]).to_pylist():
        cells = [cell if isinstance(cell, str) else " ".join(cell) for cell in row.values() if cell]
        texts.append(" ".join(cells)[:_LONGEST_TEXT])
    return texts


def sampled_texts(rows: pa.Table, columns: Sequence[str], count: int, seed: int = 0) -> list[str]:
    """Return texts in a random order. Two files of the same length do not give the same lines."""
    generator = np.random.default_rng(derived_seed(seed, texts_of(rows.slice(0, 1), columns)))
    return texts_of(rows.take(generator.permutation(len(rows))[:count]), columns)
