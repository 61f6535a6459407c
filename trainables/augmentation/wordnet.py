"""Finding WordNet, and its synonyms in the form that nlpaug asks for."""

import io
import os
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader.wordnet import WordNetCorpusReader
from nltk.downloader import Downloader, ErrorMessage
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from shiftsweep.infra import fingerprints
from shiftsweep.infra.cache import cache_folder
from shiftsweep.infra.errors import InputError, first_line

_SYSTEM_FOLDERS = ("/usr/share/wordnet", "/usr/share/wordnet-3.0/dict", "/usr/local/WordNet-3.0/dict")
_IN_NLTK_DATA = ("corpora/wordnet", "corpora/wordnet.zip/wordnet/")
_LEXICOGRAPHER_FILES = 45
_HOW_TO_INSTALL = (
    "Install it with `apt install wordnet-base` or `conda install -c conda-forge nltk_data`, "
    "or set WNSEARCHDIR to a folder with its data.noun."
)


def provide_wordnet() -> list[str]:
    """Fetch WordNet if this machine has none, and return a notice if so."""
    if _location():
        return []
    try:
        messages = list(Downloader().incr_download("wordnet", str(_own_folder())))
        problems = [message.message for message in messages if isinstance(message, ErrorMessage)]
    except (OSError, ValueError) as error:
        problems = [first_line(error)]
    if not _location():
        reason = " ".join(str(problems[0]).split()) if problems else "it is incomplete"
        raise InputError(
            f"WordNet is not on this machine, and fetching it failed ({reason}). {_HOW_TO_INSTALL}"
        )
    return [f"WordNet was fetched from NLTK's data into {_own_folder()}."]


@cache
def thesaurus() -> "Thesaurus":
    provide_wordnet()
    try:
        return Thesaurus(_location())
    except (OSError, ValueError, StopIteration) as error:
        raise InputError(
            f"{_location()} is no whole WordNet ({first_line(error)}). {_HOW_TO_INSTALL}"
        ) from None


class Thesaurus:
    def __init__(self, location: Any) -> None:
        with warnings.catch_warnings(action="ignore"):  # that it has no other languages
            self._reader = _Reader(location, None)
        with self._reader.open("index.adj") as index:
            self.fingerprint = fingerprints.of_value(index.read())
        self._known: dict[str, list[str]] = {}

    def pos_tag(self, words: Sequence[str]) -> list[tuple[str, None]]:
        return [(word, None) for word in words]

    def predict(self, word: str) -> list[str]:
        """Synonyms in any sense. Stop words have none, or `a` would become `angstrom`."""
        word = word.lower()
        if word not in self._known:
            is_content = len(word) > 1 and word[0].isalpha() and word not in ENGLISH_STOP_WORDS
            senses = self._reader.synsets(word) if is_content else []
            names = (name.lower() for sense in senses for name in sense.lemma_names())
            self._known[word] = [name for name in names if name != word]
        return self._known[word]


class _Reader(WordNetCorpusReader):  # type: ignore[misc]
    def open(self, file: str) -> Any:
        if file == "lexnames":  # which Debian leaves out, and synonyms do not need
            return io.StringIO("".join(f"{number} unnamed 0\n" for number in range(_LEXICOGRAPHER_FILES)))
        return super().open(file)

    def map_wn(self, version: str = "") -> None:
        """Only other languages need this map, and making it needs NLTK's own copy."""


def _own_folder() -> Path:
    return cache_folder() / "nltk_data"


def _location() -> Any:
    # NLTK reads only below the folders on its path.
    for folder in filter(None, (os.environ.get("WNSEARCHDIR"), *_SYSTEM_FOLDERS)):
        if Path(folder, "data.noun").is_file():
            _add_to_path(Path(folder))
            return str(Path(folder).resolve())
    _add_to_path(_own_folder())
    for name in _IN_NLTK_DATA:
        try:
            return nltk.data.find(name)
        except LookupError:
            continue
    return None


def _add_to_path(folder: Path) -> None:
    if str(folder.resolve()) not in nltk.data.path:
        nltk.data.path.append(str(folder.resolve()))
