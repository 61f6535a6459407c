"""A cache, so that a large corpus is read, split and audited once for the same files and keys."""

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

LEAST_BYTES = 10_000_000  # Less is read in a second or two, and is not worth a copy.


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
