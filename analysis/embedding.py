"""Texts as unit vectors: the mean of their word vectors, or of an encoder's last layer. N counts texts."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.infra import fingerprints
from shiftsweep.infra.cache import cached_arrays
from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import user_path
from shiftsweep.infra.models import find_model, require_body_weights, require_embeddings
from shiftsweep.infra.word_vectors import read_vectors

Vectors = NDArray[np.float32]

_DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"

_WORD = re.compile(r"\w+")
_VECTOR_FILES = (".txt", ".vec", ".bin", ".gz", ".zip")
_MAX_TOKENS, _BATCH = 256, 16
_VERSION = 2  # Raise this when the vectors change, to invalidate the cache.


class Embedding:
    """Turns texts into vectors. `name` is a file of word vectors, a model's folder or a hub name."""

    def __init__(self, name: str | None) -> None:
        self.name = name = name or _DEFAULT
        path = user_path(name)
        if path.suffix.lower() in _VECTOR_FILES and not path.exists():
            raise InputError(f"--embedding {name} does not exist. Correct the path.")
        self._file = path if path.is_file() else None
        self._model = None if self._file else find_model(name, Path())
        self._fingerprint = self._model.fingerprint if self._model else fingerprints.of_files([path])

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """Return a unit vector for each text, or zeros for a text without a known word."""
        key = [self._fingerprint, fingerprints.of_stream(texts), _VERSION]
        return cached_arrays("embeddings", key, lambda: {"vectors": self._embed(texts)})["vectors"]

    def of_each(self, corpora: Sequence[Sequence[str]]) -> list[Vectors]:
        """Embed several lists of texts. An encoder's are cached one by one, and a file is read only once."""
        if self._model:
            return [self(texts) for texts in corpora]
        vectors = self([text for texts in corpora for text in texts])
        return np.split(vectors, np.cumsum([len(texts) for texts in corpora])[:-1])

    def _embed(self, texts: Sequence[str]) -> Vectors:
        vectors = _sums_of_words(self._file, texts) if self._file else self._sums_of_tokens(texts)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors / np.maximum(norms, 1e-30), np.float32)

    def _sums_of_tokens(self, texts: Sequence[str]) -> Vectors:
        import torch

        model, tokenizer = self._encoder
        longest = min(_MAX_TOKENS, tokenizer.model_max_length)
        order = np.argsort([len(text) for text in texts], kind="stable")
        sums = []
        for batch in np.split(order, range(_BATCH, len(order), _BATCH)):
            options = {"padding": True, "truncation": True, "max_length": longest, "return_tensors": "pt"}
            inputs = tokenizer([texts[index] for index in batch], **options).to(model.device)
            require_embeddings(int(inputs["input_ids"].max()), tokenizer, model.config)
            with torch.no_grad():
                hidden = model(**inputs)[0] * inputs["attention_mask"][..., None]
            sums.append(hidden.sum(dim=1).cpu().numpy())
        return np.concatenate(sums)[np.argsort(order)]

    @cached_property
    def _encoder(self) -> tuple[Any, Any]:
        import torch
        from transformers import AutoModel, AutoTokenizer

        assert self._model
        try:
            model, loading_info = AutoModel.from_pretrained(
                self._model.folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
            tokenizer = AutoTokenizer.from_pretrained(self._model.folder, trust_remote_code=False)
        except Exception as error:  # Transformers raises every kind of error.
            raise InputError(
                f"--embedding {self.name} does not load ({first_line(error)}). Check its files."
            ) from error
        try:
            require_body_weights(model, loading_info, unused=("decoder.",))
        except InputError as error:
            raise InputError(f"--embedding {self.name}: {error}") from None
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        model = model.get_encoder() if model.config.is_encoder_decoder else model
        return model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), tokenizer


def _sums_of_words(file: Path, texts: Sequence[str]) -> Vectors:
    """Return the sum of each text's word vectors. A word is looked up as written, then in lower case."""
    words = [_WORD.findall(text) for text in texts]
    vocabulary = set().union(*words)
    known = read_vectors(file, vocabulary | {word.lower() for word in vocabulary})
    if not known:
        raise InputError(f"{file} has none of the texts' words. Use vectors of their language.")
    zero = np.zeros_like(next(iter(known.values())))
    vectors = {word: known.get(word, known.get(word.lower(), zero)) for word in vocabulary}
    return np.array([sum((vectors[word] for word in text_words), zero) for text_words in words])
