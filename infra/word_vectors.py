"""A reader of word vectors in GloVe's text format and word2vec's text and binary formats."""

import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftsweep.infra.errors import InputError, first_line

_LONGEST_LINE = 2**20
_HEADER = re.compile(rb"(\d+)\s+([1-9]\d{0,4})\s*")
_NUMBERS = re.compile(rb"[-+.\deE\s]+")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

Vectors = dict[str, NDArray[np.float32]]


def read_vectors(path: Path, words: Collection[str]) -> Vectors:
    """Return the vectors of `words`. No others are kept, so a file of any size takes little memory."""
    wanted = {word.encode() for word in words}
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            entries = list(_entries(file, wanted))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(
            f"{path} does not read as word vectors ({first_line(error)}). Name a GloVe or word2vec file, "
            "unpacked or as .gz, or a Hugging Face encoder."
        ) from None
    return {word.decode(): vector for word, vector in reversed(entries) if np.isfinite(vector).all()}


def _entries(file: BufferedIOBase, wanted: Collection[bytes]) -> Iterator[tuple[bytes, NDArray[np.float32]]]:
    lines = filter(bytes.strip, iter(lambda: file.readline(_LONGEST_LINE), b""))
    first = next(lines, b"").removeprefix(_BYTE_ORDER_MARK)
    if header := _HEADER.fullmatch(first):
        count, width = map(int, header.groups())
        start = file.tell()
        first = next(lines, b"")
        if len(first.split()) <= width or not _NUMBERS.fullmatch(b" ".join(first.split()[-width:])):
            file.seek(start)
            yield from _binary_entries(file, wanted, count, width)
            return
    elif len(first.split()) < 2 or not _NUMBERS.fullmatch(first.split(None, 1)[1]):
        raise ValueError("its first line is neither two counts, nor a word and numbers")
    else:
        width = len(first.split()) - 1
    for line in chain([first], lines):
        if line.split(None, 1)[0] in wanted:
            # Some of GloVe's words have spaces in them.
            word, *numbers = line.rsplit(None, width)
            if len(numbers) < width:
                raise ValueError(f"{word.decode(errors='replace')} has {len(numbers)} numbers, not {width}")
            if word in wanted:
                yield word, np.array(numbers, np.float32)


def _binary_entries(
    file: BufferedIOBase, wanted: Collection[bytes], count: int, width: int
) -> Iterator[tuple[bytes, NDArray[np.float32]]]:
    buffer, offset, vector_bytes = b"", 0, 4 * width
    for _ in range(count):
        if len(buffer) - offset < vector_bytes + _LONGEST_LINE:
            buffer, offset = buffer[offset:] + file.read(vector_bytes + 8 * _LONGEST_LINE), 0
        space = buffer.find(b" ", offset)
        if space < 0 or space + vector_bytes >= len(buffer):
            raise ValueError(f"it ends before the {count:,} vectors that its first line announces")
        word = buffer[offset:space].lstrip(b"\n")
        if word in wanted:
            yield word, np.frombuffer(buffer, "<f4", width, space + 1).copy()
        offset = space + 1 + vector_bytes
