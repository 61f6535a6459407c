"""Locating an answer in its passage. Offsets are often wrong, and are repaired only if that is certain."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_NEAR = 3  # An offset that counts from 1, or from stray spaces, is off by up to this much.


class Answer(NamedTuple):
    text: str
    start: int | None  # This is the offset as the file gives it.


class Span(NamedTuple):
    start: int
    end: int
    repaired: bool


def locate(answers: Sequence[Answer], context: str) -> Span | None:
    """Return the first answer that is where the file says, or else the first whose position is certain."""
    for text, start in answers:
        if start is not None and start >= 0 and context[start : start + len(text)] == text:
            begin = start + len(text) - len(text.lstrip())
            return Span(begin, begin + len(text.strip()), repaired=False)
    for answer in answers:
        if span := _search(answer, context):
            return span
    return None


def _search(answer: Answer, context: str) -> Span | None:
    pattern = r"\s+".join(map(re.escape, answer.text.split()))
    # "art" inside "party" is no answer. Chinese and Japanese have no word boundaries.
    matches = list(re.finditer(rf"(?<!\w){pattern}(?!\w)", context, re.IGNORECASE))
    if not matches and not answer.text.isascii():
        matches = list(re.finditer(pattern, context, re.IGNORECASE))
    start = answer.start
    near = [] if start is None else [match for match in matches if abs(match.start() - start) <= _NEAR]
    for candidates in (near, matches):
        if len(candidates) == 1:
            return Span(*candidates[0].span(), repaired=answer.start is not None)
    return None
