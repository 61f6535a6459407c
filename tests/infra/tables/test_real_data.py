"""Public data sets, in the folder that SHIFTSWEEP_DATA names, load with their documented row counts."""

import os
import re
from pathlib import Path

import pytest

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import Layout, read_table

DATA = Path(os.environ.get("SHIFTSWEEP_DATA", ""))
WANTED = ("text", "sentence", "review", "sentence1", "sentence2", "question", "label", "gold_label")
pytestmark = pytest.mark.skipif("SHIFTSWEEP_DATA" not in os.environ, reason="SHIFTSWEEP_DATA is not set")


def test_every_table_has_its_documented_rows() -> None:
    listing = (DATA / "SOURCES.md").read_text(encoding="utf-8")
    documented = dict(re.findall(r"^\| ((?:lm|mcq|nli|sentiment|vectors)/\S+) \| (\d+) \|", listing, re.M))
    # The others hold questions, which tests/sweeps/test_task_data.py counts.
    present = {path.relative_to(DATA).as_posix() for path in DATA.glob("*/*/*") if path.parts[-3] != "qa"}
    assert documented.keys() == present
    for name, rows in documented.items():
        layout = Layout(header=("text", "label")) if "uci_" in name else Layout()
        table = read_table(DATA / name, WANTED, layout)
        assert (name, len(table), table.skipped) == (name, int(rows), 0)


@pytest.mark.parametrize(
    "name", ["nli/qnli/train.tsv", "nli/rte/train.tsv", "nli/wnli/train.tsv", "sentiment/sst2/train.tsv"]
)
def test_glue_keeps_every_quote(name: str) -> None:
    table = read_table(DATA / name, WANTED)
    lines = (DATA / name).read_text(encoding="utf-8").rstrip("\n").split("\n")
    assert ["\t".join(row) for row in zip(*map(table.cells, table.names), strict=True)] == lines[1:]


@pytest.mark.parametrize("name", ["uci_amazon", "uci_imdb", "uci_yelp"])
def test_headerless_files_need_and_obey_header(name: str) -> None:
    path = DATA / "sentiment" / name / "all.txt"
    with pytest.raises(InputError, match="`header: "):
        read_table(path, WANTED)
    labels = read_table(path, WANTED, Layout(header=("text", "label"))).cells("label")
    assert (labels.count("0"), labels.count("1")) == (500, 500)


@pytest.mark.parametrize("name", ["qa/squad/dev.jsonl.gz", "qa/xquad_en/test.json"])
def test_question_answering_files_keep_their_nesting(name: str) -> None:
    table = read_table(DATA / name, WANTED)
    assert isinstance(table.values(table.find("qas") or "paragraphs")[-1], list)
