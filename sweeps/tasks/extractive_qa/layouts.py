"""Reading questions from SQuAD's articles, MRQA's passages or one question a row, and locating answers.

Offsets in real files are often wrong, and are repaired only where the position is certain.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from shiftsweep.infra.names import tidy
from shiftsweep.sweeps.data.nested import text, unpacked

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
    for written, start in answers:
        if start is not None and start >= 0 and context[start : start + len(written)] == written:
            begin = start + len(written) - len(written.lstrip())
            return Span(begin, begin + len(written.strip()), repaired=False)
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


class Question(NamedTuple):
    id: str
    question: str
    context: str
    answers: list[Answer] | None  # This is empty if it is unanswerable, and None if it has no label.


def questions_in(record: Mapping[str, Any]) -> Iterator[Question]:
    """Yield the questions of a row, whose cells `record` has by their roles."""
    if "paragraphs" in record:
        for paragraph in record["paragraphs"]:
            yield from questions_in({"context": paragraph["context"], "qas": paragraph["qas"]})
    elif "qas" in record:
        if record["qas"] is None and record["context"] is None:
            return  # This is MRQA's header.
        context = text(record["context"])
        yield from (_question(entry, context) for entry in record["qas"])
    else:
        yield _question(record, text(record["context"]))


def _question(entry: Mapping[str, Any], context: str) -> Question:
    identifier = text(entry.get("qid", entry.get("id")))
    return Question(identifier, text(entry["question"]).strip(), context, _answers(entry))


def _answers(entry: Mapping[str, Any]) -> list[Answer] | None:
    impossible = text(entry.get("is_impossible")).lower()
    if impossible in ("true", "1"):
        return []
    given = unpacked(entry.get("answers"))
    if isinstance(given, list) and isinstance(offsets := entry.get("answer_start"), list):
        given = {"text": given, "answer_start": offsets}
    if isinstance(given, dict):  # The hub has parallel lists.
        texts = _as_list(given["text"])
        starts = _as_list(given.get("answer_start")) or [None] * len(texts)
        pairs = list(zip(texts, starts, strict=True))
    elif isinstance(given, list):
        pairs = [(a["text"], a.get("answer_start")) if isinstance(a, dict) else (a, None) for a in given]
    else:
        pairs = [(given, entry.get("answer_start"))]
    answers = [Answer(text(answer), _offset(start)) for answer, start in pairs if text(answer).strip()]
    if not answers:
        # An empty list says that there is no answer. An empty cell says nothing.
        return None if pairs or impossible else []
    return _with_mrqa_offsets(answers, entry.get("detected_answers"))


def _with_mrqa_offsets(answers: list[Answer], detected: Any) -> list[Answer]:
    if isinstance(detected, dict):  # The hub has parallel lists.
        pairs = zip(detected["text"], detected["char_spans"], strict=True)
        starts = {answer: spans["start"][0] for answer, spans in pairs}
    else:
        starts = {entry["text"]: entry["char_spans"][0][0] for entry in reversed(detected or [])}
    return [answer._replace(start=starts.get(answer.text, answer.start)) for answer in answers]


def _as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _offset(value: object) -> int | None:
    """Return an offset, or None for a cell such as NA, in which case the answer is searched for."""
    written = tidy(text(value))
    return int(written) if written.isdecimal() else None
