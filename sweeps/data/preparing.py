"""From the `domains` of a sweep file to its corpus. No row is left out without being counted."""

import ctypes
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import SKIPPED
from shiftsweep.infra.tables.arrow import text_array
from shiftsweep.sweeps.data import audit, splitting
from shiftsweep.sweeps.data.caching import cached_corpus
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS, Corpus, Part
from shiftsweep.sweeps.data.reader import NO_LABEL, Reader
from shiftsweep.sweeps.data.reading import Reading, read_split
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.file.document import Document, Keys
from shiftsweep.sweeps.file.spec import Spec
from shiftsweep.trainables.tasks.classification.classes import Classes

MOST_DOMAINS_IN_A_COLUMN = 1000
_ROWS_AT_A_TIME = 10_000


def prepare_corpus(
    document: Document, spec: Spec, base: Path, reader: Reader, head_classes: list[str] | None
) -> Corpus:
    """`head_classes` are the model's own, if it is evaluated as it is."""
    refuse_unread_keys(document, spec, reader)
    corpus = cached_corpus(
        spec, base, head_classes, lambda: _read(document, spec, base, reader, head_classes)
    )
    # glibc would keep the memory of the rows' strings, although the tokens cannot use it.
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    return corpus


def _read(
    document: Document, spec: Spec, base: Path, reader: Reader, head_classes: list[str] | None
) -> Corpus:
    readings = []
    for name, domain in spec.domains.items():
        for key in domain.splits():
            with document.blaming("domains", name, key):
                readings.append(read_split(name, domain, key, base, reader))
    classes = reader.settle_classes(document, spec, readings, head_classes)

    notices: list[str] = []
    owners: dict[str, str] = {}
    found: list[tuple[Reading, str, list[Row]]] = []
    for reading in readings:
        with document.blaming("domains", reading.domain, reading.key):
            for name, rows in _rows_by_domain(reading, reader, notices, spellings=list(owners)).items():
                _claim(owners, name, reading.domain)
                found.append((reading, name, rows))
        reading.table.forget_cells()

    parts: list[Part] = []
    validated = {name for reading, name, _ in found if reading.key == "validation"}
    for reading, name, rows in found:
        with document.blaming("domains", reading.domain, reading.key):
            parts += _parts(reading, name, rows, name not in validated, notices)
    merges = {name: classes.merges[owner] for name, owner in owners.items() if owner in classes.merges}
    classes = Classes(classes.names, merges)
    notices += [*audit.overlaps(parts), *audit.unused_classes(parts, classes)]
    if not (spec.labels or head_classes):
        notices += audit.lone_classes(parts)
    return Corpus(parts, classes, notices)


def refuse_unread_keys(document: Document, spec: Spec, reader: Reader) -> None:
    blocks: list[tuple[Keys, Any]] = [((), spec)]
    for name, domain in spec.domains.items():
        blocks += [
            (("domains", name), domain),
            *((("domains", name, k), getattr(domain, k)) for k in domain.splits()),
        ]
    for keys, block in blocks:
        for key in reader.unread_keys:
            if getattr(block, key, None):
                raise document.error((*keys, key), f"means nothing for the task {spec.task}. Remove it.")
        for role, column in getattr(block, "columns", ()):
            if column and role not in reader.roles:
                problem = f"is no column of the task {spec.task}. Use one of: {listed(reader.roles)}."
                raise document.error((*keys, "columns", role), problem)


def _claim(owners: dict[str, str], name: str, owner: str) -> None:
    for known, known_owner in owners.items():
        if fold(known) == fold(name) and known_owner != owner:
            raise InputError(f"the domains {known} and {name} cannot be told apart. Rename one.")
    owners[name] = owner


def _rows_by_domain(
    reading: Reading, reader: Reader, notices: list[str], spellings: Sequence[str]
) -> Mapping[str, list[Row]]:
    domains = _domain_of_each_row(reading, spellings)
    by_domain = defaultdict(list)
    left_out = Counter({SKIPPED: reading.table.skipped})
    for index, row in reader.rows(reading, notices):
        if isinstance(row, str):
            left_out[row] += 1
        elif not domains[index]:
            left_out["without a domain"] += 1
        else:
            by_domain[domains[index]].append(row)
    counts = listed(f"{count:,} {why}" for why, count in left_out.items() if count)
    if not by_domain:
        fix = "Check `columns`, or make it `unlabelled`" if left_out[NO_LABEL] else "Check `columns`"
        raise InputError(f"every row of {reading.table.source} is left out: {counts}. {fix}.")
    if counts:
        notices.append(f"{reading.key}/{reading.domain}: rows left out: {counts}.")
    if not reading.spec.encoding:
        notices += (notice for notice in reading.table.encoding_notices() if notice not in notices)
    return by_domain


def _domain_of_each_row(reading: Reading, spellings: Sequence[str]) -> list[str]:
    if "domain" not in reading.columns:
        return [reading.domain] * len(reading.table)
    cells = reading.cells("domain")
    by_folded = {fold(name): name for name in spellings}
    names = {}
    for cell in dict.fromkeys(cells):
        name = f"{reading.domain}.{' '.join(cell.split())}"
        names[cell] = by_folded.setdefault(fold(name), name) if cell.strip() else ""
    if len(set(names.values())) > MOST_DOMAINS_IN_A_COLUMN:
        raise InputError(
            f"column {reading.columns['domain']!r} of {reading.table.source} has over "
            f"{MOST_DOMAINS_IN_A_COLUMN:,} different values. Name a coarser `domain_column`."
        )
    return [names[cell] for cell in cells]


def _parts(
    reading: Reading, domain: str, rows: list[Row], holds_out: bool, notices: list[str]
) -> Iterator[Part]:
    spec = reading.spec
    if reading.key == "data":
        splits = splitting.split_three_ways(rows, spec.seed)
    elif reading.key == "train" and holds_out:
        splits = splitting.hold_out(rows, spec.seed)
    else:
        splits = {reading.key: rows}
    if not all(splits.values()):
        problem = f"{domain} has too few different texts to split into {listed(splits)}"
        if domain == reading.domain:
            raise InputError(f"{problem}. Add rows, or give each split its own file.")
        notices.append(f"{problem}; rows left out: {len(rows):,}.")
        return
    columns = listed(f"{role} from {name!r}" for role, name in reading.columns.items())
    for split, members in splits.items():
        kept = splitting.down_sample(members, spec.limit, spec.balance, spec.seed)
        share = f"{len(kept):,} of {len(rows):,} usable rows"
        yield Part(
            split,
            domain,
            as_table(kept),
            f"{share} of {reading.table.source} ({reading.table.how}); {columns}",
        )


def as_table(rows: Sequence[Row]) -> pa.Table:
    columns = {"row_id": pa.array([row.row_id for row in rows], pa.int64())}
    for index, name in enumerate(TEXT_COLUMNS[: len(rows[0].texts)]):
        columns[name] = pa.chunked_array(
            text_array([row.texts[index] for row in rows[at : at + _ROWS_AT_A_TIME]])
            for at in range(0, len(rows), _ROWS_AT_A_TIME)
        )
    if rows[0].label is not None:
        columns["label"] = pa.array([row.label for row in rows])
    for name in rows[0].cells or ():
        columns[name] = pa.array([row.cells and row.cells[name] for row in rows])
    return pa.table(columns)
