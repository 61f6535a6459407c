"""Finding WordNet on this machine, and giving its synonyms in the form that nlpaug asks for."""

import io
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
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
    if _find_wordnet():
        return []
    try:
        messages = list(Downloader().incr_download("wordnet", str(_download_folder())))
        problems = [message.message for message in messages if isinstance(message, ErrorMessage)]
    except (OSError, ValueError) as error:
        problems = [first_line(error)]
    if not _find_wordnet():
        reason = " ".join(str(problems[0]).split()) if problems else "it is incomplete"
        raise InputError(
            f"WordNet is not on this machine, and fetching it failed ({reason}). {_HOW_TO_INSTALL}"
        )
    return [f"WordNet was fetched from NLTK's data into {_download_folder()}."]


@cache
def thesaurus() -> "Thesaurus":
    provide_wordnet()
    try:
        return Thesaurus(_find_wordnet())
    except (OSError, ValueError, StopIteration) as error:
        problem = f"{_find_wordnet()} is no whole WordNet ({first_line(error)})."
        raise InputError(f"{problem} {_HOW_TO_INSTALL}") from None


class Thesaurus:
    def __init__(self, location: Any) -> None:
        with warnings.catch_warnings(action="ignore"):  # NLTK warns that it has no other languages.
            self._reader = _Reader(location, None)
        with self._reader.open("index.adj") as index:
            self.fingerprint = fingerprints.of_value(index.read())
        self._synonyms: dict[str, list[str]] = {}

    def pos_tag(self, words: Sequence[str]) -> list[tuple[str, None]]:
        return [(word, None) for word in words]

    def predict(self, word: str) -> list[str]:
        """Return synonyms in any sense. Stop words have none, or `a` would become `angstrom`."""
        word = word.lower()
        if word not in self._synonyms:
            is_content = len(word) > 1 and word[0].isalpha() and word not in ENGLISH_STOP_WORDS
            senses = self._reader.synsets(word) if is_content else []
            names = (name.lower() for sense in senses for name in sense.lemma_names())
            self._synonyms[word] = [name for name in names if name != word]
        return self._synonyms[word]


class _Reader(WordNetCorpusReader):  # type: ignore[misc]
    def open(self, file: str) -> Any:
        if file == "lexnames":  # Debian leaves this file out, and synonyms do not need it.
            return io.StringIO("".join(f"{number} unnamed 0\n" for number in range(_LEXICOGRAPHER_FILES)))
        return super().open(file)

    def map_wn(self, version: str = "") -> None:
        """Skip the map to other languages, which would need NLTK's own copy of WordNet."""


def _download_folder() -> Path:
    return cache_folder() / "nltk_data"


def _find_wordnet() -> Any:
    # NLTK reads only below the folders on its path.
    for folder in (os.environ.get("WNSEARCHDIR"), *_SYSTEM_FOLDERS):
        if folder and Path(folder, "data.noun").is_file():
            _add_to_path(Path(folder))
            return str(Path(folder).resolve())
    _add_to_path(_download_folder())
    for name in _IN_NLTK_DATA:
        with suppress(LookupError):
            return nltk.data.find(name)
    return None


def _add_to_path(folder: Path) -> None:
    if str(folder.resolve()) not in nltk.data.path:
        nltk.data.path.append(str(folder.resolve()))
