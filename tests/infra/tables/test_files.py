"""Paths, folders and globs of shards."""

import subprocess
import sys
from pathlib import Path

import pytest

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import files_of, read_table

WANTED = ("text", "label")


@pytest.fixture
def shards(tmp_path: Path) -> Path:
    folder = tmp_path / "données [v2]"
    folder.mkdir()
    contents = {
        "part 1.csv": "text,label\na,1\n\nb,0\n",
        "part 2.csv": "text,label\n",
        "part 3.csv": "Title\nLabel;Text\n1;c\n",
        "part 4.jsonl": '{"text": "d", "label": 0}\n',
    } | dict.fromkeys(["README.txt", "_SUCCESS", ".hidden.csv", "~$open.xlsx", "notes.md"], "not data")
    for name, content in contents.items():
        (folder / name).write_text(content)
    return folder


def test_a_folder_is_its_data_files_in_order(shards: Path) -> None:
    table = read_table(shards, WANTED)
    assert (table.names, table.skipped, table.source) == (["text", "label"], 2, str(shards))
    assert (table.cells("text"), table.cells("label")) == (list("abcd"), list("1010"))
    places = [table.place(row).removeprefix(str(shards / "part ")) for row in range(len(table))]
    assert places == ["1.csv, line 2", "1.csv, line 4", "3.csv, line 3", "4.jsonl, line 1"]
    assert table.how.startswith("4 files: CSV")


def test_a_glob_in_a_folder_with_brackets(shards: Path) -> None:
    assert [file.name for file in files_of(shards / "part [13].csv")] == ["part 1.csv", "part 3.csv"]
    assert files_of(shards.parent / "**" / "*.jsonl") == [shards / "part 4.jsonl"]


def test_an_existing_file_is_not_a_pattern(shards: Path) -> None:
    (shards / "part [1].csv").touch()
    assert files_of(shards / "part [1].csv") == [shards / "part [1].csv"]


def test_a_shard_without_the_column_is_named(shards: Path) -> None:
    (shards / "part 5.csv").write_text("text,stars\ne,5\n")
    with pytest.raises(InputError, match=r"part 5\.csv has no column 'label'"):
        read_table(shards, WANTED).cells("label")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("data/trian.csv", r"does not exist\. Did you mean .*train\.csv\?"),
        ("dtaa/train.csv", r"does not exist\. Did you mean .*data.train\.csv\?"),
        ("data/*.parquet", r"matches no file\..* holds train\.csv"),
        (".", "has no data files.* holds data"),
    ],
)
def test_missing_files(tmp_path: Path, name: str, message: str) -> None:
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "train.csv").touch()
    with pytest.raises(InputError, match=message):
        files_of(tmp_path / name)


def test_importing_the_reader_is_light() -> None:
    heavy = {"clevercsv", "datasets", "openpyxl", "pandas", "pyarrow"}
    code = f"import sys, shiftsweep.infra.tables; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
