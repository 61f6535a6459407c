"""One row's entities, from a tag for each word or from spans of characters."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from shiftsweep.analysis.entities import OUTSIDE, chunks_of
from shiftsweep.infra.names import TAG, tidy
from shiftsweep.infra.tables.table import shown, text_of
from shiftsweep.trainables.tasks.token_classification.words import Entity


class Misannotated(ValueError):
    """Its message follows the row's place. `word` is the index of the word at fault, if there is one."""

    def __init__(self, message: str, word: int | None = None) -> None:
        super().__init__(message)
        self.word = word


class Types:
    """What a file's tags and types mean, by `label_map` and by its data set's names for numbers."""

    def __init__(self, label_map: Mapping[str, str | None], tag_names: Sequence[str]) -> None:
        self._map = {tidy(name): target or OUTSIDE for name, target in label_map.items()}
        self._tag_names = {str(index): name for index, name in enumerate(tag_names)}
        self._parsed: dict[str, tuple[str, str]] = {}
        self._spellings: dict[str, str] = {}
        self._mapped_as_tags: set[str] = set()

    def parse(self, written: str) -> tuple[str, str] | None:
        """Return a tag's prefix, and its type as the file first spells it. What is no tag gives None."""
        if written not in self._parsed:
            tag = self._tag_names.get(tidy(written), written.strip())
            if not (match := TAG.fullmatch(self._map.get(tidy(tag), tag))):
                return None
            self._mapped_as_tags.add(tidy(tag))
            prefix, kind = match["prefix"] or OUTSIDE, match["type"] or ""
            self._parsed[written] = prefix.upper(), self._spellings.setdefault(tidy(kind), kind)
        return self._parsed[written]

    def mapped(self, entities: Sequence[Entity]) -> list[Entity]:
        """Types are mapped last, so that neighbours which get the same type stay two entities."""
        renamed = [entity | {"type": self.renamed(entity["type"])} for entity in entities]
        return [entity for entity in renamed if entity["type"].upper() != OUTSIDE]

    def renamed(self, kind: str) -> str:
        """With `label_map: {PER: I-PER}` for tags without prefixes, the type PER stays as it is."""
        return kind if tidy(kind) in self._mapped_as_tags else self._map.get(tidy(kind), kind)


def from_tags(tags: Sequence[object], words: Mapping[str, Sequence[int]], types: Types) -> list[Entity]:
    starts, ends = words["starts"], words["ends"]
    if len(tags) != len(starts):
        raise Misannotated(f"it has {len(starts):,} tokens but {len(tags):,} tags. Give each token one tag.")
    pairs = []
    for index, tag in enumerate(map(text_of, tags)):
        if not (pair := types.parse(tag)):
            fix = (
                "Write O, or B-, I-, E- or S- and a type. Or map it to one, as in `label_map: {PER: I-PER}`."
            )
            if tidy(tag).isdecimal():
                fix = "Say what each number means, as in `label_map: {0: O, 1: B-person, 2: I-person}`."
            raise Misannotated(f"{tag!r} is no tag. {fix}", index)
        pairs.append(pair)
    return [Entity(type=kind, start=starts[first], end=ends[last]) for kind, first, last in chunks_of(pairs)]


def from_spans(spans: Sequence[Any], text: str, types: Types) -> list[Entity]:
    written = {_span(span, text) for span in spans}
    entities = sorted(
        (start, end, kind) for start, end, kind in written if types.renamed(kind).upper() != OUTSIDE
    )
    for (_, end, kind), (start, _, other) in pairwise(entities):
        if start < end:
            raise Misannotated(
                f"the spans of {kind} and {other} overlap at character {start:,}, but a word has one tag. "
                "Keep one of them, or map one type to O."
            )
    return [Entity(type=kind, start=start, end=end) for start, end, kind in entities]


def from_label_studio(annotations: Sequence[Any], text: str, types: Types) -> list[Entity] | None:
    """Return None for a task that nobody has annotated."""
    versions = [
        from_spans(
            [result["value"] for result in annotation["result"] if result.get("type") == "labels"],
            text,
            types,
        )
        for annotation in annotations
        if not annotation.get("was_cancelled")
    ]
    if any(version != versions[0] for version in versions):
        raise Misannotated("its annotations disagree. Keep one of them.")
    return versions[0] if versions else None


def _span(span: Any, text: str) -> tuple[int, int, str]:
    """Read a span of spaCy, Prodigy, doccano or Label Studio, without any spaces at its ends."""
    quoted = None
    if isinstance(span, Mapping):
        start, end = span.get("start", span.get("start_offset")), span.get("end", span.get("end_offset"))
        kind, quoted = span.get("label", span.get("labels", span.get("type"))), span.get("text")
    else:
        start, end, kind = span if isinstance(span, list | tuple) and len(span) == 3 else (None, None, None)
    if isinstance(kind, list) and len(kind) == 1:
        (kind,) = kind
    if not (isinstance(start, int) and isinstance(end, int) and isinstance(kind, str) and kind.strip()):
        raise Misannotated(f"{shown(span)} is no span. Write it as [start, end, type].")
    covered = text[start:end]
    if not (0 <= start < end <= len(text) and covered.strip()):
        raise Misannotated(f"the span {shown(span)} covers no word. Correct it.")
    if isinstance(quoted, str) and quoted.replace("\\n", " ").split() != covered.split():
        raise Misannotated(
            f"the span of {shown(quoted)} covers {shown(covered)}. Count its offsets in characters."
        )
    start += len(covered) - len(covered.lstrip())
    return start, start + len(covered.strip()), kind.strip()
