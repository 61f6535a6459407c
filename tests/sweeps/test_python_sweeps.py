"""Sweeps from dictionaries and data frames, and the functions that take frames."""

import copy
import json
import re
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import datasets
import numpy as np
import pandas as pd
import pytest

import shiftsweep
from shiftsweep import InputError, debug
from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_dictionary, from_file
from tests.support.project import DOMAINS, PARAMS, Project
from tests.support.reviews import reviews, write_vectors

LABELS = ["negative", "positive"]


def frame_of(domain, count, seed):
    return pd.DataFrame(reviews(domain, count, seed), columns=["text", "label"])


def untidy_frames():
    """Frames as an analysis leaves them: odd indices, types and columns, and missing values."""
    films, food, hotels = frame_of("films", 60, 0), frame_of("food", 60, 0), frame_of("hotels", 30, 0)
    films = films.astype({"text": object, "label": "category"}).set_axis([7] * 60)
    films.iloc[1, 0], films.iloc[2, 0], films.iloc[3, 0], films.iloc[4, 1] = None, pd.NA, np.nan, np.nan
    films.iloc[5] = np.nan
    food = food.assign(label=food["label"].map(LABELS.index).where(food.index != 3))
    food = food.assign(vector=list(np.eye(60)), lock=threading.Lock()).rename(index="row {}".format)
    hotels = hotels.assign(day=pd.date_range("2020-01-01", periods=30), stars=pd.cut(range(30), 3))
    hotels[0] = [1, "two", None] * 10
    return films, food, pd.concat([hotels, hotels[["day"]]], axis=1).set_axis(["b", "a", "a"] * 10)


def sweep_of(films, food, hotels, **keys):
    domains = {"films": {"train": films}, "food": {"train": food, "limit": 40}, "hotels": {"test": hotels}}
    params = PARAMS | {"learning_rate": {"log_uniform": (0.005, 0.02)}}
    usual = {"name": "reviews", "model": "model", "labels": LABELS, "domains": domains, "params": params}
    return usual | {"search": {"trials": 1}} | keys


def trial_metrics(results):
    return [trial["metrics"] for trial in results.to_dict()["trials"]]


def rows_of(request):
    return {part.name: part.rows.to_pylist() for part in plan_sweep(request, None).corpus.parts}


@pytest.fixture(scope="module")
def done(tmp_path_factory, tiny):
    """A sweep from untidy frames, and its exported model."""
    root, frames = tmp_path_factory.mktemp("frames"), untidy_frames()
    shutil.copytree(tiny("bert"), root / "model")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        results = shiftsweep.run(sweep_of(*frames), executor="in_process", quiet=True)
    shiftsweep.export(results.folder, root / "export")
    return SimpleNamespace(root=root, frames=frames, results=results, model=root / "export")


@pytest.fixture
def here(done, tmp_path, monkeypatch, without_ray):
    """A copy of that working directory."""
    monkeypatch.chdir(shutil.copytree(done.root, tmp_path / "work"))
    return tmp_path / "work"


def test_frames_give_bit_for_bit_the_metrics_of_their_csv_files(done, here):
    for name, frame in zip("abc", done.frames, strict=True):
        frame.to_csv(f"{name}.csv", index=False)
    Path("sweep.yaml").write_text(json.dumps(sweep_of("a.csv", "b.csv", "c.csv", name="files")))
    assert trial_metrics(shiftsweep.run("sweep.yaml", quiet=True)) == trial_metrics(done.results)
    assert "test/hotels/log_loss" in trial_metrics(done.results)[0]
    assert done.results.folder == str(done.root / "runs/reviews")
    for frame, untouched in zip(done.frames, untidy_frames(), strict=True):
        pd.testing.assert_frame_equal(*(f.drop(columns="lock", errors="ignore") for f in (frame, untouched)))


def test_a_data_set_with_class_labels_gives_the_metrics_of_its_file(project, monkeypatch):
    monkeypatch.chdir(project.root)
    kind = datasets.ClassLabel(names=LABELS[::-1])

    def data_set(path):
        backwards = datasets.Dataset.from_pandas(pd.read_csv(path)[::-1], preserve_index=False)
        return backwards.cast_column("label", kind).select(range(len(backwards))[::-1]).with_format("torch")

    domains = {name: {key: data_set(path) for key, path in keys.items()} for name, keys in DOMAINS.items()}
    sweep = {"model": "model", "labels": LABELS, "domains": domains, "params": PARAMS}
    assert debug(sweep)["metrics"] == debug(project.file)["metrics"]


@pytest.mark.parametrize("task", ["extractive_qa", "multiple_choice", "language_model"])
def test_frames_of_other_tasks_give_the_metrics_of_their_files(project, monkeypatch, task):
    monkeypatch.chdir(project.root)
    keys = project.keys_for(task)
    expected = debug(project.write({"epochs": 1}, **keys))["metrics"]
    for splits in keys["domains"].values():
        for split, path in splits.items():  # By way of Arrow, lists become NumPy's arrays.
            splits[split] = datasets.Dataset.from_pandas(pd.read_json(path, lines=True)).to_pandas()
    assert debug(keys | {"params": PARAMS | {"epochs": 1}})["metrics"] == expected


def test_the_same_call_resumes_and_other_rows_are_refused_by_name(done, here):
    films, food, hotels = untidy_frames()
    stored = {file: file.read_bytes() for file in Path("runs/reviews").glob("data/*")}
    hotels.iloc[0, 0] = "another text"
    with pytest.raises(InputError, match=r"began, domains\.hotels\.test has other rows\. "):
        shiftsweep.run(sweep_of(films, food, hotels), quiet=True)
    assert {file: file.read_bytes() for file in Path("runs/reviews").glob("data/*")} == stored

    sweep = sweep_of(films, food, done.frames[2].assign(note="new"))
    again = shiftsweep.run(sweep, overrides={"search.trials": np.int64(2)}, quiet=True)
    assert trial_metrics(again)[:1] == trial_metrics(done.results)
    assert list(again.trials["state"]) == ["complete"] * 2


def test_the_folder_needs_no_frames_after_it_has_moved(done, here, tmp_path, monkeypatch):
    shiftsweep.run(sweep_of(*done.frames), quiet=True)  # The copy now records its own working directory.
    monkeypatch.chdir(tmp_path)
    folder = (here / "runs/reviews").rename(tmp_path / "moved")
    assert debug(folder)["metrics"] == trial_metrics(done.results)[0]
    folder.rename(here / "runs/reviews")

    folder = here.rename(tmp_path / "all moved") / "runs/reviews"
    assert list(shiftsweep.resume(folder, trials=2, quiet=True).trials["state"]) == ["complete"] * 2
    assert shiftsweep.confirm(folder, seeds=2, quiet=True)["state"] == "complete"
    assert "data frame" in Path(shiftsweep.report(folder)["report"]).read_text()


def test_check_leaves_nothing_behind_and_shows_names_as_text(done, here):
    films, food, hotels = done.frames
    sweep = sweep_of(films, food, hotels, name="<script>")
    sweep["domains"]["<img src=x>"] = sweep["domains"].pop("hotels")
    before = set(here.rglob("*"))
    preview = shiftsweep.check(sweep)
    assert set(here.rglob("*")) == before
    assert preview.data.set_index("domain").loc["<img src=x>", "rows"] == 30
    page = preview._repr_html_()
    assert "&lt;img src=x&gt;</td>" in page
    assert not re.search("<img|<script", page)


def test_a_dictionary_means_what_its_yaml_does(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.file.write_text(
        "name: 007\nmodel: model\nlabels: [0, 1]\nsearch: {trials: 3, sampler: random}\n"
        "domains: {Zoo: {train: a.csv, label_map: {2: 1, true: 0, x: null}}, 2020: {test: {path: b.csv}}}\n"
        "params: {learning_rate: {log_uniform: [1e-5, 0.1]}, batch_size: {choice: [8, 16]}, fast: false}\n"
    )
    sweep = {
        "Name": "007",
        "MODEL": Path("model"),
        "labels": np.array([0, 1]),
        "search": {"trials": np.int64(3), "sampler": np.str_("Random")},
        "domains": {
            "Zoo": {"Train": Path("a.csv"), "label-map": {np.int8(2): 1, True: 0, "x": None}},
            2020: {"test": {"path": "b.csv"}},
        },
        "params": {
            "learning-rate": {"log_uniform": (1e-5, np.float32(0.1))},
            "batch_size": {"choice": range(8, 17, 8)},
            "fast": np.False_,
        },
    }
    before = repr(sweep)
    overrides = {"domains.Zoo.train.limit": np.int32(5), "params.sources": ("Zoo",)}
    request, expected = (
        from_dictionary(sweep, None, overrides, None),
        from_file(project.file, None, overrides, None),
    )
    assert json.dumps(request.spec.model_dump()) == json.dumps(expected.spec.model_dump())
    assert (request.folder, request.base) == (expected.folder, expected.base)
    assert repr(sweep) == before


def test_a_frame_takes_the_keys_of_a_split_and_can_be_an_override(project, monkeypatch):
    monkeypatch.chdir(project.root)
    limit, frame = {"domains.films.train.limit": 10}, pd.read_csv("films/train.csv")
    expected = rows_of(from_file(project.file, None, limit, None))
    assert len(expected["train/films"]) == 10
    assert rows_of(from_file(project.file, None, {"domains.films.train": frame} | limit, None)) == expected
    for key in ("rows", "path", "dataset"):
        split = {key: frame.rename(columns={"text": 5}), "limit": 10, "columns": {"text": 5}}
        domains = DOMAINS | {"films": DOMAINS["films"] | {"train": split}}
        assert rows_of(from_dictionary({"model": "model", "domains": domains}, None, {}, None)) == expected


def test_a_sweep_without_a_name_takes_that_of_its_folder(done, here):
    sweep = sweep_of(*done.frames)
    del sweep["name"]
    assert from_dictionary(sweep, None, {}, None).folder == here / "runs/sweep"
    assert from_dictionary(sweep, Path("first"), {}, None).spec.name == "first"
    assert from_dictionary(sweep, Path("runs/reviews").rename("renamed"), {}, None).spec.name == "reviews"


def looped():
    values = []
    values.append(values)
    return values


def train_on(split):
    return {"domains": {"films": {"train": split}}}


FILMS = frame_of("films", 60, 0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"search": {"trails": 3}}, "The sweep's dictionary: search.trails is not a setting. Did you mean"),
        ({"search": {"trials": 1, "Trials": 2}}, "search.trials is set twice"),
        ({"keep": {1, 2}}, "keep has a value of type set"),
        ({"labels": ["good", np.nan]}, "labels has NaN"),
        ({"labels": looped()}, "labels is over the limit"),
        ({"params": {"epochs": FILMS}}, "params.epochs is a data frame, which only a split can be"),
        ({"domains": {"films": FILMS}}, "domains.films is a data frame, which only a split can be"),
        ({"metrics": [type("Mine", (), {"__module__": "__main__"})]}, "name it as my_plugins:Mine"),
        ({"params": {"method": "__main__:Mine"}}, 'params has "__main__:Mine", which neither the workers'),
        (train_on(["fine", "dull"]), "domains.films.train is of type list, but must be a path, a pandas"),
        (train_on(datasets.DatasetDict()), "domains.films.train is a DatasetDict"),
        (train_on({"rows": FILMS, "path": "a.csv"}), "only one of them"),
        (train_on({"rows": FILMS, "dataset": FILMS}), "domains.films.train is given rows twice"),
        (train_on({"rows": FILMS, "split": "test"}), "has `split`, which goes with `dataset`"),
        (train_on({"rows": "a.csv"}), "domains.films.train: `rows` takes a data frame"),
        (train_on(FILMS[:0]), "domains.films.train: the data frame `films.train` is empty"),
        (train_on(FILMS[["text"]]), "the data frame `films.train` has no label column"),
        (train_on(datasets.Dataset.from_pandas(FILMS).with_transform(copy.copy)), "has a transform"),
    ],
)
def test_a_mistake_in_a_dictionary_is_named(tiny, tmp_path, monkeypatch, keys, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)  # A notebook has none.
    with pytest.raises(InputError, match=re.escape(message)):
        shiftsweep.run({"model": tiny("bert")} | train_on(FILMS) | keys, executor="in_process", quiet=True)
    assert not list(tmp_path.iterdir())


def test_a_plugin_can_be_given_as_its_class(tmp_path, tiny, monkeypatch):
    monkeypatch.syspath_prepend(Project(tmp_path, tiny("bert")).root)
    monkeypatch.delitem(sys.modules, "plugins", raising=False)
    sweep = train_on(FILMS) | {"params": {"method": __import__("plugins").Slow}}
    assert from_dictionary(sweep, None, {}, None).spec.params == {"method": "plugins:Slow"}


@pytest.mark.parametrize("which", range(3))
def test_predictions_for_a_frame_are_those_for_its_file_under_its_index(done, tmp_path, which):
    frame = done.frames[which]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    written = shiftsweep.predict(model=done.model, file=tmp_path / "rows.csv", out=tmp_path / "out.parquet")
    predicted = shiftsweep.predict(done.model, rows=frame)
    assert predicted.index.equals(frame.index)
    assert predicted.attrs["metrics"] == written["metrics"] != {}
    assert list(predicted["prediction"].isna()) == list(frame["text"].isna())
    ours = ["prediction", "prob_negative", "prob_positive"]
    expected = pd.read_parquet(tmp_path / "out.parquet")[ours].dropna()
    assert predicted[ours].dropna().to_numpy().tolist() == expected.to_numpy().tolist()
    for name in {"stars", "vector", "lock"} & set(frame):
        pd.testing.assert_series_equal(predicted[name], frame[name])
    predicted.loc[:, "text"] = "edited"
    assert "edited" not in set(frame["text"].dropna())


def test_predictions_for_texts_have_a_row_for_each(done):
    texts = [FILMS["text"][0], "", None, "  ", np.nan, FILMS["text"][1]]
    predicted = shiftsweep.predict(done.model, texts)
    assert list(predicted["prediction"].notna()) == [True, False, False, False, False, True]
    others = [datasets.Dataset.from_dict({"text": [*texts[:4], None, *texts[5:]]}), np.array(texts, object)]
    for rows in others:
        assert shiftsweep.predict(done.model, rows)["prob_positive"].equals(predicted["prob_positive"])
    assert list(shiftsweep.predict(done.model, pd.Series(["", None], ["x", "x"])).index) == ["x", "x"]
    assert {"prediction", "prob_positive"} <= set(empty := shiftsweep.predict(done.model, []))
    assert empty.empty
    with pytest.raises(InputError, match="To score one text, pass it in a list"):
        shiftsweep.predict(done.model, "A fine film.")
    with pytest.raises(InputError, match="Give such a key in `overrides`"):
        shiftsweep.predict(done.model, pd.DataFrame({"words": ["fine"]}))


def test_the_analyses_of_frames_are_those_of_their_files(done, tmp_path):
    frames = [shiftsweep.predict(done.model, frame) for frame in done.frames[:2]]
    files = [tmp_path / "source.csv", tmp_path / "target.csv"]
    for frame, file in zip(frames, files, strict=True):
        frame["long"] = frame["text"].str.len() > 35
        frame.to_csv(file, index=False)
    vectors = write_vectors(tmp_path)

    def analyses(source, target):
        return [
            shiftsweep.calibration(source, resamples=100),
            shiftsweep.similarity(source, target, embedding=vectors)["metrics"],
            shiftsweep.estimate(source=source, target=target, slices=["long"], embedding="none")["estimates"],
        ]

    expected = analyses(*files)
    assert analyses(*frames) == expected
    texts = [frame["text"].tolist() for frame in frames]
    assert shiftsweep.similarity(*texts, embedding=vectors)["metrics"] == expected[1]
