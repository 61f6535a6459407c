"""A sweep's rows, ready to tokenise."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import domains_named
from shiftsweep.sweeps.data.splitting import identity
from shiftsweep.trainables.tasks.classes import Classes

TEXT_COLUMNS = ("text", "text_pair")
_ROWS_AT_A_TIME = 10_000  # stored fingerprints depend on it


@dataclass(frozen=True)
class Part:
    """One split of one domain."""

    split: str
    domain: str
    rows: pa.Table  # row_id, text, and the task's own columns
    origin: str  # how it was read, for the user

    @property
    def name(self) -> str:
        return f"{self.split}/{self.domain}"

    @cached_property
    def fingerprint(self) -> str:
        starts = range(0, len(self.rows), _ROWS_AT_A_TIME)
        return fingerprints.of_stream(self.rows.slice(at, _ROWS_AT_A_TIME).to_pydict() for at in starts)

    def class_counts(self) -> dict[str, int]:
        labels = self.rows["label"].to_pylist() if "label" in self.rows.column_names else []
        return dict(sorted(Counter(labels).items()))

    def identities(self) -> Iterator[str]:
        names = [
            name
            for name in (*TEXT_COLUMNS, "question", "context", "choices")
            if name in self.rows.column_names
        ]
        for batch in self.rows.select(names).to_batches(_ROWS_AT_A_TIME):
            for cells in batch.to_pylist():
                yield identity((cells[name] for name in (*TEXT_COLUMNS, "question") if name in cells), cells)


@dataclass(frozen=True)
class Corpus:
    parts: Sequence[Part]
    classes: Classes
    notices: Sequence[str]
    digests: Mapping[str, str] = field(default_factory=dict)  # of what each split was read from

    @property
    def domains(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.domain for part in self.parts))

    def sizes(self, split: str) -> dict[str, int]:
        """The number of rows of each domain that has this split."""
        return {part.domain: len(part.rows) for part in self.parts if part.split == split}

    def parts_of(self, split: str, domains: Collection[str]) -> list[Part]:
        return [part for part in self.parts if part.split == split and part.domain in domains]

    def domains_named(self, name: str, split: str) -> list[str]:
        """The domain `name`, or all that its `domain_column` gave, as long as they have the split."""
        named = domains_named(name, self.domains)
        if not (with_split := [domain for domain in named if domain in self.sizes(split)]):
            raise InputError(f"{name} has no {split} split. Give it one, or name another domain.")
        return with_split
