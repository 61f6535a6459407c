"""Editing a text's words through nlpaug.

nlpaug rewrites the spacing and case of all that it is given, so it gets only the words' positions,
or the bare words that have synonyms. Its choices are then applied to the text as it was written.
"""

import math
import random
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from nlpaug.augmenter.word import RandomWordAug, SynonymAug

from shiftsweep.trainables.augmentation.wordnet import Thesaurus, thesaurus

_WORD = re.compile(r"(?<!\S)([^\w\s]*\w\S*)")
_PUNCTUATION = "\"'()[]{}.,;:!?*…«»“”\u2018\u2019"
# nlpaug never picks punctuation. With this in front, it cannot undo the deletion of the second word.
_GUARD = "."
_WORDS_AT_A_TIME = 1000  # The time that nlpaug takes is quadratic in the number of words.


class Editor:
    """Edits a share of a text's words. A word is a run without spaces that has a letter or a digit."""

    def __init__(self, kind: str, rate: float, seed: int) -> None:
        self._rate = rate
        self._edit = {"wordnet": self._replace, "delete": self._delete, "swap": self._swap}[kind]
        options = {"tokenizer": str.split, "reverse_tokenizer": "\t".join}
        self._augmenter: Any = _Synonyms(**options) if kind == "wordnet" else RandomWordAug(kind, **options)
        # By default nlpaug draws from the global generator, which other threads share.
        self._augmenter.sample = random.Random(seed).sample

    def __call__(self, text: str) -> str:
        pieces = _WORD.split(text)
        gaps, words = pieces[::2], pieces[1::2]
        edited = []
        chunks = max(1, math.ceil(len(words) / _WORDS_AT_A_TIME))
        for start, end in pairwise(len(words) * chunk // chunks for chunk in range(chunks + 1)):
            edits = round(self._rate * end) - round(self._rate * start)
            if edits or not start:
                edited += self._edit(words[start:end], max(1, edits))
            else:
                edited += words[start:end]
        return _join_words(edited, gaps)

    def _augment(self, tokens: Sequence[object], edits: int) -> list[str]:
        self._augmenter.aug_min = self._augmenter.aug_max = edits
        return str(self._augmenter.augment(" ".join(map(str, tokens)))[0]).split("\t")

    def _swap(self, words: list[str], edits: int) -> list[str]:
        if len(words) < 2:
            return words
        return [words[int(index)] for index in self._augment(range(len(words)), min(edits, len(words) - 1))]

    def _delete(self, words: list[str], edits: int) -> list[str]:
        if len(words) < 2:
            return words
        kept = set(self._augment([_GUARD, *range(len(words))], min(edits, len(words) - 1)))
        return [word if str(index) in kept else "" for index, word in enumerate(words)]

    def _replace(self, words: list[str], edits: int) -> list[str]:
        bare = (word.strip(_PUNCTUATION) for word in words)
        known = {index: word for index, word in enumerate(bare) if self._augmenter.model.predict(word)}
        if not known:
            return words
        edited = list(words)
        for (index, old), new in zip(known.items(), self._augment(list(known.values()), edits), strict=True):
            edited[index] = words[index].replace(old, new, 1)
        return edited


class _Synonyms(SynonymAug):  # type: ignore[misc]
    @classmethod
    def get_model(cls, *_arguments: object) -> Thesaurus:
        """Replace nlpaug's own model, which downloads unasked and needs a tagger that NLTK no longer has."""
        return thesaurus()


def _join_words(words: Sequence[str], gaps: Sequence[str]) -> str:
    """Rebuild the text. A deleted word takes one adjacent space with it, but no line break or outer one."""
    parts = [gaps[0]]
    for number, (word, after) in enumerate(zip(words, gaps[1:], strict=True), start=1):
        before = parts[-1]
        if word:
            parts += [word, after]
        elif len(parts) > 1 and (number == len(words) or after.count("\n") > before.count("\n")):
            parts[-1] = before.rstrip() + after
        else:
            parts[-1] = before + after.lstrip()
    return "".join(parts)
