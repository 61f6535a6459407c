"""Converting between a sentence's tags and its entities."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

OUTSIDE = "O"
# This is the type of a column of predictions.
ENTITIES = pa.list_(
    pa.struct({"type": pa.string(), "text": pa.string(), "start": pa.int64(), "end": pa.int64()})
)


class Chunk(NamedTuple):
    """An entity, as the words from `first` to `last`."""

    type: str
    first: int
    last: int


def chunks_of(tags: Sequence[tuple[str, str]]) -> list[Chunk]:
    """Return the entities of (prefix, type) pairs in IOB1, IOB2 or BIOES.

    As in the CoNLL script and seqeval, an I that continues nothing begins an entity.
    """
    chunks: list[Chunk] = []
    is_open = False
    for index, (prefix, kind) in enumerate(tags):
        if is_open and prefix in "IEL" and kind == chunks[-1].type:
            chunks[-1] = chunks[-1]._replace(last=index)
        elif prefix != OUTSIDE:
            chunks.append(Chunk(kind, index, index))
        is_open = prefix in "BI"
    return chunks


def iob2_tags(types: Sequence[str]) -> list[str]:
    """Return the outputs of a head: O, and then B and I of each type."""
    return [OUTSIDE, *(f"{prefix}-{kind}" for kind in types for prefix in "BI")]
