"""Detecting whether a sweep's data has changed since it began.

If it has not, the sweep goes on with its stored rows, even where a new sweep would prepare them differently.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import WHOLE_NUMBER, tidy
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import DomainSpec, Spec
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS, Corpus, Part
from shiftsweep.sweeps.data.digests import input_digests
from shiftsweep.sweeps.data.preparing import rows_by_domain
from shiftsweep.sweeps.data.reading import Reading, read_split
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.registry import find_task

_CHOOSING_KEYS = {"label_map", "limit", "balance", "seed"}
_USABLE_ROWS = re.compile(r"[\d,]+ of ([\d,]+) usable rows")
_LEAST_TEXTS_IN_A_DOMAIN = 3  # A folder may lack a smaller domain, as that could not be split.


def changed_inputs(
    document: Document, spec: Spec, base: Path, before: Spec, stored: Corpus
) -> list[tuple[str, str]]:
    """Return the domain and key of each split of the sweep file that may give other rows than it did.

    A split is compared by its digest, or by its rows where the folder has recorded no digest.
    """
    old, new = _choices(before), _choices(spec)
    if spec.task != before.task or spec.labels not in (None, before.labels):
        return list(new)
    digests = input_digests(spec, base)
    spec = spec.model_copy(update={"labels": before.labels})
    changed = []
    for name, key in {**old, **new}:
        if old.get((name, key)) != new.get((name, key)):
            is_same = False
        elif digest := stored.digests.get(f"{key}/{name}"):
            is_same = digests.get(f"{key}/{name}") == digest
        elif spec.domains[name].splits()[key].rows is not None:
            is_same = False  # The sweep began without this frame, so its rows are prepared and compared.
        else:
            parts = _parts_from(stored, name, key)
            is_same = _StoredSplit(document, spec, base, name, key, parts).is_in_its_file()
        if not is_same:
            changed.append((name, key))
    return changed


def _choices(spec: Spec) -> dict[tuple[str, str], object]:
    """Return the keys that decide which rows of a file go to which split, and under which label."""
    return {
        (name, key): [domain.domain_column, domain.merge, split.model_dump(include=_CHOOSING_KEYS)]
        for name, domain in spec.domains.items()
        for key, split in domain.splits().items()
    }


def _parts_from(stored: Corpus, name: str, key: str) -> list[Part]:
    """Return the parts that one split of the sweep file gave, with the rows that were held out of it."""
    of_domain = [part for part in stored.parts if part.domain == name]
    of_domain = of_domain or [part for part in stored.parts if part.domain.startswith(f"{name}.")]
    if key == "data":
        return [part for part in of_domain if part.split != "unlabelled"]
    train_files = {(part.domain, _file_of(part)) for part in of_domain if part.split == "train"}
    parts = []
    for part in of_domain:
        is_held_out = part.split == "validation" and (part.domain, _file_of(part)) in train_files
        if key == ("train" if is_held_out else part.split):
            parts.append(part)
    return parts


def _file_of(part: Part) -> str:
    return part.origin.partition(" usable rows of ")[2]


@dataclass(frozen=True)
class _StoredSplit:
    document: Document
    spec: Spec
    base: Path
    name: str
    key: str
    parts: Sequence[Part]

    def is_in_its_file(self) -> bool:
        """Return whether every stored row is still in its place, and no usable row has been added."""
        domain = self.spec.domains[self.name]
        as_recorded: dict[str, object] = {}
        if any("Windows-1252" in part.origin for part in self.parts):
            as_recorded["encoding"] = "cp1252"
        if any("one text a line" in part.origin for part in self.parts):
            as_recorded["header"] = ["text"]
        if self._matches(domain):
            return True
        return bool(as_recorded) and self._matches(domain.model_copy(update=as_recorded))

    def _matches(self, domain: DomainSpec) -> bool:
        try:
            reading, rows = self._read(domain, labelled=True)
        except InputError:
            return self._matches_but_for_labels(domain)
        if reading.rejected:
            return self._matches_but_for_labels(domain)
        return self._has_stored_rows(rows) and self._has_no_more(rows)

    def _matches_but_for_labels(self, domain: DomainSpec) -> bool:
        """Compare a file whose labels are now read differently. Each must still have one meaning."""
        try:
            _, rows = self._read(domain, labelled=False)
            reading = read_split(self.name, domain, self.key, self.base, find_task(self.spec.task, self.base))
            written = list(map(tidy, reading.cells("label"))) if "label" in reading.columns else None
        except InputError:
            return False
        if not self._has_stored_rows(rows):
            return False
        if written is None:
            return self._has_no_more(rows)
        mapped = set(map(tidy, reading.spec.label_map))
        meanings: dict[str, str | None] = {}
        for part in self.parts:
            for row in part.rows.to_pylist():
                cell, label = written[row["row_id"]], row.get("label")
                if label is not None and not isinstance(label, str):  # Lists and numbers are no classes.
                    return False
                is_known = not label or cell == tidy(label) or cell in mapped or WHOLE_NUMBER.fullmatch(cell)
                if not is_known or meanings.setdefault(cell, label) != label:
                    return False
        usable = {name: [row for row in rows[name] if written[row.row_id] in meanings] for name in rows}
        return self._has_no_more(usable)

    def _read(self, domain: DomainSpec, labelled: bool) -> tuple[Reading, Mapping[str, Sequence[Row]]]:
        reader, key = find_task(self.spec.task, self.base), self.key if labelled else "unlabelled"
        split = domain.splits()[self.key]
        if not labelled:
            domain = domain.model_copy(update={"unlabelled": split})
        reading = read_split(self.name, domain, key, self.base, reader)
        reader.settle_classes(self.document, self.spec, [reading], None)
        return reading, rows_by_domain(reading, reader, [], [part.domain for part in self.parts])

    def _has_stored_rows(self, rows: Mapping[str, Sequence[Row]]) -> bool:
        for part in self.parts:
            by_id = {row.row_id: row for row in rows.get(part.domain, ())}
            for batch in part.rows.to_batches(10_000):
                for stored in batch.to_pylist():
                    row = by_id.get(stored["row_id"])
                    if row is None or any(stored.get(name) != value for name, value in _cells(row).items()):
                        return False
        return True

    def _has_no_more(self, rows: Mapping[str, Sequence[Row]]) -> bool:
        usable = {}
        for part in self.parts:
            count = _USABLE_ROWS.match(part.origin)
            # A last row that was taken for totals may be data now.
            totals = 1 if "totals on" in part.origin else 0
            usable[part.domain] = int(count[1].replace(",", "")) + totals if count else 0
        for domain, domain_rows in rows.items():
            if domain in usable and len(domain_rows) > usable[domain]:
                return False
            is_large = len({row.texts for row in domain_rows}) >= _LEAST_TEXTS_IN_A_DOMAIN
            if usable and domain not in usable and is_large:
                return False
        return True


def _cells(row: Row) -> dict[str, Any]:
    cells = {**dict(zip(TEXT_COLUMNS, row.texts, strict=False)), **(row.cells or {})}
    return cells if row.label is None else {**cells, "label": row.label}
