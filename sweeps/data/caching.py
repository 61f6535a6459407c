"""A large corpus is read, split and audited once for the same files and keys."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import pyarrow as pa

from shiftsweep.infra import fingerprints, names, tables
from shiftsweep.infra.cache import cached_table
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import files_of
from shiftsweep.sweeps import data
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.reading import local_path
from shiftsweep.sweeps.file.spec import Spec
from shiftsweep.trainables.tasks.classification.classes import Classes

LEAST_BYTES = 10_000_000  # less is read in a second or two, and not worth a copy


def cached_corpus(
    spec: Spec, base: Path, head_classes: list[str] | None, make: Callable[[], Corpus]
) -> Corpus:
    if not (files := _large_files(spec, base)):
        return make()
    # As text, since the order of the domains matters, and so does which keys a split sets for itself.
    keys = spec.model_dump_json(include={"task", "labels", "domains"}, exclude_unset=True)
    code = [*map(fingerprints.of_code, (data, tables)), fingerprints.of_files([Path(names.__file__)])]
    key = [keys, head_classes, files, code]
    made = cache(make)

    def rows(at: int) -> pa.Table:
        return made().parts[at].rows

    outline = json.loads(cached_table("corpus", key, lambda: _outline(made()))["json"][0].as_py())
    parts = [
        Part(split, domain, cached_table("corpus", [key, at], partial(rows, at)), origin)
        for at, (split, domain, origin) in enumerate(outline["parts"])
    ]
    return Corpus(parts, Classes(**outline["classes"]), outline["notices"])


def _large_files(spec: Spec, base: Path) -> list[tuple[str, str]]:
    """Each file with its digest. Nothing if they are small, or if a split is a `dataset` or unreadable."""
    paths = [split.path for domain in spec.domains.values() for split in domain.splits().values()]
    try:
        files = [file for path in filter(None, paths) for file in files_of(local_path(path, base))]
        if (
            all(paths)
            and all(map(Path.is_file, files))
            and sum(f.stat().st_size for f in files) >= LEAST_BYTES
        ):
            return [(str(file), fingerprints.of_files([file])) for file in files]
    except (InputError, OSError):
        pass  # reading says so, with the place in the sweep file
    return []


def _outline(corpus: Corpus) -> pa.Table:
    parts = [(part.split, part.domain, part.origin) for part in corpus.parts]
    outline = {"parts": parts, "classes": asdict(corpus.classes), "notices": corpus.notices}
    return pa.table({"json": [json.dumps(outline)]})
