"""A text's words, and editing them without moving an entity off its own."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import regex

# Scripts without spaces have a word for each character. A mark of punctuation is a word, as for BERT.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|\S\p{{M}}*", regex.VERSION1)
_SPACED_WORD = re.compile(r"\S+")
_STAND_IN = "\u01c2{}\u01c2"  # An editor takes this for one word, which has no synonym.
_STAND_INS = re.compile(_STAND_IN.format(r"(\d+)"))


class Entity(TypedDict):
    """The characters of a text from `start` up to `end`."""

    type: str
    start: int
    end: int


def word_cells(text: str, is_spaced: bool) -> dict[str, list[int]]:
    """Return where each word starts and ends. If `is_spaced`, the text is tokens with spaces between them."""
    spans = [match.span() for match in (_SPACED_WORD if is_spaced else _WORD).finditer(text)]
    return {"starts": [start for start, _ in spans], "ends": [end for _, end in spans]}


def words_of(row: Mapping[str, Any]) -> list[str]:
    return [row["text"][start:end] for start, end in zip(row["starts"], row["ends"], strict=True)]


def edited_around_entities(row: Mapping[str, Any], edit: Callable[[str], str]) -> dict[str, Any]:
    """Return a row's new cells. An entity counts as one word, so it is moved or deleted only as a whole."""
    text: str = row["text"]
    entities: Sequence[Entity] = row["label"]
    if _STAND_IN[0] in text:
        return {}
    hidden = text
    for index, entity in reversed(list(enumerate(entities))):
        hidden = hidden[: entity["start"]] + _STAND_IN.format(index) + hidden[entity["end"] :]
    edited, *rest = _STAND_INS.split(edit(hidden))
    moved = []
    for number, following in zip(rest[::2], rest[1::2], strict=True):
        entity = entities[int(number)]
        name = text[entity["start"] : entity["end"]]
        moved.append(Entity(type=entity["type"], start=len(edited), end=len(edited) + len(name)))
        edited += name + following
    return {"text": edited, "label": moved, **word_cells(edited, " ".join(words_of(row)) == text)}
