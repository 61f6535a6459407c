"""JSON, Parquet, Excel and `datasets`, whose cells have types."""

import gzip
import shutil
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import Layout, Table, read_dataset, read_table

WANTED = ("text", "label")
ROWS = {"text": ["café\u2028", "007"], "label": [1, 0]}
CLEAN = {"text": ["café\u2028", "007"], "label": ["1", "0"]}
RECORDS = '{"text": "café\u2028", "label": 1}', '{"label": 0, "text": "007"}'


def columns(table: Table) -> dict[str, list[str]]:
    return {name: table.cells(name) for name in WANTED}


def read_json(folder: Path, content: str, name: str = "a.json") -> Table:
    (folder / name).write_text(content, encoding="utf-8", newline="")
    return read_table(folder / name, WANTED)


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(tmp_path: Path, orient: str) -> None:
    assert columns(read_json(tmp_path, pd.DataFrame(ROWS).to_json(orient=orient))) == CLEAN


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "no suffix"])
@pytest.mark.parametrize(
    "content",
    [
        "\r\n".join(RECORDS),
        f"\ufeff[{','.join(RECORDS)}]",
        f'{{"version": 1, "data": [{",".join(RECORDS)}]}}',
        '{"text": ["café\u2028", "007"], "label": [1, 0]}',
    ],
)
def test_json_is_read_by_content(tmp_path: Path, name: str, content: str) -> None:
    assert columns(read_json(tmp_path, content, name)) == CLEAN


def test_gzipped_json_lines_of_one_record(tmp_path: Path) -> None:
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(RECORDS[1].encode()))
    assert columns(read_table(tmp_path / "a.jsonl.gz", WANTED)) == {"text": ["007"], "label": ["0"]}


def test_typed_values_become_their_natural_text(tmp_path: Path) -> None:
    values = ["1", "1.0", "true", "null", "NaN", '" x "', "12345678901234567890"]
    table = read_json(tmp_path, "".join(f'{{"label": {value}}}\n' for value in values) + '{"text": "a"}')
    assert table.cells("label") == ["1", "1.0", "true", "", "", " x ", "12345678901234567890", ""]


def test_nested_values_are_kept_but_are_not_cells(tmp_path: Path) -> None:
    table = read_json(tmp_path, '{"text": "a", "label": 1}\n\n{"text": "b", "label": [1, 2]}\n')
    assert (table.cells("text"), table.values("label"), table.skipped) == (["a", "b"], [1, [1, 2]], 1)
    with pytest.raises(InputError, match=r"line 3: column 'label' holds \[1, 2\]"):
        table.cells("label")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}\n{"text": "b"\n{"text": "c"}\n', "line 2: .* not valid JSON"),
        ('[\n{"text": "a"},\n{text: "b"}\n]', "line 3: .* not valid JSON"),
        ('{"text": "a", "text": "b"}', "key 'text' twice"),
        ('[{"text": "a"}, 3]', "record 2: 3 is not a record"),
        ('{"text": ["a"], "label": [1, 0]}', "equally long"),
        ('{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "several lists of records"),
        ('{"text": "cut \\ud83d"}', "line 1: .* not a whole Unicode character"),
        pytest.param('{"text": ' + "[" * 150 + "]" * 150 + "}", "limit of 100 levels", id="deep"),
        pytest.param("[" * 1_000_000, "limit of 100 levels", id="deeper than Python's stack"),
        ("[]", "no rows"),
    ],
)
def test_json_refusals(tmp_path: Path, content: str, message: str) -> None:
    with pytest.raises(InputError, match=message):
        read_json(tmp_path, content).cells("text")


def test_parquet_values(tmp_path: Path) -> None:
    data = {"text": [b"caf\xc3\xa9", None], "label": [1, None], "p": pa.array([0.1, 1], pa.float32())}
    pq.write_table(pa.table(data), tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet", WANTED)
    assert columns(table) == {"text": ["café", ""], "label": ["1", ""]}
    assert (table.cells("p"), table.class_names("label")) == (["0.1", "1.0"], None)
    assert table.place(1).endswith("a.parquet, row 2")


def labelled(names: list[str]) -> datasets.Dataset:
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=names)}
    return datasets.Dataset.from_dict(ROWS, datasets.Features(features))


def test_parquet_class_names_must_agree_between_shards(tmp_path: Path) -> None:
    labelled(["neg", "pos"]).to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path, WANTED)
    assert (columns(table), table.class_names("label")) == (CLEAN, ["neg", "pos"])
    labelled(["pos", "neg"]).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"b\.parquet numbers the classes"):
        read_table(tmp_path, WANTED).class_names("label")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.xls"])
def test_damaged_binary_files(tmp_path: Path, name: str) -> None:
    (tmp_path / name).write_text("text,label\na,1\n")
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name, WANTED)


def workbook(folder: Path, **sheets: list[list[object]]) -> Path:
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def test_the_sheet_that_names_the_columns_is_read(tmp_path: Path) -> None:
    rows = [["Export"], [], [None, "Text", "label"], [None, "007", 1, "note"], [], [None, 2.5, True]]
    table = read_table(workbook(tmp_path, Notes=[["Read me first."]], Data=rows), WANTED)
    assert (columns(table), table.skipped) == ({"text": ["007", "2.5"], "label": ["1", "true"]}, 3)
    assert table.how == "Excel, sheet Data, header on row 3"
    assert table.place(1).endswith("a.xlsx, sheet Data, row 6")


def test_two_candidate_sheets_need_sheet(tmp_path: Path) -> None:
    path = workbook(tmp_path, Train=[["text"], ["a"]], Test=[["text"], ["b"]])
    with pytest.raises(InputError, match=r"Train, Test.*`sheet: Train`"):
        read_table(path, WANTED)
    with pytest.raises(InputError, match="Did you mean Test"):
        read_table(path, WANTED, Layout(sheet="tests"))
    assert read_table(path, WANTED, Layout(sheet="test")).cells("text") == ["b"]


def test_saved_data_sets(tmp_path: Path) -> None:
    datasets.DatasetDict({"train": labelled(["neg", "pos"])}).save_to_disk(tmp_path)
    for folder in (tmp_path, tmp_path / "train"):
        table = read_dataset(str(folder), split="train")
        assert (columns(table), table.class_names("label")) == (CLEAN, ["neg", "pos"])
        assert table.place(0) == f"{folder}, split train, row 1"
        with pytest.raises(InputError, match="`save_to_disk`"):
            read_table(folder, WANTED)
    with pytest.raises(InputError, match="Did you mean train"):
        read_dataset(str(tmp_path), split="trian")


@pytest.mark.parametrize(
    ("split", "texts"), [("train[:1]", "a"), ("train[:99]", "abcd"), ("train[50%:]+test", "cde")]
)
def test_a_saved_data_set_is_sliced_as_one_on_the_hub_is(tmp_path, split, texts):
    splits = {"train": list("abcd"), "test": ["e"]}
    saved = {name: datasets.Dataset.from_dict({"text": rows}) for name, rows in splits.items()}
    datasets.DatasetDict(saved).save_to_disk(tmp_path)
    assert read_dataset(str(tmp_path), split=split).cells("text") == list(texts)


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


@pytest.fixture
def like_the_hub(offline, tmp_path, monkeypatch):
    """A folder that the name `shards` leads to for as long as it exists, as the Hub does while online."""
    load, folder = datasets.load_dataset_builder, tmp_path / "hub/shards"
    folder.mkdir(parents=True)

    def load_builder(name, *arguments, **options):
        return load(str(folder) if folder.exists() else name, *arguments, **options)

    monkeypatch.setattr(datasets, "load_dataset_builder", load_builder)
    return folder


def write_shard(path, texts):
    datasets.Dataset.from_dict({"text": list(texts)}).to_parquet(path)


def test_local_data_sets(tmp_path, offline):
    folder = tmp_path / "reviews"
    folder.mkdir()
    (folder / "train.jsonl").write_text("\n".join(RECORDS), encoding="utf-8")
    assert columns(read_dataset(str(folder), split="train")) == CLEAN
    assert columns(read_dataset(str(folder), split="all")) == CLEAN
    assert read_dataset(str(folder), split="train[1:]").cells("text") == ["007"]
    assert columns(read_dataset(str(folder), split="test", data_files="train.jsonl")) == CLEAN
    with pytest.raises(InputError, match=r"has no split 'test'.*`split`"):
        read_dataset(str(folder), split="test")


def test_folders_with_the_same_name_and_card_give_their_own_current_rows(tmp_path, offline):
    card = "---\nconfigs:\n- config_name: default\n  data_files:\n  - {split: train, path: train.csv}\n---\n"
    for parent, text in [("books", "a book"), ("films", "a film"), ("books", "another book")]:
        (folder := tmp_path / parent / "data").mkdir(parents=True, exist_ok=True)
        (folder / "README.md").write_text(card)
        (folder / "train.csv").write_text(f"text\n{text}\n")
        datasets.load_dataset(str(folder))  # The user's own script may have filled the usual cache.
        assert read_dataset(str(folder), split="train").cells("text") == [text]


def test_only_the_files_that_are_asked_for_are_read_and_they_stay_for_use_offline(like_the_hub):
    for name, texts in {"train-0": "abc", "test-0": "xy", "test-1": "z", "validation-0": "v"}.items():
        write_shard(like_the_hub / f"{name}.parquet", texts)
    (like_the_hub / "train-1.parquet").write_text("This cannot be read.")
    expected = {"train[:2]": "ab", "test[1:3]": "yz", "test": "xyz", "test[-1:]": "z"}
    expected["validation+test[:1]"] = "vx"
    for split, texts in expected.items():
        assert read_dataset("shards", split=split).cells("text") == list(texts)
    with pytest.raises(InputError, match="cannot be loaded"):
        read_dataset("shards", split="train[:4]")
    with pytest.raises(InputError, match="Did you mean test"):
        read_dataset("shards", split="tset")

    shutil.rmtree(like_the_hub)
    for split, texts in expected.items():
        assert read_dataset("shards", split=split).cells("text") == list(texts)


def test_offline_a_revision_gives_its_own_rows_or_none(like_the_hub):
    for revision in ("v1", "v2"):
        write_shard(like_the_hub / "train.parquet", [revision])
        read_dataset("shards", split="train", revision=revision)
    datasets.load_dataset(str(like_the_hub))
    assert read_dataset("shards", split="train[:1]").cells("text") == ["v2"], "from the usual cache"
    shutil.rmtree(like_the_hub)
    assert read_dataset("shards", split="train").cells("text") == ["v2"]
    assert read_dataset("shards", split="train", revision="v1").cells("text") == ["v1"]
    with pytest.raises(InputError, match="cannot be loaded"):
        read_dataset("shards", split="train", revision="v3")
