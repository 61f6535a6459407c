import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.data import splitting, tokenising
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.planning.fits import fits_for
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv

N, P = "negative", "positive"


def part(plan, name):
    return next(part for part in plan.corpus.parts if part.name == name).rows.to_pydict()


def with_labels(project, written, labels=(N, P), **keys):
    write_csv(project.root / "x.csv", [(f"text {index}", label) for index, label in enumerate(written)])
    return project.plan(domains=DOMAINS | {"x": {"test": "x.csv", **keys}}, labels=labels and list(labels))


@pytest.mark.parametrize(
    ("written", "keys", "classes"),
    [
        (["0", "1"], {}, [N, P]),
        ([" Positive", "NEGATIVE "], {}, [P, N]),
        (["1.0", "0,0", "TRUE", "false", "1.000000e+00"], {}, [P, N, P, N, P]),
        (["1", "1"], {}, [P, P]),
        (["0", "-1", "", "-", "1"], {}, [N, P]),
        (["-1", "1"], {"label_map": {-1: N, 1: P}}, [N, P]),
        (["1", "2.0", "3"], {"label_map": {1: N, 2: "Positive", 3: None}}, [N, P]),
        ([N, P], {"label_map": {N: P}}, [P, P]),
    ],
)
def test_labels_by_map_then_name_then_position(project, written, keys, classes):
    assert part(with_labels(project, written, **keys), "test/x")["label"] == classes


@pytest.mark.parametrize(
    ("written", "keys", "message"),
    [
        (["-1", "1"], {}, "`label_map: {-1: negative, 1: positive}`"),
        (["1", "2"], {}, "`label_map: {1: negative, 2: positive}`"),
        (["-1", "0", "1"], {"labels": [N, "n", P]}, "`label_map: {-1: negative, 0: n, 1: positive}`"),
        (["-1", "0", "1"], {"labels": [N, "n", P], "label_map": {-1: N}}, "has the labels -1, 0 and 1"),
        (["0", "1", "2"], {}, "x.csv, line 4: the label '2' is none of the 2 classes"),
        ([N, "postive"], {}, "x.csv, line 3: the label 'postive' is no class. Did you mean positive?"),
        (["0"], {"label_map": {0: "negativ"}}, "is mapped to 'negativ', which is no class"),
        (["", "-1"], {}, "make it `unlabelled`"),
        (["0", "1"], {"labels": None}, "have no order. List them in `labels`"),
        (
            ["0", "1"],
            {"labels": [N, "n", P], "merge": {"other": [N, "n"]}},
            "Say what they mean in `label_map`",
        ),
        ([N], {"merge": {"other": [N, "neutral"]}}, "has neutral, which is no class"),
        (
            [N],
            {"columns": {"label": "lable"}},
            "has no column 'lable', which `columns.label` names. Did you mean label?",
        ),
    ],
)
def test_labels_that_could_be_misread_are_refused(project, written, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        with_labels(project, written, **keys)


def test_classes_come_from_the_training_data_or_the_head(project, tiny):
    assert project.plan(labels=None).spec.labels == [N, P]
    head = str(tiny("bert", ["POSITIVE", "NEGATIVE"]))
    assert project.plan({"epochs": 0}, labels=None, model=head).spec.labels == ["POSITIVE", "NEGATIVE"]
    with pytest.raises(InputError, match="are not those of `labels`"):
        project.plan({"epochs": 0}, model=str(tiny("bert", ["spam", "ham"])))


@pytest.mark.parametrize(
    ("names", "label_map", "classes"),
    [
        ([P, N], {}, [P, N]),
        (["bad", "good"], {"bad": N, "good": P}, [N, P]),
        (["0", "1"], {}, [N, P]),
        (["1", "2"], {0: N, 1: P}, [N, P]),
        (["1", "2"], {1: N, 2: P}, [N, P]),
    ],
)
def test_a_data_sets_own_class_names_count(project, names, label_map, classes):
    from datasets import ClassLabel, Dataset

    rows = Dataset.from_dict({"text": ["a", "b"], "label": [0, 1]})
    rows.cast_column("label", ClassLabel(names=names)).save_to_disk(project.root / "saved")
    plan = project.plan(domains=DOMAINS | {"x": {"test": {"dataset": "saved"}, "label_map": label_map}})
    assert part(plan, "test/x")["label"] == classes


def test_texts_stay_as_written_and_rows_left_out_are_counted(project):
    texts = ["NA", "007", "null ", '=1+1, "quoted"\nsecond line']
    write_csv(project.root / "x.csv", [("no label", ""), (" ", P), *((text, P) for text in texts)])
    plan = project.plan(domains=DOMAINS | {"x": {"test": "x.csv"}})
    assert part(plan, "test/x") == {"row_id": [2, 3, 4, 5], "text": texts, "label": [P] * 4}
    assert "test/x: rows left out: 1 without a label, 1 without text." in plan.notices


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (("review", "comment", "label"), "several columns that could be the text: review, comment"),
        (("text", "stars", "mood"), "no label column by a usual name; its columns are text, stars, mood"),
        (("premise", "hypothesis", "label"), "has pairs of texts, but"),
    ],
)
def test_columns_that_are_not_plain_are_asked_for(project, header, message):
    write_csv(project.root / "x.csv", [("a b.", "c d.", P)], header)
    with pytest.raises(InputError, match=re.escape(message)):
        project.plan(domains=DOMAINS | {"x": {"test": "x.csv"}})


def test_one_file_becomes_domains_and_splits(project):
    rows = [(*row, name) for name, count in (("films", 100), ("food", 50)) for row in reviews(name, count, 0)]
    write_csv(
        project.root / "shop.csv",
        [*rows, ("new", P, " FILMS"), ("rare", P, "toys")],
        ("text", "label", "kind"),
    )
    domains = {"shop": {"data": "shop.csv", "domain_column": "kind"}}
    plan = project.plan({"sources": ["shop"], "mixture": {"shop.food": 0.5}}, domains=domains)
    assert plan.corpus.sizes("train") == {"shop.films": 81, "shop.food": 40, "shop.toys": 1}
    assert plan.corpus.sizes("validation") == plan.corpus.sizes("test") == {"shop.films": 10, "shop.food": 5}
    (fit,) = fits_for(next(plan.space.grid()), "sources", plan.corpus)
    assert fit.sources == ("shop.films", "shop.food", "shop.toys")
    assert fit.shares == pytest.approx((0.5 * 81 / 82, 0.5, 0.5 / 82))


def test_unnamed_domains_split_the_rest_of_a_mixture_by_size(project):
    domains = DOMAINS | {"hotels": {"train": {"path": "hotels/test.csv", "limit": 12}}}
    plan = project.plan({"mixture": {"films": 0.5}}, domains=domains)
    assert fits_for(next(plan.space.grid()), "sources", plan.corpus)[0].shares == pytest.approx(
        (0.5, 0.4, 0.1)
    )


def test_a_target_used_for_selection_is_named(project):
    plan = project.plan({"sources": ["films"]}, search={"select_on": ["food"]})
    assert any("The target food was used for selection" in notice for notice in plan.notices)


def test_a_domain_that_the_validation_file_lacks_has_rows_held_out(project):
    for split, names in (("train", ["films", "food"]), ("validation", ["films"])):
        rows = [(*row, name) for name in names for row in reviews(name, 200, split)]
        write_csv(project.root / f"{split}.csv", rows, ("text", "label", "kind"))
    plan = project.plan(
        domains={"x": {"train": "train.csv", "validation": "validation.csv", "domain_column": "kind"}}
    )
    assert plan.corpus.sizes("validation") == {"x.films": 200, "x.food": 50}


def test_files_that_count_from_0_and_from_1_are_not_mixed(project):
    for name, first in (("films", 0), ("food", 1)):
        write_csv(project.root / f"{name}.csv", [(f"{name} {n}", first + n % 2) for n in range(9)])
    with pytest.raises(InputError, match=re.escape("`label_map: {1: 0, 2: 1}`")):
        project.plan(labels=None, domains={name: {"train": f"{name}.csv"} for name in ("films", "food")})


def test_merges_that_leave_nothing_to_score_are_refused(project):
    merged = {
        "films": DOMAINS["films"] | {"merge": {N: [N, "n"]}},
        "hotels": DOMAINS["hotels"] | {"merge": {P: ["n", P]}},
    }
    with pytest.raises(InputError, match="hotels and the model merge classes so differently"):
        project.plan(labels=[N, "n", P], domains=merged)


def test_a_csv_file_named_as_a_data_set_keeps_its_cells(project):
    write_csv(project.root / "~x.csv", [("007", "None"), ("1e5", "some")] * 2)
    loose = {"dataset": "csv", "data_files": "~x.csv"}
    rows = part(
        project.plan(labels=[N, P, "None", "some"], domains=DOMAINS | {"x": {"test": loose}}), "test/x"
    )
    assert (rows["text"][:2], rows["label"][:2]) == (["007", "1e5"], ["None", "some"])


def test_tokens_that_are_cached_in_pieces_are_those_of_the_whole(project, monkeypatch):
    plan, point = project.plan(), {"model": "model", "max_length": 32}
    whole = plan.splits(point)["train"]["films"]
    monkeypatch.setattr(tokenising, "_ROWS_AT_A_TIME", 3)
    monkeypatch.setattr(tokenising, "_ROWS_IN_A_FILE", 20)
    made = plan.splits(point)["train"]["films"]
    monkeypatch.setattr(type(plan.task), "encode", None)
    for examples in (made, plan.splits(point)["train"]["films"]):
        assert (list(examples.tokens), list(examples.ends)) == (list(whole.tokens), list(whole.ends))


ROWS = st.lists(st.tuples(st.integers(0, 150), st.sampled_from("aab")), min_size=10, max_size=200).map(
    lambda pairs: [Row(index, (f"text {text}",), label) for index, (text, label) in enumerate(pairs)]
)


@given(ROWS, st.integers(0, 9))
def test_splits_share_no_text_lose_no_row_and_ignore_the_order(rows, seed):
    sizes = {"x": len(rows) / 10}
    kept, taken = splitting.take_out({"x": rows}, sizes, seed)["x"]
    assert {row.texts for row in kept}.isdisjoint(row.texts for row in taken)
    assert sorted(kept + taken) == rows
    shuffled = splitting.take_out({"x": random.Random(0).sample(rows, len(rows))}, sizes, seed)["x"]
    assert sorted(shuffled[1]) == sorted(taken)


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 100), st.booleans())
def test_limit_keeps_proportions_and_balance_evens_them(first, second, limit, balance):
    rows = [Row(index, (str(index),), "ab"[index >= first]) for index in range(first + second)]
    kept = splitting.down_sample(rows, limit, balance, seed=0)
    available, share = (2 * min(first, second), 0.5) if balance else (len(rows), first / len(rows))
    assert len(kept) == min(limit, available)
    assert Counter(row.label for row in kept)["a"] == pytest.approx(share * len(kept), abs=1)
    assert set(kept) <= set(splitting.down_sample(rows, limit + 5, balance, seed=0))
