"""The copy of its rows that a folder keeps, so that it is whole without the user's files."""

from pathlib import Path

import pyarrow.parquet as pq

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import replacing
from shiftsweep.infra.tables import files_of
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.reading import local_path
from shiftsweep.sweeps.file.spec import Spec
from shiftsweep.sweeps.folder.manifest import Manifest, StoredCorpus, StoredPart
from shiftsweep.trainables.tasks.classification.classes import Classes


def save_snapshot(folder: Path, corpus: Corpus) -> StoredCorpus:
    for part in corpus.parts:
        if not (path := _path(folder, part.fingerprint)).exists():
            with replacing(path) as scratch:
                pq.write_table(part.rows, scratch, compression="zstd")
    parts = [
        StoredPart(
            split=p.split, domain=p.domain, rows=len(p.rows), fingerprint=p.fingerprint, origin=p.origin
        )
        for p in corpus.parts
    ]
    return StoredCorpus.model_validate(
        {"parts": parts, "merges": corpus.classes.merges, "notices": corpus.notices}
    )


def load_snapshot(folder: Path, manifest: Manifest) -> Corpus:
    try:
        parts = [
            Part(part.split, part.domain, pq.read_table(_path(folder, part.fingerprint)), part.origin)
            for part in manifest.data.parts
        ]
    except (OSError, ValueError) as error:
        raise InputError(
            f"The sweep's data files are gone, and so is its copy of them ({first_line(error)}). "
            f"Put the files back beside {manifest.file}."
        ) from error
    return Corpus(parts, Classes(manifest.sweep["labels"] or [], manifest.data.merges), manifest.data.notices)


def originals_exist(spec: Spec, base: Path) -> bool:
    """Whether every split is a file that is still there. Only those can change behind a sweep's back."""
    splits = [split for domain in spec.domains.values() for split in domain.splits().values()]
    try:
        return all(split.path and files_of(local_path(split.path, base)) for split in splits)
    except InputError:
        return False


def _path(folder: Path, fingerprint: str) -> Path:
    return folder / "data" / f"{fingerprint}.parquet"
