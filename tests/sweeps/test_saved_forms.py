"""One table, saved in every way that people do, is read as labelled data and as predictions."""

import csv
import gzip
import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from shiftsweep import sweeps
from shiftsweep.analysis.predictions import read_predictions
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.cli.preview_text import print_preview
from shiftsweep.sweeps.data import preparing
from tests.support.corpora import column, prepared
from tests.support.reference import DATA, needs_data

CLASSES = ["déçu", "ravi"]
HEADER = ["text", "prob_déçu", "prob_ravi", "label"]
ROWS = [
    ["Très bon, merci", 0.25, 0.75, "ravi"],
    ['A "fine" day;\nthen | rain', 0.9, 0.1, "déçu"],
    ["It’s 5 € too dear", 0.6, 0.4, "déçu"],  # noqa: RUF001
    ["NA", 0.05, 0.95, "ravi"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def saved(rows=ROWS, header=HEADER, above=(), **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows([*above, header, *rows])
    return file.getvalue()


def workbook(*rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Notes").append(["Made by", "me"])
    book.save(file := io.BytesIO())
    return file.getvalue()


def labelled(no, yes, header=HEADER):
    return saved([[*row[:3], yes if row[3] == "ravi" else no] for row in ROWS], header)


def decomposed(name):
    return unicodedata.normalize("NFD", name)


CLEAN = saved(lineterminator="\n")
NUMBERED = ["text", "prob_0", "prob_1", "label"]
SHARDS = {"in/part 1.csv": saved(ROWS[:1]), "in/part 2.csv": FRAME[1:].to_csv(sep=";", decimal=",")}
# The content of a.csv, or a path and its files; then how many rows are left out.
FORMS = {
    "utf-8": (CLEAN, 0),
    "utf-8 with a mark": (CLEAN.encode("utf-8-sig"), 0),
    "utf-16": (CLEAN.encode("utf-16"), 0),
    "windows-1252": (CLEAN.encode("cp1252"), 0),
    "crlf": (saved(), 0),
    "cr": (saved(lineterminator="\r", quoting=csv.QUOTE_NONNUMERIC), 0),
    "semicolons": (saved(delimiter=";"), 0),
    "tabs": (saved(delimiter="\t"), 0),
    "bars": (saved(delimiter="|"), 0),
    "everything quoted": (saved(quoting=csv.QUOTE_ALL), 0),
    "decimal commas": (FRAME.to_csv(sep=";", decimal=",", index=False), 0),
    "quoted decimal commas": (FRAME.to_csv(decimal=",", index=False), 0),
    "pandas' index": (FRAME.to_csv(), 0),
    "pandas' index twice": (pd.read_csv(io.StringIO(FRAME.to_csv()), na_filter=False).to_csv(), 0),
    "excel's sep line": ("sep=;\r\n" + saved(delimiter=";"), 1),
    "excel's margins": (saved([["", *row, ""] for row in ROWS], ["", *HEADER, ""], [[""] * 6]), 1),
    "excel's unicode text": (("a.txt", {"a.txt": saved(delimiter="\t").encode("utf-16")}), 0),
    "titles": (saved(above=[["Reviews; May, 2024"], ["Exported by", "me"], []]), 3),
    "totals": (saved([*ROWS, ["Total", 1.8, 2.2, 4]]), 1),
    "empty rows": (saved([[], *ROWS[:2], [""] * 4, *ROWS[2:], [" "]]), 3),
    "trailing empty cells": (saved([[*row, "", ""] for row in ROWS]), 0),
    "repeated header": (saved([*ROWS[:2], HEADER, *ROWS[2:]]), 1),
    "header in upper case": (saved(header=map(str.upper, HEADER)), 0),
    "header decomposed": (saved(header=map(decomposed, HEADER)), 0),
    "header with spaces": (saved(header=[f" {name}\xa0" for name in HEADER]), 0),
    "labels in another case": (labelled("DÉÇU", "Ravi"), 0),
    "labels decomposed": (labelled(*map(decomposed, CLASSES)), 0),
    "labels with spaces": (labelled(" déçu", "ravi\xa0 "), 0),
    "labels as 1.0": (labelled("0.0", "1.0", NUMBERED), 0),
    "labels as TRUE": (labelled("FALSE", "TRUE", NUMBERED), 0),
    "gzip": (("a.csv.gz", {"a.csv.gz": gzip.compress(CLEAN.encode())}), 0),
    "json lines": (("a.jsonl", {"a.jsonl": FRAME.to_json(orient="records", lines=True)}), 0),
    "parquet": (("a.parquet", {"a.parquet": FRAME.to_parquet()}), 0),
    "xlsx": (("a.xlsx", {"a.xlsx": workbook(HEADER, *ROWS)}), 0),
    "xlsx with title and totals": (
        ("a.xlsx", {"a.xlsx": workbook(["May"], HEADER, *ROWS, ["Total", 1.8])}),
        2,
    ),
    "folder of shards": (("in", SHARDS), 0),
    "glob of shards": (("in/part *.csv", SHARDS | {"in/other.csv": CLEAN}), 0),
    "path with spaces and accents": (("mes données/été 1.csv", {"mes données/été 1.csv": CLEAN}), 0),
}


def written(folder, form):
    path, files = form if isinstance(form, tuple) else ("a.csv", {"a.csv": form})
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / path


def corpus_of(folder, domain, labels=CLASSES, task="classification"):
    return prepared(folder, {"x": domain}, labels, task)


def left_out(notices):
    return sum(int(count) for notice in notices for count in re.findall(r"\d+", notice))


def assert_has_examples(path, rows, skipped):
    corpus = corpus_of(path.parent, {"test": path})
    assert column(corpus, "text") == [row[0] for row in rows]
    assert column(corpus, "label") == [row[3] for row in rows]
    assert left_out(corpus.notices) == skipped


def assert_predicts(path, rows, skipped):
    found = read_predictions(path)
    assert np.exp(found.forecasts.log_p_NC) == pytest.approx(np.array([row[1:3] for row in rows]))
    assert found.forecasts.labels_N.tolist() == [CLASSES.index(row[3]) for row in rows]
    assert left_out(found.notices) == skipped


@pytest.mark.parametrize("assert_read", [assert_has_examples, assert_predicts])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(tmp_path, form, assert_read):
    content, skipped = FORMS[form]
    assert_read(written(tmp_path, content), ROWS, skipped)


@given(
    cells=st.lists(
        st.tuples(
            st.lists(st.sampled_from([*" ,;|\t\"'\\\n", "très", "good", "12"]), max_size=6),
            st.integers(1, 99),
            st.sampled_from(CLASSES),
        ),
        min_size=1,
        max_size=8,
    ),
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    spelled=st.sampled_from([str, str.upper, str.title, " {} ".format]),
    above=st.lists(st.sampled_from([[], ["Export, May; 2024"]]), max_size=3),
)
def test_random_tables_in_random_dialects(
    tmp_path_factory, cells, order, delimiter, quoting, decimal, encoding, spelled, above
):
    rows = [
        ["So " + "".join(words), share / 100, (100 - share) / 100, label] for words, share, label in cells
    ]
    typed = [[text, *(str(p).replace(".", decimal) for p in ps), spelled(label)] for text, *ps, label in rows]
    header, *body = ([row[at] for at in order] for row in [list(map(spelled, HEADER)), *typed])
    content = saved(body, header, above, delimiter=delimiter, quoting=quoting).encode(encoding)
    path = written(tmp_path_factory.mktemp("random"), content)
    assert_has_examples(path, rows, len(above))
    assert_predicts(path, rows, len(above))


@pytest.mark.parametrize(
    ("form", "key", "value"),
    [
        ("Très bon,ravi\nToo slow.,déçu\n", "header", ["text", "label"]),
        ("review,comment,label\nTrès bon,a,ravi\nToo slow.,b,déçu\n", "columns", {"text": "review"}),
        ("text,label\nTrès bon,2\nToo slow.,1\n", "label_map", {1: "déçu", 2: "ravi"}),
        ("text~label\nTrès bon~ravi\nToo slow.~déçu\n", "delimiter", "~"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_key_that_settles_it(tmp_path, form, key, value):
    path = written(tmp_path, form)
    with pytest.raises(InputError, match=rf"a\.csv.*`{key}"):
        corpus_of(tmp_path, {"test": path})
    rows = corpus_of(tmp_path, {"test": path, key: value}).parts[0].rows.to_pydict()
    assert (rows["text"], rows["label"]) == (["Très bon", "Too slow."], ["ravi", "déçu"])


def test_a_stray_label_does_not_become_a_class_unnoticed(tmp_path):
    path = written(tmp_path, "text,label\na,1\nb,0\nc,1\nd,0\ne,NaN\n")
    with pytest.raises(InputError, match=re.escape("`label_map: {'NaN': null}`")):
        corpus_of(tmp_path, {"train": path}, labels=None)


def test_a_large_corpus_is_read_again_only_if_its_files_or_keys_change(tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "LEAST_BYTES", 0)
    read_split, reads = preparing.read_split, []
    monkeypatch.setattr(preparing, "read_split", lambda *given: reads.append(1) or read_split(*given))
    domain = {"train": written(tmp_path, saved(above=[["Title"]]))}
    first = corpus_of(tmp_path, domain)
    assert (corpus_of(tmp_path, domain), len(reads)) == (first, 1)
    assert (first.sizes("train"), len(first.notices)) == ({"x": 3}, 1)
    assert corpus_of(tmp_path, domain | {"limit": 2}).sizes("train") == {"x": 2}
    written(tmp_path, saved(ROWS[1:]))
    assert corpus_of(tmp_path, domain).sizes("train") == {"x": 2}


@needs_data
def test_public_classes_have_their_documented_counts(tmp_path):
    listing = (DATA / "SOURCES.md").read_text(encoding="utf-8")
    documented = re.findall(r"^\| ((?:sentiment|nli)/\S+) \| \d+ \| \d+ \| ([^;|]+)", listing, re.M)
    assert len(documented) > 25
    for name, classes in documented:
        counts = {label: int(count) for label, count in re.findall(r"(\w+): (\d+)", classes)}
        keys = {"header": ["text", "label"]} if "uci_" in name else {}
        keys |= {"columns": {"label": "polarity"}} if "hotel" in name else {}
        (part,) = corpus_of(tmp_path, {"test": DATA / name, **keys}, list(counts)).parts
        assert part.class_counts() == counts, name


def test_check_shows_how_each_file_was_read(project, capsys):
    written(project.root, saved([*ROWS, ["Total"]], above=[["Title"]], delimiter=";").encode("cp1252"))
    project.write(labels=CLASSES, domains={"x": {"train": "a.csv"}})
    print_preview(sweeps.check(project.file))
    shown = " ".join(capsys.readouterr().out.split())
    for fact in (
        "train/x: 1 déçu, 2 ravi 3 of 4 usable rows",
        "CSV, Windows-1252, semicolons, header on line 2, totals on line 8 left out",
        "text from 'text', label from 'label'",
        "text 'Très bon, merci', label 'ravi'",
        "train/x: rows left out: 2 empty, a title, a total",
    ):
        assert fact in shown
