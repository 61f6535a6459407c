"""A corpus as one model's tokens. The cache spares every later sweep on the same texts the work."""

from collections import defaultdict
from functools import partial

import numpy as np
from transformers import PreTrainedTokenizerBase

from shiftsweep.infra.cache import Arrays, cached_arrays
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.versions import current_versions
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.trainables.examples import Examples, Splits
from shiftsweep.trainables.tasks.base import Task
from shiftsweep.trainables.tokenizers import load_tokenizer

_ROWS_AT_A_TIME = 5000  # a tokeniser's Python lists take many times the memory of the arrays


def tokenised(corpus: Corpus, task: Task, model: ModelFiles, max_length: int) -> Splits:
    tokenizer = load_tokenizer(model.folder)
    versions = current_versions([])
    made_by = [
        type(task).__name__,
        *(versions[name] for name in ("shiftsweep", "transformers", "tokenizers")),
    ]
    splits: dict[str, dict[str, Examples]] = defaultdict(dict)
    for part in corpus.parts:
        key = [part.fingerprint, model.fingerprint, max_length, made_by]
        arrays = cached_arrays("tokens", key, partial(_encode, part, task, tokenizer, max_length))
        try:
            splits[part.split][part.domain] = task.examples(part.rows, arrays, part.split, part.domain)
        except InputError as error:
            raise InputError(f"{part.name}: {error}") from None
    return dict(splits)


def _encode(part: Part, task: Task, tokenizer: PreTrainedTokenizerBase, max_length: int) -> Arrays:
    starts = range(0, len(part.rows), _ROWS_AT_A_TIME)
    chunks = [task.encode(part.rows.slice(start, _ROWS_AT_A_TIME), tokenizer, max_length) for start in starts]
    arrays = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    if not arrays["lengths"].all():
        raise InputError(f"{part.name}: a text gives this model no tokens at all. Remove its row.")
    return arrays
