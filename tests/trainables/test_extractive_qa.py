import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep.analysis.answers import match_and_f1
from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa
from shiftsweep.trainables.tasks.extractive_qa.windows import best_answer
from shiftsweep.trainables.tokenizers import load_tokenizer
from tests.support.reference import oracle
from tests.support.reviews import VOCABULARY, questions, write_jsonl
from tests.support.trials import Trial


def test_scores_match_the_official_evaluation():
    reference = oracle("qa_em_f1")
    found = [match_and_f1(case["prediction"], case["answers"]) for case in reference["cases"]]
    assert np.allclose(found, [(case["em"], case["f1"]) for case in reference["cases"]], atol=1e-7)
    assert 100 * np.mean(found, axis=0) == pytest.approx(list(reference["corpus_percent"].values()))


def test_scores_worked_out_by_hand():
    assert match_and_f1("A red, red rose", ["the rose", "red rose garden"]) == (0, pytest.approx(2 / 3))
    assert (match_and_f1("", []), match_and_f1("rose", []), match_and_f1("", ["rose"])) == (
        (1, 1),
        (0, 0),
        (0, 0),
    )


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
@given(
    st.lists(st.sampled_from(VOCABULARY), min_size=1, max_size=90),
    st.integers(1, 80),
    st.integers(16, 64),
    st.data(),
)
def test_windows_fit_cover_the_passage_and_point_at_the_answer(tiny, kind, words, asked, max_length, data):
    tokenizer, task = load_tokenizer(tiny(kind)), ExtractiveQa([])
    first = data.draw(st.integers(0, len(words) - 1))
    context, answer = " ".join(words), " ".join(words[first : first + 3])
    start = len(" ".join([*words[:first], ""]))
    row = {"row_id": 0, "text": context, "question": "which " * asked, "answers": [answer]}
    rows = pa.Table.from_pylist([row | {"start": start, "end": start + len(answer)}])
    windows = task.examples(rows, task.encode(rows, tokenizer, max_length), "test", "films")

    assert windows.lengths.max() <= max_length
    assert len({tuple(pair) for pair in windows.offsets} - {(-1, -1)}) == len(words)
    examples = [windows[index] for index in range(len(windows))]
    pointed_at = {tokenizer.decode(e.tokens[e.target[0] : e.target[1] + 1]) for e in examples if e.target[0]}
    assert pointed_at == {answer}
    if kind == "bert" and len(windows) == 1 and not windows.notices:
        whole = tokenizer(row["question"], context)
        assert (list(windows.tokens), list(windows.segments)) == (whole["input_ids"], whole["token_type_ids"])


def window(logits, *words):
    """[CLS], a question's token, then the given words of "aa bb cc dd"."""
    return np.array(logits, np.float32), np.array([(-1, -1), (-1, -1), *((3 * n, 3 * n + 2) for n in words)])


def test_the_best_span_of_any_window_wins_also_if_it_is_one_token():
    early = window([(0, 0), (9, 9), (1, 0), (0, 1), (0, 0)], 0, 1, 2)
    late = window([(0, 0), (0, 0), (0, 8), (5, 4), (0, 0)], 1, 2, 3)
    assert best_answer("aa bb cc dd", [early], may_abstain=False)[:2] == ("aa bb", 0)
    text, start, confidence, _ = best_answer("aa bb cc dd", [early, late], may_abstain=False)
    assert (text, start) == ("cc", 6)
    assert confidence == pytest.approx(np.exp(9) / np.exp([9, 8, 5, 4, 2, 1, 1, 0, 0]).sum())


def test_no_answer_needs_every_window_to_agree():
    empty, sure = window([(5, 5), (0, 0), (1, 1)], 0), window([(0, 0), (0, 0), (2, 2)], 1)
    assert best_answer("aa bb", [empty], may_abstain=True).text == ""
    assert best_answer("aa bb", [empty], may_abstain=False).text == "aa"
    assert best_answer("aa bb", [empty, sure], may_abstain=True).text == "bb"


def test_unanswerable_questions_are_learnt_and_every_question_is_answered(project):
    keys = project.keys_for("extractive_qa")
    for name, count in (("train", 200), ("validation", 20)):
        records = questions("films", count, name)
        for record in records[::3]:
            record |= {
                "context": record["context"].replace(record["answer"], "films1"),
                "is_impossible": True,
            }
        write_jsonl(project.root / f"films/{name}.jsonl", records)
    odd = [
        {"question": "which " * 500, "context": "films1 " * 300 + "good films2", "answer": "good"},
        {"question": "which", "context": "", "answer": "not there"},
    ]
    write_jsonl(project.root / "hotels/test.jsonl", odd)
    trial = Trial(project, {"epochs": 5}, **keys)
    assert trial.metrics()["validation/films/exact_match"] >= 90
    assert set(trial.predictions("validation/films").prediction[::3]) == {""}
    predictions = trial.predictions("test/hotels")
    assert list(predictions.row_id) == [0, 1]
    assert predictions.confidence.between(0, 1).all()
    assert list(trial.predictions("unlabelled/hotels")) == [
        "row_id",
        "id",
        "passage",
        "prediction",
        "start",
        "confidence",
        "candidates",
        "temperature",
    ]
