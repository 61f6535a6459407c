import random
import re
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.classification import Classification
from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa
from tests.support.reference import SYSTEM_WORDNET

needs_wordnet = pytest.mark.skipif(not SYSTEM_WORDNET.exists(), reason="wordnet-base is not installed")
KINDS = ["delete", "swap", pytest.param("wordnet", marks=needs_wordnet)]
FRAGILE = "I don't think the $3.50  Film, (café!) was\tGREAT ... @user http://a.b/c?d=1\r\nTerrible food 😀 "

pieces = st.sampled_from([*FRAGILE.split(), " ", " ", " ", "\n", "\u00a0", "好"])
texts = st.lists(pieces, max_size=30).map("".join) | st.text(max_size=20)
rates = st.sampled_from([0.01, 0.3, 1.0])


def editor(kind, rate=0.1, seed=0):
    from shiftsweep.trainables.augmentation.editing import Editor

    return Editor(kind, rate, seed)


def words(text):
    return [chunk for chunk in text.split() if re.search(r"\w", chunk)]


@given(texts, rates, st.integers(0, 9))
def test_deleting_leaves_the_other_words_as_they_were_and_at_least_one(text, rate, seed):
    edited = editor("delete", rate, seed)(text)
    count = len(words(text))
    assert len(words(edited)) == (max(1, count - max(1, round(rate * count))) if count else 0)
    remaining = iter(text.split())
    assert all(chunk in remaining for chunk in edited.split())
    assert count > 1 or edited == text


@given(texts, rates, st.integers(0, 9))
def test_swapping_moves_words_and_changes_no_character(text, rate, seed):
    edited = editor("swap", rate, seed)(text)
    assert sorted(edited.split()) == sorted(text.split())
    assert re.findall(r"\s+", edited) == re.findall(r"\s+", text)


@needs_wordnet
def test_synonyms_replace_content_words_alone():
    kept = r"I don't (.+) the \$3\.50  (.+), \(café!\) was\t(.+) \.\.\. @user http://a\.b/c\?d=1\r\n(.+) 😀 "
    think, film, great, rest = re.fullmatch(kept, editor("wordnet", rate=1)(FRAGILE)).groups()
    assert not {think, film, great, rest} & {"think", "Film", "GREAT", "Terrible food"}
    assert film[0].isupper()
    assert {editor("wordnet", seed=seed)("a sofa") for seed in range(20)} == {"a couch", "a lounge"}
    assert editor("wordnet")(" it is not ") == " it is not "


@pytest.mark.parametrize("kind", KINDS)
def test_edits_follow_from_the_seed_alone_and_exceed_ten(kind):
    text = " ".join(["sofa", "film", "apple"] * 100)
    state = random.getstate()
    edited = editor(kind, 0.2)(text)
    assert random.getstate() == state
    assert edited == editor(kind, 0.2)(text) != editor(kind, 0.2, seed=1)(text)
    assert sum(a != b for a, b in zip(text.split(), edited.split(), strict=False)) > 30


@pytest.mark.parametrize("kind", KINDS)
@given(texts, texts.filter(str.strip), texts, rates)
def test_an_answer_stays_where_its_span_says(kind, before, answer, after, rate):
    row = {"question": "which film", "text": before + answer + after}
    row |= {"start": len(before), "end": len(before + answer)}
    edited = ExtractiveQa([]).edited(row, editor(kind, rate))
    assert edited["text"][edited["start"] : edited["end"]] == answer


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """No WordNet anywhere, and a downloader that goes nowhere."""
    from shiftsweep.trainables.augmentation import wordnet

    monkeypatch.setattr(wordnet, "_SYSTEM_FOLDERS", ())
    monkeypatch.setattr(wordnet.nltk.data, "path", [])
    monkeypatch.setenv("SHIFTSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("WNSEARCHDIR", raising=False)

    def download_with(function):
        monkeypatch.setattr(wordnet, "Downloader", lambda: SimpleNamespace(incr_download=function))
        return wordnet

    return download_with


def test_offline_without_wordnet_says_what_to_install(bare_machine, project):
    from nltk.downloader import ErrorMessage

    bare_machine(lambda name, _folder: [ErrorMessage(None, f"Error loading {name}: no route")])
    with pytest.raises(InputError, match=r"line \d+: params.augment.*no route.*apt install wordnet-base"):
        project.plan({"augment": {"kind": {"choice": ["swap", "wordnet"]}}})
    assert project.plan({"augment": {"kind": "wordnet", "ratio": 0}}).trials == 1


@needs_wordnet
def test_wordnet_is_fetched_once_and_read_from_its_archive(bare_machine):
    def download(name, folder):
        Path(folder, "corpora").mkdir(parents=True)
        with zipfile.ZipFile(Path(folder, "corpora", f"{name}.zip"), "w") as archive:
            for file in SYSTEM_WORDNET.glob("*.*"):
                archive.write(file, f"{name}/{file.name}")
        return []

    wordnet = bare_machine(download)
    assert "was fetched" in wordnet.provide_wordnet()[0]
    assert wordnet.provide_wordnet() == []
    assert wordnet.thesaurus.__wrapped__().predict("sofa") == ["couch", "lounge"]


@pytest.mark.parametrize("kind", ["delete", "swap"])
def test_the_augmenter_never_gets_more_than_a_stretch_of_a_long_text(kind, monkeypatch):
    """Its time is quadratic in the words that it gets."""
    edit, sizes = editor(kind), []
    augment = edit._augmenter.augment
    monkeypatch.setattr(
        edit._augmenter, "augment", lambda text: sizes.append(text.count(" ")) or augment(text)
    )
    edited = edit(" ".join(f"w{number}" for number in range(5500)))
    assert max(sizes) <= 1000
    assert len(edited.split()) == (4950 if kind == "delete" else 5500)


def test_what_a_classifier_never_reads_is_not_edited():
    edited = Classification(Classes(["a", "b"])).edited({"text": "word " * 1_000_000}, str.upper)
    assert edited["text"] == "WORD " * 20_000 + "word " * 980_000
