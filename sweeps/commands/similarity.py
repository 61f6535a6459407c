"""The `similarity` command, which compares the texts of two files or frames."""

import re
from collections.abc import Sequence
from pathlib import Path

from shiftsweep.analysis.embedding import Embedding, Vectors
from shiftsweep.analysis.similarity.measures import LEAST_FOR_MAUVE, compare
from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.tables import Frame, advises_a_key
from shiftsweep.sweeps.config.spec import DomainSpec
from shiftsweep.sweeps.data.corpus import sampled_texts
from shiftsweep.sweeps.data.preparing import as_table
from shiftsweep.sweeps.data.reading import Reader, read_split, split_of
from shiftsweep.sweeps.result_types import SimilarityResult
from shiftsweep.sweeps.tasks.registry import TASKS, find_task

_RESAMPLES = 200
_MOST_SAMPLES = 50_000


def measure_similarity(
    paths: Sequence[Path | Frame],
    embedding: str | None,
    samples: int,
    task: str,
    column: str | None,
    seed: int,
) -> SimilarityResult:
    require_sample_size(samples)
    if task not in TASKS:
        raise InputError(f"--task is {task}. {suggest(task, TASKS)}")
    warnings: list[str] = []
    with quietly():
        texts = [_texts(path, task, column, samples, seed, warnings) for path in paths]
        embed = Embedding(embedding)
        one, other = embed_all(
            embed, [(str(path), file_texts) for path, file_texts in zip(paths, texts, strict=True)], warnings
        )
        metrics = compare(one, other, _RESAMPLES, derived_seed(seed))
    return {
        "metrics": metrics,
        "embedding": embed.name,
        "texts": [len(one), len(other)],
        "warnings": warnings,
    }


def require_sample_size(samples: int) -> None:
    if not 2 <= samples <= _MOST_SAMPLES:
        raise InputError(f"--samples is {samples}, but must be from 2 to {_MOST_SAMPLES:,}.")


def embed_all(
    embed: Embedding, named: Sequence[tuple[str, Sequence[str]]], warnings: list[str]
) -> list[Vectors]:
    """Return the usable vectors of each named list of texts."""
    by_name = embed.of_each([texts for _, texts in named])
    return [
        _usable(named_vectors, name, warnings)
        for (name, _), named_vectors in zip(named, by_name, strict=True)
    ]


def _usable(vectors: Vectors, name: str, warnings: list[str]) -> Vectors:
    count = len(vectors)
    vectors = vectors[vectors.any(axis=1)]
    if len(vectors) < 2:
        raise InputError(f"{name} has under two texts with a known word. Add some.")
    if len(vectors) < count:
        warnings.append(f"{name}: texts left out for having no known word: {count - len(vectors):,}.")
    if len(vectors) < LEAST_FOR_MAUVE:
        warnings.append(
            f"{name} gives {len(vectors)} texts. MAUVE is erratic below {LEAST_FOR_MAUVE}, and is left out."
        )
    return vectors


def _texts(
    path: Path | Frame, task: str, column: str | None, count: int, seed: int, warnings: list[str]
) -> list[str]:
    """Return a sample of a file's texts, read as a sweep would read an unlabelled split."""
    task_spec = find_task(task)
    reader = Reader() if column else task_spec
    domain = DomainSpec.model_validate({"unlabelled": split_of(path), "columns": {"text": column}})
    try:
        reading = read_split("", domain, "unlabelled", Path(), reader)
        rows = [row for _, row in reader.rows(reading, []) if not isinstance(row, str)]
    except InputError as error:
        # The readers' advice is for a sweep file.
        message = re.sub(
            r"`columns: \{.*?\}`", "--column, or say with --task whose layout it has", str(error)
        )
        message = re.sub(r"`columns[.\w]*`", "--column", message)
        if isinstance(path, Frame):
            message = message.replace("--column", "`column`").replace("--task", "`task`")
        elif advises_a_key(message):
            message += " No such key can be set here, so save the file as one UTF-8 table with a header."
        raise InputError(message) from None
    if not rows:
        raise InputError(f"{path} has no texts. Check --column.")
    if left_out := reading.table.skipped + max(len(reading.table) - len(rows), 0):
        warnings.append(f"{path}: rows left out for having no text: {left_out:,}.")
    warnings += reading.table.notices
    return sampled_texts(as_table(rows), task_spec.text_columns, count, seed)
