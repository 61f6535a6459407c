"""The copy of its rows that a folder keeps, so that it does not depend on the user's files."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import atomic_write
from shiftsweep.infra.tables import files_of
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.reading import local_path
from shiftsweep.sweeps.store.manifest import Manifest, StoredCorpus, StoredPart
from shiftsweep.trainables.tasks.classes import Classes


def save_snapshot(folder: Path, corpus: Corpus) -> StoredCorpus:
    for part in corpus.parts:
        save_rows(folder, part.fingerprint, part.rows)
    parts = [vars(part) | {"rows": len(part.rows), "fingerprint": part.fingerprint} for part in corpus.parts]
    stored = {"parts": parts, "merges": corpus.classes.merges, "notices": corpus.notices}
    return StoredCorpus.model_validate(stored | {"digests": corpus.digests})


def load_snapshot(folder: Path, manifest: Manifest) -> Corpus:
    return _load(folder, manifest, manifest.data.parts)


def load_added_tests(folder: Path, manifest: Manifest) -> Corpus:
    """Return the splits that `evaluate` has added. One whose rows are gone can only be added again."""
    added = [part for part in manifest.data.parts if part.is_added]
    return _load(
        folder, manifest, [part for part in added if (folder / rows_file(part.fingerprint)).is_file()]
    )


def _load(folder: Path, manifest: Manifest, stored: Sequence[StoredPart]) -> Corpus:
    parts = [
        Part(part.split, part.domain, load_rows(folder, part.fingerprint), part.origin, part.is_added)
        for part in stored
    ]
    classes = Classes(manifest.config.labels or [], manifest.data.merges)
    return Corpus(parts, classes, manifest.data.notices, manifest.data.digests)


def has_snapshot(folder: Path, manifest: Manifest) -> bool:
    return all((folder / rows_file(part.fingerprint)).is_file() for part in manifest.data.parts)


def originals_exist(spec: Spec, base: Path) -> bool:
    """Return whether every split is a file that still exists. Only files can change unnoticed."""
    splits = [split for domain in spec.domains.values() for split in domain.splits().values()]
    try:
        return all(split.path and files_of(local_path(split.path, base)) for split in splits)
    except InputError:
        return False


def save_rows(folder: Path, fingerprint: str, rows: pa.Table) -> None:
    if not (path := folder / rows_file(fingerprint)).exists():
        with atomic_write(path) as scratch:
            pq.write_table(rows, scratch, compression="zstd")


def load_rows(folder: Path, fingerprint: str) -> pa.Table:
    try:
        return pq.ParquetFile(folder / rows_file(fingerprint)).read()
    except (OSError, ValueError) as error:
        raise InputError(
            f"The sweep's copy of its rows is gone ({first_line(error)}). With the data files where the "
            "sweep file names them, `shiftsweep resume` makes it again. "
            "For data frames, repeat the call of `run`."
        ) from error


def rows_file(fingerprint: str) -> str:
    return f"data/{fingerprint}.parquet"
