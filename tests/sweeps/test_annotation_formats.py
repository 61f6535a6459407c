"""What annotation tools and classic data sets write."""

import json

import pytest

from tests.support.corpora import advice, column, prepared, refusal
from tests.support.reviews import write_jsonl

LABELS = ["neg", "pos"]
TEXTS = ["Dull, and long.", "Great fun!"]


def read(folder, path, labels=LABELS, task="classification", **keys):
    return prepared(folder, {"x": {"test": path, **keys}}, labels, task)


def examples(corpus):
    return list(zip(column(corpus, "text"), column(corpus, "label"), strict=True))


def write_files(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


CLEAN = list(zip(TEXTS, LABELS, strict=True))


@pytest.mark.parametrize(
    ("task", "record"),
    [
        ("classification", {"label": "POS"}),
        ("classification", {"accept": ["POS"]}),
        ("multiple_choice", {"choices": ["oak", "rye"], "label": "B"}),
        ("extractive_qa", {"question": "Which?", "answers": ["text"]}),
    ],
)
def test_labels_that_prodigys_annotator_did_not_accept_are_left_out(tmp_path, task, record):
    decisions = ["accept", "reject", "ignore", "accept"]
    write_jsonl(
        tmp_path / "a.jsonl", [{"text": f"text {n}", **record, "answer": d} for n, d in enumerate(decisions)]
    )
    corpus = read(tmp_path, "a.jsonl", LABELS if task == "classification" else None, task)
    assert column(corpus, "row_id") == [0, 3]
    assert corpus.notices == ["test/x: rows left out: 2 rejected or ignored by their annotator."]


def test_prodigys_decisions_on_one_label_can_be_the_classes(tmp_path):
    decisions = ["accept", "reject", "ignore"] * 4
    write_jsonl(
        tmp_path / "a.jsonl",
        [{"text": f"t{n}", "label": "SPAM", "answer": d} for n, d in enumerate(decisions)],
    )
    columns, label_map = advice(refusal(tmp_path, {"x": {"train": "a.jsonl"}}))
    corpus = prepared(tmp_path, {"x": {"train": "a.jsonl", **columns, **label_map}})
    assert column(corpus, "label") == ["accept", "reject"] * 4


def test_doccanos_list_of_one_is_that_label_and_an_empty_one_is_none(tmp_path):
    records = [{"text": text, "label": [label]} for text, label in CLEAN]
    write_jsonl(tmp_path / "a.jsonl", [*records, {"text": "Unread.", "label": []}])
    corpus = read(tmp_path, "a.jsonl")
    assert (examples(corpus), corpus.notices) == (CLEAN, ["test/x: rows left out: 1 without a label."])
    write_jsonl(tmp_path / "a.jsonl", [*records, {"text": "Mixed.", "label": LABELS}])
    assert "line 3: column 'label' holds ['neg', 'pos'], but a row can have only one" in refusal(
        tmp_path, {"x": {"test": "a.jsonl"}}, LABELS
    )


def label_studio(folder, field):
    def annotation(label):
        return {"result": [{"from_name": "mood", "type": "choices", "value": {"choices": [label]}}]}

    tasks = [{"data": {field: text}, "annotations": [annotation(label)] * 2} for text, label in CLEAN]
    (folder / "a.json").write_text(json.dumps([*tasks, {"data": {field: "Unread."}, "annotations": []}]))


def test_label_studios_full_export_is_read(tmp_path):
    label_studio(tmp_path, "text")
    assert examples(read(tmp_path, "a.json")) == CLEAN


def test_a_dotted_path_names_a_part_of_a_cell_and_messages_offer_it(tmp_path):
    label_studio(tmp_path, "post")
    for columns in ({}, {"text": "data"}):
        assert "data.post" in refusal(tmp_path, {"x": {"test": "a.json", "columns": columns}}, LABELS)
    columns = {"text": "data.post", "label": "annotations.0.result.0.value.choices"}
    assert examples(read(tmp_path, "a.json", columns=columns)) == CLEAN


def test_a_folder_for_each_class_is_read_and_what_is_skipped_is_counted(tmp_path):
    files = {"neg/1.txt": "Dull,\nand long.\n", "pos/2.txt": TEXTS[1], "unsup/3.txt": "Unread."}
    write_files(tmp_path / "all", files | {"urls.txt": "not a review", "pos/4.pdf": "", "README.txt": ""})
    corpus = read(tmp_path, "all")
    assert examples(corpus) == [("Dull,\nand long.", "neg"), CLEAN[1]]
    assert corpus.notices == [
        "test/x: rows left out: 1 without a label.",
        f"{tmp_path / 'all'}: files or folders not read: 2 (pos/4.pdf, urls.txt).",
    ]
    assert prepared(tmp_path, {"x": {"unlabelled": "all"}}, LABELS).sizes("unlabelled") == {"x": 3}
    assert "name the folder that holds those" in refusal(tmp_path, {"x": {"test": "all/*/*.txt"}}, LABELS)


def test_subfolders_beside_shards_are_counted(tmp_path):
    write_files(tmp_path / "all", {"a.csv": "text,label\nFine.,pos\n", "old/a.csv": "text,label\nBad.,neg\n"})
    assert read(tmp_path, "all").notices == [f"{tmp_path / 'all'}: files or folders not read: 1 (old)."]


def test_shards_in_subfolders_are_offered_a_pattern_that_matches_them(tmp_path):
    write_files(tmp_path / "all", {"day=1/a.jsonl": json.dumps({"text": "Fine.", "label": "pos"})})
    pattern = refusal(tmp_path, {"x": {"test": "all"}}, LABELS).rpartition("such as ")[2].removesuffix(".")
    assert examples(read(tmp_path, pattern)) == [("Fine.", "pos")]


@pytest.mark.parametrize("name", ["a.txt", "reviews.train"])
def test_fasttexts_lines_are_read_without_their_labels(tmp_path, name):
    (tmp_path / name).write_text("".join(f"__label__{label} {text}\n" for text, label in CLEAN))
    assert examples(read(tmp_path, name)) == CLEAN
    assert column(read(tmp_path, name, None, "language_model"), "text") == TEXTS


@pytest.mark.parametrize("delimiter", ["@", ";", "|"])
def test_lines_that_end_in_their_label_get_advice_that_works(tmp_path, delimiter):
    (tmp_path / "a.txt").write_text("".join(f"{text}{delimiter}{label}\n" for text, label in CLEAN))
    one, other = advice(refusal(tmp_path, {"x": {"test": "a.txt"}}, LABELS))
    assert examples(read(tmp_path, "a.txt", **one, **other)) == CLEAN


@pytest.mark.parametrize("path", ["race", "race/high", "race/high/1.txt"])
def test_races_original_files_are_read(tmp_path, path):
    article = {
        "answers": ["B", "A"],
        "options": [["oak", "rye"], ["a mill", "a barn"]],
        "questions": ["Which grain?", "Which building?"],
        "article": "The mill grinds rye.",
        "id": "high1.txt",
    }
    write_files(tmp_path, {"race/high/1.txt": json.dumps(article)})
    corpus = read(tmp_path, path, None, "multiple_choice")
    assert (column(corpus, "text"), column(corpus, "answer")) == (article["questions"], [1, 0])
    assert column(corpus, "context") == [article["article"]] * 2
