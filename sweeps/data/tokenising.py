"""Tokenising a corpus for one model. A cache saves later sweeps on the same texts that work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from transformers import PreTrainedTokenizerBase

from shiftsweep.infra.cache import Arrays, cached_arrays
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.fingerprints import current_versions, of_code
from shiftsweep.infra.models import ModelFiles, require_embeddings
from shiftsweep.sweeps.data.augmenting import added_count, rounds_of
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.digests import code_digest
from shiftsweep.trainables import tasks
from shiftsweep.trainables.examples import Examples, Splits
from shiftsweep.trainables.settings import AugmentSettings
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tasks.pretrained import config_of
from shiftsweep.trainables.tokenizers import load_tokenizer

_ROWS_AT_A_TIME = 1000  # A tokeniser's Python lists take many times the memory of the arrays.
_ROWS_IN_A_FILE = 50_000  # Loading a cache file takes twice its size in memory.


class Encoder:
    def __init__(self, task: Task, model: ModelFiles, max_length: int) -> None:
        self._task, self._max_length = task, max_length
        self._tokenizer: PreTrainedTokenizerBase = load_tokenizer(model.folder)
        self._config = config_of(model.folder)
        versions = current_versions([])
        libraries = [versions[name] for name in ("shiftsweep", "transformers", "tokenizers")]
        self._key = [model.fingerprint, max_length, code_digest(type(task)), of_code(tasks), libraries]

    def splits(self, corpus: Corpus) -> Splits:
        splits: dict[str, dict[str, Examples]] = defaultdict(dict)
        for part in corpus.parts:
            splits[part.split][part.domain] = self._examples(part, part.rows, self._arrays(part))
        return dict(splits)

    def uncached(self, part: Part) -> Examples:
        return self._examples(part, part.rows, self._encode(part.rows))

    def augmented(self, part: Part, settings: AugmentSettings, seed: int) -> Examples:
        parts = [part, *rounds_of(part, self._task, settings, seed)]
        rows = pa.concat_tables([piece.rows for piece in parts])
        # Rows are numbered by position at first, since a row may give several examples or none.
        numbered = rows.set_column(0, "row_id", pa.array(np.arange(len(rows))))
        examples = self._examples(part, numbered, _concatenate(map(self._arrays, parts)))
        size = len(part.rows)
        originals, count = np.searchsorted(examples.row_ids, [size, size + added_count(size, settings.ratio)])
        kept = examples.head(count)
        return replace(kept, row_ids=rows["row_id"].to_numpy()[kept.row_ids], copies=int(count - originals))

    def _arrays(self, part: Part) -> Arrays:
        key = [part.fingerprint, _ROWS_IN_A_FILE, self._key]
        return _concatenate(
            cached_arrays("tokens", [key, index], partial(self._encode, rows))
            for index, rows in enumerate(_slices(part.rows, _ROWS_IN_A_FILE))
        )

    def _examples(self, part: Part, rows: pa.Table, arrays: Arrays) -> Examples:
        try:
            if not arrays["lengths"].all():
                raise InputError("a text gives this model no tokens at all. Remove its row.")
            highest = max(int(arrays["tokens"].max()), self._tokenizer.pad_token_id or 0)
            require_embeddings(highest, self._tokenizer, self._config)
            return self._task.examples(rows, arrays, part.split, part.domain)
        except InputError as error:
            raise InputError(f"{part.name}: {error}") from None

    def _encode(self, rows: pa.Table) -> Arrays:
        chunks = _slices(rows, _ROWS_AT_A_TIME)
        return _concatenate(self._task.encode(chunk, self._tokenizer, self._max_length) for chunk in chunks)


def _slices(rows: pa.Table, size: int) -> Iterator[pa.Table]:
    return (rows.slice(start, size) for start in range(0, len(rows), size))


def _concatenate(chunks: Iterable[Arrays]) -> Arrays:
    """Concatenate chunks in growing buffers, as `np.concatenate` would hold everything twice."""
    buffers: dict[str, bytearray] = defaultdict(bytearray)
    for chunk in chunks:
        for name, array in chunk.items():
            buffers[name] += array.tobytes()
    return {
        name: np.frombuffer(buffers[name], array.dtype).reshape(-1, *array.shape[1:])
        for name, array in chunk.items()
    }
