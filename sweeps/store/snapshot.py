"""The copy of its rows that a folder keeps, so that it does not depend on the user's files."""

from pathlib import Path

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import files_of
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.reading import local_path
from shiftsweep.sweeps.store.manifest import Manifest, StoredCorpus
from shiftsweep.sweeps.store.stored_rows import rows_file, store_rows, stored_rows
from shiftsweep.trainables.tasks.classes import Classes


def save_snapshot(folder: Path, corpus: Corpus) -> StoredCorpus:
    for part in corpus.parts:
        store_rows(folder, part.fingerprint, part.rows)
    parts = [vars(part) | {"rows": len(part.rows), "fingerprint": part.fingerprint} for part in corpus.parts]
    stored = {"parts": parts, "merges": corpus.classes.merges, "notices": corpus.notices}
    return StoredCorpus.model_validate(stored | {"digests": corpus.digests})


def load_snapshot(folder: Path, manifest: Manifest) -> Corpus:
    parts = [
        Part(part.split, part.domain, stored_rows(folder, part.fingerprint), part.origin)
        for part in manifest.data.parts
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
