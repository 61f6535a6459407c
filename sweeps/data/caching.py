"""A large corpus is read, split and audited once for the same files and keys."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import pyarrow as pa

from shiftsweep.infra import fingerprints, names, tables
from shiftsweep.infra.cache import cached_table
from shiftsweep.sweeps import data
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.digests import regular_files
from shiftsweep.trainables.tasks.classes import Classes

LEAST_BYTES = 10_000_000  # less is read in a second or two, and not worth a copy


def cached_corpus(spec: Spec, base: Path, inputs: object, make: Callable[[], Corpus]) -> Corpus:
    """`inputs` has the files' digests, and whatever else the corpus depends on besides the sweep file."""
    if not (files := _large_files(spec, base)):
        return make()
    # As text, since the order of the domains matters, and so does which keys a split sets for itself.
    keys = spec.model_dump_json(include={"task", "labels", "domains"}, exclude_unset=True)
    code = [*map(fingerprints.of_code, (data, tables)), fingerprints.of_files([Path(names.__file__)])]
    key = [keys, inputs, list(map(str, files)), code]
    made = cache(make)

    def rows(at: int) -> pa.Table:
        return made().parts[at].rows

    outline = json.loads(cached_table("corpus", key, lambda: _outline(made()))["json"][0].as_py())
    parts = [
        Part(split, domain, cached_table("corpus", [key, at], partial(rows, at)), origin)
        for at, (split, domain, origin) in enumerate(outline["parts"])
    ]
    return Corpus(parts, Classes(**outline["classes"]), outline["notices"])


def _large_files(spec: Spec, base: Path) -> list[Path]:
    """Return nothing if they are small, or if a split is a `dataset` or unreadable."""
    by_split = [
        regular_files(split, base) for domain in spec.domains.values() for split in domain.splits().values()
    ]
    files = [file for own in by_split for file in own]
    return files if all(by_split) and sum(file.stat().st_size for file in files) >= LEAST_BYTES else []


def _outline(corpus: Corpus) -> pa.Table:
    parts = [(part.split, part.domain, part.origin) for part in corpus.parts]
    outline = {"parts": parts, "classes": asdict(corpus.classes), "notices": corpus.notices}
    return pa.table({"json": [json.dumps(outline)]})
