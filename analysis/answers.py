"""Exact match and F1 of an answer, by the rules of SQuAD's official evaluation."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def _normalised_words(answer: str) -> list[str]:
    return _ARTICLE.sub(" ", answer.lower().translate(_WITHOUT_PUNCTUATION)).split()


def match_and_f1(prediction: str, answers: Sequence[str]) -> tuple[float, float]:
    """Return the best exact match and F1 over the answers. Without answers, only an empty text is right."""
    predicted = _normalised_words(prediction)
    if not answers:
        return float(not predicted), float(not predicted)
    golds = [_normalised_words(answer) for answer in answers]
    return float(predicted in golds), max(_f1(predicted, gold) for gold in golds)


def _f1(predicted: list[str], gold: list[str]) -> float:
    shared = (Counter(predicted) & Counter(gold)).total()
    return 2 * shared / (len(predicted) + len(gold)) if shared else 0.0
