"""Token classification, multi-label classification and regression, from a sweep file to an export."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.augmentation.editing import Editor
from shiftsweep.trainables.loop import Loop
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.multi_label import MultiLabel
from shiftsweep.trainables.tasks.token_classification.task import TokenClassification
from shiftsweep.trainables.tasks.token_classification.windows import cut_windows
from shiftsweep.trainables.tasks.token_classification.words import (
    edited_around_entities,
    word_cells,
    words_of,
)
from shiftsweep.trainables.testing.tiny import save_tiny_model
from shiftsweep.trainables.tokenizers import load_tokenizer
from shiftsweep.trainables.worker import Worker
from tests.support.cards import predictor_of_the_card
from tests.support.hub_tokenizers import save_popular_model
from tests.support.reviews import RECORDS, VOCABULARY, tagged, tickets, write_jsonl
from tests.support.trials import LONG, Trial

pytestmark = pytest.mark.usefixtures("without_ray")

TASKS = ("regression", "multi_label", "token_classification")
ONE = {"trials": 1}


def stored(project, name="test/hotels"):
    return pd.read_parquet(project.folder / f"trials/0/predictions/{name}.parquet")


def texts_of(task, split="test"):
    return [row.get("text") or " ".join(row["tokens"]) for row in RECORDS[task]("hotels", 20, split)]


def spans_of(entities):
    return [
        (entity.get("type") or entity["entity_group"], entity["start"], entity["end"]) for entity in entities
    ]


def require_same(task, predict, texts, expected):
    for text, own in zip(texts, expected.prediction, strict=True):
        if task == "regression":
            assert predict(text) == pytest.approx(own, abs=1e-3)
        elif task == "multi_label":
            assert sorted(predict(text)) == sorted(own)
        else:
            assert spans_of(predict(text)) == spans_of(own)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("kind", "rank"), [("bert", 2), pytest.param("gpt2", 0, marks=LONG)])
def test_pipelines_cards_and_predict_reproduce_the_trial(project, tiny, monkeypatch, task, kind, rank):
    keys = project.keys_for(task) | {"model": str(tiny(kind))}
    params = {"lora": {"rank": rank}, "epochs": 8, "early_stopping": {"patience": 3, "every": 2}}
    if task == "token_classification" and rank:  # A head that is still random finds entities everywhere.
        params["learning_rate"] = 1e-4
    results = sweeps.run(project.write(params, search=ONE, **keys))
    out = Path(sweeps.export(project.folder, project.root / "export", register="mine")["folder"])
    folders = [out]
    if rank:
        folders.append(Path(sweeps.export(project.folder, project.root / "adapter", adapter=True)["folder"]))
    texts, expected = texts_of(task), stored(project)
    assert expected.prediction.map(str).nunique() > 1
    for folder in folders:
        require_same(task, predictor_of_the_card(folder, monkeypatch), texts, expected)
    if task != "token_classification":  # Its card calls the pipeline itself.
        outputs = pipeline("text-classification", str(out), top_k=None)(texts)
        scores = pd.DataFrame([{each["label"]: each["score"] for each in row} for row in outputs])
        for name in scores:
            own = expected.prediction if task == "regression" else expected[f"prob_{name}"]
            assert scores[name].tolist() == pytest.approx(own.tolist(), abs=1e-3)

    found = sweeps.predict(out, project.root / "hotels/test.jsonl", project.root / "again.csv")
    metric = results.objectives[0]
    assert found["metrics"][metric] == pytest.approx(results.trials[f"test/hotels/{metric}"][0], rel=1e-4)
    frame = sweeps.predict(out, pd.DataFrame({"text": [*texts, ""]}))
    if task == "regression":
        assert frame.prediction[:-1].tolist() == pytest.approx(expected.prediction.tolist(), abs=1e-3)
    else:
        assert list(map(list, frame.prediction[:-1])) == list(map(list, expected.prediction))


@pytest.mark.parametrize("task", TASKS)
def test_verdicts_tables_and_a_label_budget(project, task):
    params = {"learning_rate": {"choice": [0.01, 1e-6]}, "epochs": 8}
    results = sweeps.run(project.write(params, search={"sampler": "grid"}, **project.keys_for(task)))
    metric, best = results.objectives[0], results.best
    assert results.trials["learning_rate"][best] == 0.01
    verdict = sweeps.confirm(project.folder, against=1 - best, seeds=2)
    assert verdict["comparisons"][0]["difference"] > 0.1
    assert sweeps.table(project.folder)["metric"] == metric

    with pytest.raises(InputError, match="only from labels"):
        sweeps.estimate(project.folder)
    sweeps.estimate(project.folder, sample=20, out=(todo := project.root / "todo.csv"))
    rows, truth = pd.read_csv(todo), RECORDS[task]("hotels", 20, "unlabelled")
    rows["label"] = [
        row.get("score") or ";".join(row.get("labels", [])) or " ".join(row["tags"]) for row in truth
    ]
    rows.to_csv(todo, index=False, sep=";", decimal=",")
    estimate = sweeps.estimate(project.folder, labels=todo)
    # The sample is the whole target, so it must give that target's score.
    later = sweeps.evaluate(project.folder, domain="again", test=project.root / "hotels/unlabelled.jsonl")
    assert estimate["estimates"]["sample"]["value"] == pytest.approx(later["trials"][0]["metrics"][metric])
    assert len(estimate["labels"][0]["differences"]) == 1
    report = Path(sweeps.report(project.folder)["report"]).read_text()
    assert f"{metric} (interval)" in report
    assert "Without labels, an interval" not in report


@pytest.mark.parametrize("task", [pytest.param(task, marks=LONG) for task in TASKS])
def test_adaptation_augmentation_soups_refits_and_comparisons(project, tiny, task):
    save_tiny_model(project.root / "masked", "bert", masked_lm=True)
    keys = project.keys_for(task) | {"model": "masked"}
    params = {
        "method": {"choice": ["erm", "self_training"]},
        "self_training": {"teachers": 1, "teacher_epochs": 6},
        "pretrain": {"epochs": 1},
        "augment": {"kind": "swap", "ratio": 0.5},
        "epochs": 4,
    }
    search = {"sampler": "grid", "select_on": "sources" if task == "regression" else "unlabelled"}
    results = sweeps.run(project.write(params, search=search, **keys))
    assert results.trials[f"test/hotels/{results.objectives[0]}"].min() > 0.5
    assert sweeps.soup(project.folder)["metrics"]["objective"] > 0.7
    out = Path(sweeps.export(project.folder, project.root / "refit", refit=True)["folder"])
    kept = json.loads((project.folder / f"trials/{results.best}/model/config.json").read_text())
    assert json.loads((out / "config.json").read_text()).get("thresholds") == kept.get("thresholds")
    other = sweeps.run(project.write({"learning_rate": 1e-6}, name="other", search=ONE, **keys))
    assert sweeps.compare(project.folder, other.folder)["metric"] == results.objectives[0]


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ("regression", {"params": {"label_smoothing": 0.1}}, "label_smoothing means nothing"),
        (
            "regression",
            {"params": {"method": "self_training", "self_training": {"share": 0.5}}},
            "means nothing",
        ),
        ("regression", {"search": {"select_on": "unlabelled"}}, "cannot be compared"),
        ("regression", {"params": {"epochs": 0}}, "no regression head"),
        ("multi_label", {"params": {"class_weights": "balanced"}}, "has no classes"),
        ("multi_label", {"params": {"epochs": 0}}, "no multi-label head"),
        ("token_classification", {"params": {"method": "dfr"}}, "needs a task with classes"),
        ("token_classification", {"params": {"ece_penalty": 1}}, "means nothing"),
        ("token_classification", {"search": {"objective": "f1.positiv"}}, "Did you mean positive"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(project, task, keys, message):
    with pytest.raises(InputError, match=message):
        project.plan(**project.keys_for(task) | keys)


def test_a_masked_label_is_neither_trained_nor_scored_and_an_unlearnt_one_is_missed(project):
    keys = project.keys_for("multi_label")
    keys["domains"]["food"]["test"] = "food/test.jsonl"  # Its labels must not change the training.
    write_jsonl(project.root / "food/test.jsonl", tickets("food", 20, "test"))
    for split in ("train", "validation"):
        rows = [row | {"labels": row["labels"][:1]} for row in tickets("food", 48, split)]
        write_jsonl(project.root / f"food/{split}.jsonl", rows)
    metrics = Trial(project, {"epochs": 1}, **keys).metrics()
    assert "validation/films/f1.question" in metrics
    assert "validation/food/f1.question" not in metrics

    trial = Trial(project, {"epochs": 1, "sources": ["food"], "weight_decay": 0}, **keys)
    result = trial.run()
    assert result.history[-1]["metrics"]["test/hotels/recall.question"] == 0
    assert any("no source annotates, which count as missed: question" in notice for notice in result.notices)
    assert trial.weights()["classifier.bias"].tolist()[2] == pytest.approx(-np.log(3))


def test_a_new_multi_label_head_expects_one_label_a_row_and_a_trained_one_is_kept(tiny, tmp_path):
    task = MultiLabel(Classes(list("abcdefghi")), masked={})
    model = task.load_model(tiny("bert"))
    assert model.classifier.bias.sigmoid().tolist() == pytest.approx([0.1] * 9)
    torch.nn.init.ones_(model.classifier.bias)
    model.save_pretrained(tmp_path)
    load_tokenizer(tiny("bert")).save_pretrained(tmp_path)
    assert task.load_model(tmp_path).classifier.bias.tolist() == [1] * 9


def test_evaluate_and_predict_say_what_they_mask(project):
    sweeps.run(project.write({"epochs": 1}, search=ONE, **project.keys_for("multi_label")))
    rows = [row | {"labels": row["labels"][:1]} for row in tickets("hotels", 20, "unlabelled")]
    write_jsonl(file := project.root / "later.jsonl", rows)
    notices = sweeps.evaluate(project.folder, domain="again", test=file)["notices"]
    assert any(notice.startswith("test/again: no row has question") for notice in notices)
    # This domain's training rows have the label, so a wrong prediction of it counts.
    of_source = sweeps.evaluate(project.folder, domain="films", test=file)
    assert not any("no row has" in notice for notice in of_source["notices"])
    assert Sweep.open(project.folder).predictions(0, "test", "films")["masked"][0].as_py() == []
    sweeps.export(project.folder, out := project.root / "export")
    notices = sweeps.predict(out, file, project.root / "out.csv")["notices"]
    assert any(notice.startswith("No row has question") for notice in notices)


def test_a_domain_may_merge_types(project):
    keys = project.keys_for("token_classification")
    for split in ("train", "validation"):
        text = json.dumps(tagged("food", 48, split)).replace("-positive", "-cue").replace("-negative", "-cue")
        write_jsonl(project.root / f"food/{split}.jsonl", json.loads(text))
    keys["domains"]["food"]["merge"] = {"cue": ["negative", "positive"]}
    metrics = Trial(project, {"epochs": 16}, **keys).metrics()
    assert metrics["validation/food/f1.cue"] == metrics["validation/films/f1.positive"] == 1


def test_windows_give_every_word_of_a_long_text_its_tag(project):
    keys = project.keys_for("token_classification")
    rows = tagged("films", 30, "long")
    long = {key: [item for row in rows for item in row[key]] for key in ("tokens", "tags")}
    write_jsonl(project.root / "hotels/test.jsonl", [long])
    trial = Trial(project, {"max_length": 10, "epochs": 14}, **keys)
    assert trial.metrics()["test/hotels/f1"] > 0.9
    assert trial.predictions("test/hotels").words[0].tolist() == long["tokens"]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    folders = {
        name: tmp_path_factory.mktemp("popular") / name
        for name in ("BERT", "RoBERTa", "XLM-R", "BERTweet", "GPT-2")
    }
    for name, folder in folders.items():
        save_popular_model(folder, name)
    return [load_tokenizer(folder) for folder in folders.values()]


@given(st.lists(st.sampled_from([*VOCABULARY, "goodfunbad"]), min_size=1, max_size=30), st.integers(3, 20))
def test_each_word_is_read_at_its_first_token_in_exactly_one_window(tokenizers, words, max_length):
    rows = pa.Table.from_pylist([{"text": " ".join(words), **word_cells(" ".join(words), is_spaced=True)}])
    for tokenizer in tokenizers:
        arrays = cut_windows(rows, tokenizer, max_length)
        assert arrays["lengths"].max() <= max_length
        firsts = [np.flatnonzero(arrays["words"] == word)[0] for word in range(len(words))]
        assert arrays["readers"].tolist() == firsts
        for index, word in enumerate(words):
            pieces = tokenizer.convert_ids_to_tokens(arrays["tokens"][arrays["words"] == index].tolist())
            letters = "".join(filter(str.isascii, "".join(pieces))).replace("#", "").replace("@", "")
            assert re.fullmatch(re.sub(r"<unk>|\[UNK]", ".+", letters), word)


def test_the_pieces_of_a_word_continue_its_entity(tokenizers):
    text, task = "goodfunbad good", TokenClassification(Classes(["cue"]))
    entities = [{"type": "cue", "start": 0, "end": 10}, {"type": "cue", "start": 11, "end": 15}]
    rows = pa.Table.from_pylist([{"row_id": 0, "text": text, "label": entities, **word_cells(text, True)}])
    tags = task.examples(rows, task.encode(rows, tokenizers[1], 64), "train", "").token_fields["tags"]
    assert re.fullmatch("BI+BI*", "".join("OBI"[tag] for tag in tags if tag >= 0))


def test_a_raw_texts_words():
    text = "U.S. naïve हिन्दी 東京"
    assert words_of({"text": text, **word_cells(text, False)}) == [
        "U",
        ".",
        "S",
        ".",
        "naïve",
        "हिन्दी",
        "東",
        "京",
    ]


@given(st.sampled_from(["swap", "delete"]), st.integers(0, 1000))
def test_augmentation_keeps_tags_on_their_words(kind, seed):
    text = "Ada Byron, who met Bob Lee in old New York, left"
    names = {"Ada Byron": "per", "Bob Lee": "per", "New York": "loc"}
    entities = [{"type": t, "start": text.index(n), "end": text.index(n) + len(n)} for n, t in names.items()]
    row = edited_around_entities(
        {"text": text, "label": entities, **word_cells(text, False)}, Editor(kind, 0.3, seed)
    )
    found = {row["text"][entity["start"] : entity["end"]]: entity["type"] for entity in row["label"]}
    assert found == {name: kind for name, kind in names.items() if name.split()[0] in row["text"]}
    assert "".join(words_of(row)) == "".join(row["text"].split())


def test_targets_are_standardised_by_the_fits_own_sources(project):
    keys = project.keys_for("regression")
    write_jsonl(
        project.root / "food/train.jsonl", [row | {"score": 7} for row in RECORDS["regression"]("food", 9, 0)]
    )
    trial = Trial(project, {"sources": ["films"]}, **keys)
    config = Loop(trial.job, trial.job.fits[0], trial.splits, Worker(torch.device("cpu"))).model.config
    assert (config.target_mean, config.target_scale) == (1003, 2.5)
