"""Labels that could be misread are refused, with advice that works."""

import pytest

from tests.support.corpora import advice, column, prepared, refusal
from tests.support.reviews import write_csv, write_jsonl

N, M, P = "negative", "neutral", "positive"


def domains(folder, labels, split="test", **keys):
    write_csv(folder / "x.csv", [(f"text {index}", label) for index, label in enumerate(labels)])
    return {"x": {split: "x.csv", **keys}}


def test_numbers_with_gaps_are_offered_a_whole_map(tmp_path):
    (keys,) = advice(refusal(tmp_path, domains(tmp_path, [0, 2, 4]), [N, M, P]))
    assert column(prepared(tmp_path, domains(tmp_path, [0, 2, 4], **keys), [N, M, P]), "label") == [N, M, P]


@pytest.mark.parametrize(
    ("labels", "label_map", "missing"),
    [
        ([0, 2, 4], {4: P}, "0, 2"),
        ([0, 2], {4: P}, "0, 2"),
        ([0, 2, 4], {4: None}, "0, 2"),
        ([0, 1, 2], {0: P}, "1, 2"),
    ],
)
def test_a_map_that_contradicts_the_positions_needs_every_number(tmp_path, labels, label_map, missing):
    assert f"Add one for {missing}," in refusal(
        tmp_path, domains(tmp_path, labels, label_map=label_map), [N, M, P]
    )
    whole = dict.fromkeys(map(int, missing.split(",")), M) | label_map
    corpus = prepared(tmp_path, domains(tmp_path, labels, label_map=whole), [N, M, P])
    assert column(corpus, "label") == [whole[label] for label in labels if whole[label]]


def test_a_map_that_agrees_with_the_positions_may_be_partial(tmp_path):
    (keys,) = advice(refusal(tmp_path, domains(tmp_path, [0, 1, 9]), [N, P]))
    assert column(prepared(tmp_path, domains(tmp_path, [0, 1, 9], **keys), [N, P]), "label") == [N, P]
    assert column(prepared(tmp_path, domains(tmp_path, [0, 1], label_map={1: P}), [N, P]), "label") == [N, P]


def questions(folder, choices, answers, **keys):
    records = [
        {"question": f"q{at}", "choices": choices, "label": answer} for at, answer in enumerate(answers)
    ]
    write_jsonl(folder / "x.jsonl", records)
    return {"x": {"test": "x.jsonl", **keys}}


def test_a_map_that_moves_one_answer_needs_every_number(tmp_path):
    choices, task = ["oak", "rye", "tin"], "multiple_choice"
    message = refusal(tmp_path, questions(tmp_path, choices, [1, 2, 3], label_map={3: 2}), task=task)
    assert "Add one for 1, 2" in message
    whole = questions(tmp_path, choices, [1, 2, 3], label_map={1: 0, 2: 1, 3: 2})
    assert column(prepared(tmp_path, whole, task=task), "answer") == [0, 1, 2]


def test_answers_that_could_be_texts_or_positions_are_refused(tmp_path):
    choices, task = ["2", "0", "1"], "multiple_choice"
    (keys,) = advice(refusal(tmp_path, questions(tmp_path, choices, [0, 2]), task=task))
    assert column(prepared(tmp_path, questions(tmp_path, choices, [0, 2], **keys), task=task), "answer") == [
        0,
        2,
    ]
    assert column(prepared(tmp_path, questions(tmp_path, choices, "BA"), task=task), "answer") == [1, 0]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [([-1, 0, 1], [N, M, P]), ([-1, 0, 1, 2], ["-1", "0", "1", "2"]), (["-", "+", "="], ["-", "+", "="])],
)
def test_a_common_marker_is_refused_with_both_maps(tmp_path, labels, classes):
    as_class, as_missing = advice(refusal(tmp_path, domains(tmp_path, labels * 10, "train")))
    assert (
        column(prepared(tmp_path, domains(tmp_path, labels * 10, "train", **as_class)), "label")
        == classes * 10
    )
    without = prepared(tmp_path, domains(tmp_path, labels * 10, "train", **as_missing))
    assert column(without, "label") == list(map(str, labels[1:])) * 10


def test_a_common_marker_is_refused_beside_two_listed_classes_and_a_rare_one_is_counted(tmp_path):
    (keys,) = advice(refusal(tmp_path, domains(tmp_path, [-1, 0, 1] * 10), [N, P]))
    assert (
        column(prepared(tmp_path, domains(tmp_path, [-1, 0, 1] * 10, **keys), [N, P]), "label") == [N, P] * 10
    )
    corpus = prepared(tmp_path, domains(tmp_path, [0, 1] * 49 + [-1, -1], "train"))
    assert corpus.notices == ["train/x: rows left out: 2 without a label."]


def named_parquet(folder, names):
    from datasets import ClassLabel, Dataset

    rows = Dataset.from_dict({"text": ["dull", "fun"], "label": [0, 1]})
    rows.cast_column("label", ClassLabel(names=names)).to_parquet(folder / "x.parquet")
    return {"test": "x.parquet"}


def test_class_names_that_do_not_match_need_a_map(tmp_path):
    domain = named_parquet(tmp_path, ["neg", "pos"])
    (keys,) = advice(refusal(tmp_path, {"x": domain}, [P, N]))
    assert column(prepared(tmp_path, {"x": domain | keys}, [P, N]), "label") == [N, P]
    domain = named_parquet(tmp_path, ["bad", "good"])
    assert "`label_map: {bad: CLASS, good: CLASS}`" in refusal(tmp_path, {"x": domain}, [P, N])


@pytest.mark.parametrize("slip", ["postive", "positive.", "Posiitve"])
def test_a_rare_near_duplicate_of_a_class_is_refused_naming_both(tmp_path, slip):
    labels = [N, P] * 49 + [slip] * 2
    message = refusal(tmp_path, domains(tmp_path, labels, "train"))
    assert f"line 100: the label {slip!r} is in 2 of the training rows, and 'positive' in 49" in message
    (keys,) = advice(message)
    assert column(prepared(tmp_path, domains(tmp_path, labels, "train", **keys)), "label")[-2:] == [P, P]
    assert prepared(tmp_path, domains(tmp_path, labels, "train"), [N, P, slip]).classes.names == [N, P, slip]


@pytest.mark.parametrize("strays", [["see notes"], ["NA"] * 20])
def test_a_lone_or_missing_label_is_no_class(tmp_path, strays):
    labels = [N, P] * 20 + strays
    (keys,) = advice(refusal(tmp_path, domains(tmp_path, labels, "train")))
    assert prepared(tmp_path, domains(tmp_path, labels, "train", **keys)).classes.names == [N, P]


@pytest.mark.parametrize(
    "labels",
    [
        ["relevant"] * 50 + ["irrelevant"] * 3,
        ["category 11"] * 50 + ["category 12"] * 3,
        ["billing"] * 50 + ["delivery"] * 3 + ["recall"],
    ],
)
def test_rare_classes_of_their_own_are_kept(tmp_path, labels):
    assert prepared(tmp_path, domains(tmp_path, labels, "train")).classes.names == sorted(set(labels))


def test_a_dominant_class_is_noted_with_settings_that_help(project):
    keys = domains(project.root, [P] * 190 + [N] * 10, "train")
    (notice,) = project.plan(domains=keys).notices
    assert notice.startswith("95% of the training rows are positive")
    search, params = advice(notice)
    plan = project.plan(params, domains=keys, search=search)
    assert plan.spec.search.objective == ["balanced_accuracy"]
    assert plan.space.candidates("class_weights") == ["balanced"]
