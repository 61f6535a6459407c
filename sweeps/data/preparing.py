"""Preparing a sweep's corpus from its `domains`. No row is left out without being counted.

A large corpus is cached, so that it is read, split and audited once for the same files and keys.
"""

import ctypes
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from shiftsweep.infra import fingerprints, names, tables
from shiftsweep.infra.cache import cached_table
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import domains_named, fold
from shiftsweep.infra.tables import SKIPPED
from shiftsweep.infra.tables.arrow import text_array
from shiftsweep.sweeps import data
from shiftsweep.sweeps.config.document import Document, Keys
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data import audit
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS, Corpus, Part
from shiftsweep.sweeps.data.digests import code_digest, input_digests, regular_files
from shiftsweep.sweeps.data.dividing import Portion, divide
from shiftsweep.sweeps.data.reading import NO_LABEL, Reader, Reading, read_split
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.trainables.tasks.classes import Classes

MOST_DOMAINS_IN_A_COLUMN = 1000
_ROWS_AT_A_TIME = 10_000
_KEYS_OF_SOME_TASKS = ("annotates", "separator")
LEAST_BYTES = 10_000_000  # Less is read in a second or two, and is not worth a copy.


def prepare_corpus(
    document: Document,
    spec: Spec,
    base: Path,
    reader: Reader,
    head_classes: list[str] | None,
    sources: Sequence[Sequence[str] | None] = (None,),
) -> Corpus:
    """Read, split and audit the sweep's data.

    `head_classes` are the model's own, if it is evaluated as it is. `sources` has every value that the
    setting of that name can take, where None stands for all domains.
    """
    check_task_keys(document, spec, reader)
    digests = input_digests(spec, base)
    corpus = cached_corpus(
        spec,
        base,
        [code_digest(type(reader)), digests, head_classes, sources, spec.search.select_on],
        lambda: _read_corpus(document, spec, base, reader, head_classes, sources),
    )
    # glibc would keep the memory of the rows' strings, although the tokens cannot use it.
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    return replace(corpus, digests=digests)


def _read_corpus(
    document: Document,
    spec: Spec,
    base: Path,
    reader: Reader,
    head_classes: list[str] | None,
    sources: Sequence[Sequence[str] | None],
) -> Corpus:
    readings = []
    for name, domain in spec.domains.items():
        for key in domain.splits():
            with document.blaming("domains", name, key):
                readings.append(read_split(name, domain, key, base, reader))
    classes = reader.settle_classes(document, spec, readings, head_classes)

    notices: list[str] = []
    owners: dict[str, str] = {}
    portions = []
    for reading in readings:
        split = "train" if reading.key == "data" else reading.key
        with document.blaming("domains", reading.domain, reading.key):
            for name, rows in rows_by_domain(reading, reader, notices, spellings=list(owners)).items():
                _claim_domain_name(owners, name, reading.domain)
                portions.append(Portion(reading, name, split, rows, usable=len(rows)))
        reading.table.forget_cells()

    trainable = [portion.domain for portion in portions if portion.split == "train"]
    source_sets = [_domains_among(names, trainable) for names in sources]
    trained = set().union(*source_sets)
    # Without rows of its own among those that rank the trials, a choice of sources could hardly win.
    to_validate = source_sets
    if isinstance(spec.search.select_on, list):
        to_validate = [_domains_among([name], trainable) for name in spec.search.select_on]
    parts = [_make_part(portion) for portion in divide(document, portions, trained, to_validate, notices)]
    merges = {name: classes.merges[owner] for name, owner in owners.items() if owner in classes.merges}
    classes = Classes(classes.names, merges)
    notices += [*audit.unused_classes(parts, classes), *audit.dominant_class(parts, trained)]
    return Corpus(parts, classes, notices)


def _domains_among(names: Sequence[str] | None, trainable: Sequence[str]) -> set[str]:
    domains: set[str] = set()
    for name in trainable if names is None else names:
        with suppress(InputError):  # Planning reports this, with its line in the sweep file.
            domains.update(domains_named(name, trainable))
    return domains


def check_task_keys(document: Document, spec: Spec, reader: Reader) -> None:
    blocks: list[tuple[Keys, Any]] = [((), spec)]
    for name, domain in spec.domains.items():
        blocks.append((("domains", name), domain))
        blocks += [(("domains", name, split), getattr(domain, split)) for split in domain.splits()]
    refused = [*reader.refused_keys, *(key for key in _KEYS_OF_SOME_TASKS if key not in reader.own_keys)]
    for keys, block in blocks:
        for key in refused:
            if getattr(block, key, None):
                raise document.error((*keys, key), f"means nothing for the task {spec.task}. Remove it.")
        for role, column in getattr(block, "columns", ()):
            if column and role not in reader.roles:
                problem = f"is no column of the task {spec.task}. {suggest(role, reader.roles)}"
                raise document.error((*keys, "columns", role), problem)


def _claim_domain_name(owners: dict[str, str], name: str, owner: str) -> None:
    for known, known_owner in owners.items():
        if fold(known) == fold(name) and known_owner != owner:
            raise InputError(f"the domains {known} and {name} cannot be told apart. Rename one.")
    owners[name] = owner


def rows_by_domain(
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
    notices += (notice for notice in reading.table.notices if notice not in notices)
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


def _make_part(portion: Portion) -> Part:
    table = portion.reading.table
    columns = listed(f"{role} from {name!r}" for role, name in portion.reading.columns.items())
    share = f"{len(portion.rows):,} of {portion.usable:,} usable rows"
    origin = f"{share} of {table.source} ({table.how}); {columns}"
    return Part(portion.split, portion.domain, as_table(portion.rows), origin)


def as_table(rows: Sequence[Row]) -> pa.Table:
    if isinstance(rows[0].texts, str):
        raise TypeError("A Row takes a tuple of texts, as in (text,).")
    columns = {"row_id": pa.array([row.row_id for row in rows], pa.int64())}
    for index, name in enumerate(TEXT_COLUMNS[: len(rows[0].texts)]):
        columns[name] = pa.chunked_array(
            text_array([row.texts[index] for row in rows[start : start + _ROWS_AT_A_TIME]])
            for start in range(0, len(rows), _ROWS_AT_A_TIME)
        )
    if rows[0].label is not None:
        columns["label"] = pa.array([row.label for row in rows])
    for name in rows[0].cells or ():
        columns[name] = pa.array([row.cells and row.cells[name] for row in rows])
    return pa.table(columns)


def cached_corpus(spec: Spec, base: Path, inputs: object, make: Callable[[], Corpus]) -> Corpus:
    """Return the corpus. `inputs` has the files' digests, and all else that it needs but the sweep file."""
    if not (files := _large_files(spec, base)):
        return make()
    # The keys are compared as text, since the order of the domains and which keys are set both matter.
    keys = spec.model_dump_json(include={"task", "labels", "domains"}, exclude_unset=True)
    code = [*map(fingerprints.of_code, (data, tables)), fingerprints.of_files([Path(names.__file__)])]
    key = [keys, inputs, list(map(str, files)), code]
    make_once = cache(make)

    def rows(index: int) -> pa.Table:
        return make_once().parts[index].rows

    outline = json.loads(cached_table("corpus", key, lambda: _outline(make_once()))["json"][0].as_py())
    parts = [
        Part(split, domain, cached_table("corpus", [key, index], partial(rows, index)), origin)
        for index, (split, domain, origin) in enumerate(outline["parts"])
    ]
    return Corpus(parts, Classes(**outline["classes"]), outline["notices"])


def _large_files(spec: Spec, base: Path) -> list[Path]:
    """Return the sweep's files, or none if they are small or if a split is a `dataset` or unreadable."""
    by_split = [
        regular_files(split, base) for domain in spec.domains.values() for split in domain.splits().values()
    ]
    files = [file for split_files in by_split for file in split_files]
    return files if all(by_split) and sum(file.stat().st_size for file in files) >= LEAST_BYTES else []


def _outline(corpus: Corpus) -> pa.Table:
    parts = [(part.split, part.domain, part.origin) for part in corpus.parts]
    outline = {"parts": parts, "classes": asdict(corpus.classes), "notices": corpus.notices}
    return pa.table({"json": [json.dumps(outline)]})
