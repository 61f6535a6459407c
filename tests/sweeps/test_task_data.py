"""The layouts in which questions come."""

import gzip
import json
import re
from collections import Counter

import pandas as pd
import pytest

from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.tasks.extractive_qa.layouts import Answer, locate
from tests.support.reference import DATA, needs_data
from tests.support.reviews import questions, write_jsonl

CONTEXT = "The mill, built in 1850, grinds rye."
ASKED = {"id": "q", "question": "When?"}
FLAT = {**ASKED, "context": CONTEXT}
HUB = {**FLAT, "answers": {"text": ["1850"], "answer_start": [19]}}


def read(project, task, name, content, **keys):
    path = project.root / name
    if name.endswith(".parquet"):
        pd.DataFrame(content).to_parquet(path)
    elif name.endswith(".csv"):
        path.write_text(content) if isinstance(content, str) else pd.DataFrame(content).to_csv(path)
    elif name.endswith(".gz"):
        path.write_bytes(gzip.compress("\n".join(map(json.dumps, content)).encode()))
    else:
        write_jsonl(path, content)
    usual = project.keys_for(task)
    plan = project.plan(**usual | {"domains": usual["domains"] | {"x": {"test": name, **keys}}})
    return plan.corpus.parts[-1].rows.to_pylist()


def squad(*qas):
    return [
        {"version": "v2.0", "data": [{"title": "t", "paragraphs": [{"context": CONTEXT, "qas": list(qas)}]}]}
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("squad", squad({**ASKED, "answers": [{"text": "1850", "answer_start": 19}]})),
        ("hub.jsonl", [HUB]),
        ("hub.parquet", [HUB]),
        ("hub.csv", [HUB]),
        ("plain.csv", [{**FLAT, "Answer": "1850"}]),
        ("lists.jsonl", [{**FLAT, "answers": ["1850"], "answer_start": [19]}]),
        ("gaps.csv", [{**FLAT, "answer": "1850", "answer_start": "NA"}]),
        ("plain.jsonl", [{**FLAT, "answer": 1850, "answer_start": 19.0}]),
        (
            "mrqa.jsonl.gz",
            [
                {"header": {"dataset": "mills", "split": "dev"}},
                {
                    "context": CONTEXT,
                    "qas": [
                        {
                            **ASKED,
                            "answers": ["1850"],
                            "detected_answers": [{"text": "1850", "char_spans": [[19, 22]]}],
                        }
                    ],
                },
            ],
        ),
    ],
)
def test_every_qa_layout_gives_the_same_row(project, name, content):
    expected = {"row_id": 0, "text": CONTEXT, **ASKED, "answers": ["1850"], "start": 19, "end": 23}
    assert read(project, "extractive_qa", name, content) == [expected]


def test_unanswerable_is_not_unlabelled(project):
    answered = {**ASKED, "answers": [{"text": "rye", "answer_start": 32}], "is_impossible": False}
    impossible = {**ASKED, "answers": [], "plausible_answers": answered["answers"], "is_impossible": True}
    rows = read(project, "extractive_qa", "a.json", squad(answered, impossible, answered | {"answers": []}))
    assert [row["answers"] for row in rows] == [["rye"], []]
    with pytest.raises(InputError, match="Make it `unlabelled`"):
        read(project, "extractive_qa", "a.json", squad({**ASKED, "answers": []}))
    with pytest.raises(InputError, match=r"a\.json, record 1 is not a question .* it lacks 'question'"):
        read(project, "extractive_qa", "a.json", squad({"answers": []}))


@pytest.mark.parametrize(
    ("answers", "span"),
    [
        ([(" cat ", 1)], (2, 5, False)),
        ([("cat", 16)], (15, 18, True)),
        ([("DOG  ran", 0)], (22, 29, True)),
        ([("cat", 9), ("dog", 22)], (22, 25, False)),
        ([("cat", 9)], None),
        ([("cat", None)], None),
        ([("at", None)], None),
        ([("at", 4)], None),
        ([("bird", 2)], None),
    ],
)
def test_only_a_certain_offset_is_repaired(answers, span):
    assert locate([Answer(*answer) for answer in answers], "A cat sat, the cat, a dog ran") == span


def test_an_answer_without_a_place_is_counted_and_not_trained_on(project):
    keys = project.keys_for("extractive_qa")
    records = questions("films", 30, 0)
    records[0] |= {"answer": "absent"}
    records[1] |= {"answer_start": 99}
    write_jsonl(project.root / "films/train.jsonl", records)
    plan = project.plan(**keys)
    assert (
        "train/films: of 30 questions, 1 had a wrong offset, which was repaired, 1 have no" in plan.notices[0]
    )
    assert list(plan.splits(next(plan.space.grid()))["train"]["films"].row_ids) == list(range(1, 30))


def test_held_out_questions_share_no_passage_with_training(project):
    records = [record | {"question": f"which {n}"} for record in questions("films", 30, 0) for n in range(3)]
    write_jsonl(project.root / "all.jsonl", records)
    plan = project.plan(task="extractive_qa", labels=None, domains={"x": {"data": "all.jsonl"}})
    assert ([len(part.rows) for part in plan.corpus.parts], plan.notices) == ([72, 9, 9], [])


STEM, OPTIONS = "Which grain?", ["oak", "rye", "tin"]
AI2 = [{"label": label, "text": text} for label, text in zip("ABC", OPTIONS, strict=True)]


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("ai2.jsonl", [{"question": {"stem": STEM, "choices": AI2}, "answerKey": "B", "fact1": "rye"}], {}),
        (
            "hub.parquet",
            [{"question_stem": STEM, "choices": {"text": OPTIONS, "label": list("123")}, "answerKey": "2"}],
            {},
        ),
        ("list.csv", [{"question": STEM, "options": OPTIONS, "answer": "Rye "}], {}),
        ("numpy.csv", f"question,choices,answer\n{STEM},['oak' 'rye'  'tin'],B\n", {}),
        ("stray.csv", f"question,A,B,C,answer,n\n{STEM},oak,rye,tin,B,7\n", {}),
        ("letters.csv", f"Question;A;B;C;D;Answer\n{STEM};oak;rye;tin;;b\n", {}),
        ("numbered.csv", f"question,option_1,option_2,option_3,correct\n{STEM},oak,rye,tin,2.0\n", {}),
        ("from_one.jsonl", [{"question": STEM, "choices": OPTIONS, "label": 2}], {"label_map": {2: "B"}}),
        (
            "own.csv",
            f"q,x1,x2,x3,label\n{STEM},oak,rye,tin,x2\n",
            {"columns": {"question": "q", "choices": ["x1", "x2", "x3"]}},
        ),
    ],
)
def test_every_choice_layout_gives_the_same_row(project, name, content, keys):
    expected = {"row_id": 0, "text": STEM, "choices": OPTIONS, "answer": 1, "context": ""}
    assert read(project, "multiple_choice", name, content, **keys) == [expected]


def test_one_reading_of_the_answers_must_fit_the_whole_file(project):
    sums = [
        {"question": "1 + 1?", "choices": ["2", "1", "3"]},
        {"question": "2 + 2?", "choices": ["5", "4", "0"]},
    ]
    for labels in ([0, 1], [2, 4]):
        content = [row | {"label": label} for row, label in zip(sums, labels, strict=True)]
        assert [row["answer"] for row in read(project, "multiple_choice", "a.jsonl", content)] == [0, 1]
    for label, message in ((2, "may count from 1"), ("F", "a.jsonl, line 1: the answer 'F' is not")):
        with pytest.raises(InputError, match=re.escape(message)):
            read(
                project,
                "multiple_choice",
                "a.jsonl",
                [{"question": STEM, "choices": OPTIONS, "label": label}],
            )


def test_rows_with_one_question_and_other_choices_are_different_rows(project):
    write_jsonl(
        project.root / "copa.jsonl",
        [
            {"premise": f"p{n}", "question": "cause", "choice1": "us", "choice2": "US", "answer": "US"}
            for n in range(50)
        ],
    )
    plan = project.plan(task="multiple_choice", labels=None, domains={"x": {"data": "copa.jsonl"}})
    assert ([len(part.rows) for part in plan.corpus.parts], plan.notices) == ([40, 5, 5], [])
    assert set(plan.corpus.parts[0].rows["answer"].to_pylist()) == {1}


def test_sciqs_right_answer_is_anywhere_and_its_support_is_unread(project):
    wrong = {f"distractor{n}": f"wrong {n}" for n in (1, 2, 3)}
    content = [
        {"question": f"Why {n}?", "correct_answer": "right", "support": "right", **wrong} for n in range(200)
    ]
    rows = read(project, "multiple_choice", "sciq.jsonl", content)
    assert {(row["choices"][row["answer"]], row["context"]) for row in rows} == {("right", "")}
    assert sorted(Counter(row["answer"] for row in rows).values()) == pytest.approx([50] * 4, abs=20)
    assert rows == read(project, "multiple_choice", "sciq.jsonl", content)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"balance": True}, "domains.x.balance means nothing for the task extractive_qa"),
        ({"columns": {"label": "id"}}, "domains.x.columns.label is no column of the task extractive_qa"),
    ],
)
def test_another_tasks_keys_are_refused(project, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(project, "extractive_qa", "a.jsonl", [HUB], **keys)


@needs_data
@pytest.mark.parametrize(("task", "folder"), [("extractive_qa", "qa"), ("multiple_choice", "mcq")])
@pytest.mark.slow
def test_public_questions_load_with_their_documented_counts(project, task, folder):
    listing = (DATA / "SOURCES.md").read_text(encoding="utf-8")
    documented = {n: int(rows) for n, rows in re.findall(rf"^\| ({folder}/\S+) \| (\d+) \|", listing, re.M)}
    domains = {n: {"unlabelled" if "unlabelled" in n else "test": str(DATA / n)} for n in documented}
    usual = project.keys_for(task)
    plan = project.plan(**usual | {"domains": usual["domains"] | domains})
    assert len(documented) >= 10
    assert {part.domain: len(part.rows) for part in plan.corpus.parts if "/" in part.domain} == documented


@needs_data
def test_public_inference_data_loads_as_it_is(project):
    two_classes = {"merge": {"not_entailment": ["neutral", "contradiction"]}}
    domains = {
        "mnli": {"train": str(DATA / "nli/mnli/train.jsonl"), "domain_column": "genre"},
        "snli": {"test": str(DATA / "nli/snli/format_sample.jsonl")},
        **{
            name: {"test": str(DATA / f"nli/{name}/dev.tsv"), **two_classes}
            for name in ("qnli", "rte", "wnli")
        },
    }
    domains["wnli"]["label_map"] = {0: "not_entailment", 1: "entailment"}
    plan = project.plan(
        {"method": "adversarial"}, labels=["entailment", "neutral", "contradiction"], domains=domains
    )
    counts = {part.domain: part.class_counts() for part in plan.corpus.parts if part.split == "test"}
    assert counts["snli"] == {"entailment": 1, "neutral": 4}
    assert [list(counts[name].values()) for name in ("qnli", "rte", "wnli")] == [
        [495, 505],
        [146, 131],
        [31, 40],
    ]
    assert len(plan.space.candidates("sources")[0]) == 5
