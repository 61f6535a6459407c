"""Splits share no example, keep the file's proportions, and are never held out of a small source."""

from collections import Counter

import pytest

from tests.support.corpora import column, prepared, refusal
from tests.support.reviews import write_csv, write_jsonl

N, P = "negative", "positive"
RECORDS = {
    "classification": lambda n: {"text": f"text {n}", "label": [N, P][n % 2]},
    "multiple_choice": lambda n: {"question": f"text {n}", "choices": ["oak", "rye"], "label": "AB"[n % 2]},
    "extractive_qa": lambda n: {"question": "Which?", "context": f"text {n}", "answer": "text"},
    "language_model": lambda n: {"text": f"text {n}"},
}


def file_of(folder, start, end, task="classification"):
    write_jsonl(path := folder / f"{start}-{end}.jsonl", map(RECORDS[task], range(start, end)))
    return path


@pytest.mark.parametrize("task", RECORDS)
def test_shared_texts_leave_training_and_validation_and_the_test_set_keeps_its_size(tmp_path, task):
    source = {"train": file_of(tmp_path, 0, 40, task), "validation": file_of(tmp_path, 25, 50, task)}
    corpus = prepared(tmp_path, {"a": source, "b": {"test": file_of(tmp_path, 30, 60, task)}}, task=task)
    assert [len(part.rows) for part in corpus.parts] == [25, 5, 30]
    assert len(set(column(corpus, "text"))) == 60
    assert corpus.notices == [
        "validation/a: rows left out: 20 also in test/b.",
        "train/a: rows left out: 15 also in test/b, validation/a.",
    ]


def test_letter_case_and_spacing_do_not_hide_a_shared_text_and_limit_is_still_filled(tmp_path):
    write_csv(tmp_path / "b.csv", [(f" TEXT  {n}", P) for n in range(20)])
    source = {"train": file_of(tmp_path, 0, 40), "validation": file_of(tmp_path, 40, 50), "limit": 20}
    corpus = prepared(tmp_path, {"a": source, "b": {"test": "b.csv"}})
    assert column(corpus, "row_id", "train/a") == list(range(20, 40))


def test_an_accent_saved_as_two_characters_does_not_hide_a_shared_text(tmp_path):
    write_csv(tmp_path / "a.csv", [("caf\u00e9", P), ("dull", N), ("fun", P), ("slow", N)])
    write_csv(tmp_path / "b.csv", [("cafe\u0301", P)])
    corpus = prepared(tmp_path, {"a": {"train": "a.csv", "test": "b.csv"}})
    assert corpus.notices == ["train/a: rows left out: 1 also in test/a."]


def test_another_question_on_the_same_passage_is_another_example(tmp_path):
    task = "extractive_qa"
    write_jsonl(tmp_path / "b.jsonl", [RECORDS[task](n) | {"question": "What?"} for n in range(10)])
    corpus = prepared(
        tmp_path, {"a": {"train": file_of(tmp_path, 0, 10, task), "test": "b.jsonl"}}, task=task
    )
    assert ([len(part.rows) for part in corpus.parts], corpus.notices) == ([9, 1, 10], [])


def test_rows_held_out_of_one_source_leave_the_others(tmp_path):
    corpus = prepared(
        tmp_path, {"a": {"train": file_of(tmp_path, 0, 300)}, "b": {"train": file_of(tmp_path, 0, 100)}}
    )
    assert set(column(corpus, "text", "validation/a")).isdisjoint(column(corpus, "text", "train/b"))


def test_a_validation_split_that_is_the_test_split_gives_way_to_held_out_rows(tmp_path):
    both = dict.fromkeys(("validation", "test"), file_of(tmp_path, 40, 60))
    corpus = prepared(tmp_path, {"a": {"train": file_of(tmp_path, 0, 40), **both}})
    assert [len(part.rows) for part in corpus.parts] == [36, 4, 20]
    assert len(set(column(corpus, "text"))) == 60


@pytest.mark.parametrize("splits", [("train", "test"), ("train", "validation"), ("validation", "test")])
def test_a_split_of_which_nothing_is_left_is_refused(tmp_path, splits):
    file = file_of(tmp_path, 0, 40)
    message = refusal(tmp_path, {"a": dict.fromkeys(splits, file)}, [N, P])
    assert f"domains.a.{splits[0]}: every text of {file} is also in {splits[1]}/a" in message
    assert "replace both with `data`" in message
    assert [len(part.rows) for part in prepared(tmp_path, {"a": {"data": file}}).parts] == [32, 4, 4]


def test_many_small_domains_give_splits_with_the_files_shares(tmp_path):
    rows = [(f"{product} {n}", P if n < 7 else N, product) for product in range(20) for n in range(10)]
    rows += [(f"{product} {label}", label, product) for product in ("x", "y") for label in (N, P)]
    write_csv(tmp_path / "shop.csv", rows, ("text", "label", "product"))
    corpus = prepared(tmp_path, {"shop": {"data": "shop.csv", "domain_column": "product"}})
    for split in ("validation", "test"):
        counts = sum(
            (Counter(part.class_counts()) for part in corpus.parts if part.split == split), Counter()
        )
        assert counts == {P: 14, N: 6}
    assert (corpus.sizes("train")["shop.x"], len(column(corpus, "text"))) == (2, len(rows))


@pytest.mark.parametrize("key", ["train", "data"])
def test_a_small_source_beside_large_ones_is_trained_on_whole(tmp_path, key):
    ends = {"large": (0, 1000), "medium": (1000, 1250), "small": (2000, 2050)}
    corpus = prepared(tmp_path, {name: {key: file_of(tmp_path, *own)} for name, own in ends.items()})
    assert corpus.sizes("validation") == {"large": 100, "medium": 50}
    assert corpus.sizes("train")["small"] == 50 - corpus.sizes("test").get("small", 0)
    assert corpus.notices == ["Too small to hold out validation rows, and trained on whole: small."]


def test_a_small_source_is_validated_when_no_other_can_be(tmp_path):
    domains = {
        "large": {"train": file_of(tmp_path, 0, 1000)},
        "small": {"train": file_of(tmp_path, 2000, 2050)},
    }
    assert prepared(tmp_path, domains, sources=[["small"]]).sizes("validation") == {"large": 100, "small": 5}
    assert "too few different texts" in refusal(tmp_path, {"a": {"train": file_of(tmp_path, 0, 1)}}, [N, P])


@pytest.mark.parametrize("keys", [{"limit": 8}, {"balance": True}])
def test_sampling_does_not_make_a_held_out_split_tiny(tmp_path, keys):
    write_csv(tmp_path / "a.csv", [(f"text {n}", P if n % 10 else N) for n in range(1000)])
    assert prepared(tmp_path, {"a": {"train": "a.csv", **keys}}).sizes("validation") == {"a": 50}


def test_where_all_sources_are_small_the_smallest_have_no_say(tmp_path):
    ends = {"a": (0, 190), "b": (200, 390), "c": (400, 450), "d": (500, 550)}
    corpus = prepared(tmp_path, {name: {"train": file_of(tmp_path, *own)} for name, own in ends.items()})
    assert corpus.sizes("validation") == {"a": 19, "b": 19}
