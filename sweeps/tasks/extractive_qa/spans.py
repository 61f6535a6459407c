"""Where in its passage an answer is. Offsets in real files are often wrong; only the certain are repaired."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_NEAR = 3  # characters: an offset that counts from 1, or from before some stray spaces


class Answer(NamedTuple):
    text: str
    start: int | None  # as the file gives it


class Span(NamedTuple):
    start: int
    end: int
    repaired: bool


def locate(answers: Sequence[Answer], context: str) -> Span | None:
    """The first answer that is where the file says, or else the first whose place is certain."""
    for text, start in answers:
        if start is not None and start >= 0 and context[start : start + len(text)] == text:
            begin = start + len(text) - len(text.lstrip())
            return Span(begin, begin + len(text.strip()), repaired=False)
    return next(filter(None, (_search(answer, context) for answer in answers)), None)


def _search(answer: Answer, context: str) -> Span | None:
    pattern = r"\s+".join(map(re.escape, answer.text.split()))
    # "art" inside "party" is no answer. Chinese and Japanese have no word boundaries.
    patterns = [rf"(?<!\w){pattern}(?!\w)", *([] if answer.text.isascii() else [pattern])]
    matches = next(filter(None, (list(re.finditer(each, context, re.IGNORECASE)) for each in patterns)), [])
    near = [
        found for found in matches if answer.start is not None and abs(found.start() - answer.start) <= _NEAR
    ]
    for candidates in (near, matches):
        if len(candidates) == 1:
            return Span(*candidates[0].span(), repaired=answer.start is not None)
    return None
