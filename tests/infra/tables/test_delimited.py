"""CSV, TSV and plain text, as people save them."""

import gzip
from pathlib import Path

import pytest

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import Layout, Table, limits, read_table

WANTED = ("text", "sentence", "review", "question", "label")
CLEAN = {"text": ["Très bon, merci", "Slow"], "label": ["1", "0"]}
CSV = 'text,label\n"Très bon, merci",1\nSlow,0\n'


def read(folder: Path, content: str | bytes, name: str = "a.csv", **layout) -> Table:
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, WANTED, Layout(**layout))


def columns(table: Table) -> dict[str, list[str]]:
    return {name: table.cells(name) for name in table.names}


FORMS = {
    "utf-8 with a mark": (CSV.encode("utf-8-sig"), 0),
    "utf-16": (CSV.encode("utf-16"), 0),
    "utf-16 big-endian": (("\ufeff" + CSV).encode("utf-16-be"), 0),
    "utf-16 without a mark": (CSV.encode("utf-16-le"), 0),
    "gzip": (gzip.compress(CSV.encode()), 0),
    "crlf": (CSV.replace("\n", "\r\n"), 0),
    "cr": (CSV.replace("\n", "\r"), 0),
    "no last line end": (CSV.rstrip(), 0),
    "semicolons": ("text;label\nTrès bon, merci;1\nSlow;0\n", 0),
    "tabs": ("text\tlabel\nTrès bon, merci\t1\nSlow\t0\n", 0),
    "bars": ("text|label\nTrès bon, merci|1\nSlow|0\n", 0),
    "spaces after commas": ('"text", "label"\n"Très bon, merci", 1\nSlow, 0\n', 0),
    "sep line": ("sep=;\ntext;label\nTrès bon, merci;1\nSlow;0\n", 1),
    "pandas index": (',text,label\n0,"Très bon, merci",1\n1,Slow,0\n', 0),
    "margins": (',,,\n,text,label,\n,"Très bon, merci",1,a note\n,Slow,0,\n,,,\n', 2),
    "trailing cells": ('text,label\n"Très bon, merci",1,,\nSlow,0,\n', 0),
    "titles": ('"Best" reviews; May, 2024\nExported,today\n\n' + CSV, 3),
    "title that is a wanted name": ("Review\n" + CSV, 1),
    "empty rows": ('\ntext,label\n\n"Très bon, merci",1\n , \nSlow,0\n\n', 4),
    "repeated header": ('text,label\n"Très bon, merci",1\n\ufefftext,label\nSlow,0\n', 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(tmp_path: Path, form: str) -> None:
    content, skipped = FORMS[form]
    table = read(tmp_path, content)
    assert (columns(table), table.skipped) == (CLEAN, skipped)


def test_how_and_places(tmp_path: Path) -> None:
    table = read(tmp_path, 'Title\n\ntext;label\n"a\r\nb";1\n\nc;0\n')
    assert table.how == "CSV, UTF-8, semicolons, header on line 3"
    assert table.cells("text") == ["a\r\nb", "c"]
    assert [table.place(0), table.place(1)] == [f"{tmp_path / 'a.csv'}, line {n}" for n in (4, 7)]


def test_cells_stay_as_written(tmp_path: Path) -> None:
    texts = ["NA", "null", "007", "1e5", "x ", "TRUE", "a\\nb", "a\x85b\u2028c", "#1", "'a'", "a\0"]
    assert read(tmp_path, "text,label\n" + "".join(f"{t},1\n" for t in texts)).cells("text") == texts


@pytest.mark.parametrize("text", ["may2017 Q2 Pseudo€", "recognizing that she ne™", "!!??@@##é", "😀日本"])
def test_untidy_utf8_is_not_taken_for_windows_1252(tmp_path: Path, text: str) -> None:
    assert read(tmp_path, f"text,label\n{text},1").cells("text") == [text]


REVIEWS = {
    "cp1252": ["Le film était très bon et les acteurs à la hauteur", "Une soirée gâchée où rien ne va"],
    "cp1250": ["Świetny film, gorąco polecam każdemu", "Obsługa była słaba, więcej tu nie wrócę"],
    "cp1251": ["Очень хороший фильм, всем советую", "Обслуживание было ужасным, больше не приду"],
    "cp1253": ["Πολύ καλή ταινία, την προτείνω σε όλους", "Το φαγητό ήταν κρύο και ακριβό"],  # noqa: RUF001
    "cp1254": [
        "Çok güzel bir filmdi, oyuncuların hepsi başarılıydı ve herkese öneririm",  # noqa: RUF001
        "Yemekler soğuktu, garsonlar ilgisizdi, bir daha buraya gelmeyi düşünmüyorum",
    ],
    "cp932": ["とても良い映画でした。皆さんにお勧めします", "料理が冷たくて、残念でした"],
    "cp949": ["정말 좋은 영화였습니다 모두에게 추천합니다", "음식이 차갑고 서비스가 나빴습니다"],
    "gbk": ["这部电影非常好看我推荐给大家", "服务很差以后不会再来这家店了"],
}


@pytest.mark.parametrize("encoding", REVIEWS)
def test_what_excel_saves_in_any_language_is_read_as_its_text(tmp_path: Path, encoding: str) -> None:
    content = "text;label\r\n" + "".join(f"{text};1\r\n" for text in REVIEWS[encoding])
    assert read(tmp_path, content.encode(encoding)).cells("text") == REVIEWS[encoding]


def test_one_accent_at_the_end_of_a_long_file_decides_its_encoding(tmp_path: Path) -> None:
    content = "text,label\n" + "The food was good and the staff were kind,0\n" * 6000 + "A nice café,1\n"
    table = read(tmp_path, content.encode("cp1252"))
    assert table.cells("text")[-1] == "A nice café"
    assert "Windows-1252" in table.how


def test_encoding_settles_a_file_too_short_to_tell(tmp_path: Path) -> None:
    assert columns(read(tmp_path, CSV.encode("cp1252"), encoding="cp1252")) == CLEAN


def test_a_bad_byte_far_down_is_refused_with_its_line(tmp_path: Path) -> None:
    content = ("text,label\n" + "très bon,0\n" * 100_000).encode() + "très bon,1\n".encode("cp1252")
    with pytest.raises(InputError, match=r"line 100002: .* are not utf-8.*`encoding`"):
        read(tmp_path, content, encoding="utf-8")


def test_names_match_in_any_case_and_form(tmp_path: Path) -> None:
    table = read(tmp_path, ' TEXT ,"Cate\u0301gorie\nfinale",x,X\na,1,2,3\n')
    assert table.find("text") == "TEXT"
    assert table.cells("catégorie finale") == ["1"]
    assert table.find("label") is None
    with pytest.raises(InputError, match="2 columns that could be 'x'"):
        table.find("x")


@pytest.mark.parametrize("title", ["", "Model 3\n\n"])
def test_a_plain_header_with_other_names_is_kept(tmp_path: Path, title: str) -> None:
    table = read(tmp_path, title + "prob_a;prob_b\n0,25;0,75\n0,5;0,5\n")
    assert columns(table) == {"prob_a": ["0,25", "0,5"], "prob_b": ["0,75", "0,5"]}


def test_a_column_may_be_named_after_one_of_its_values(tmp_path: Path) -> None:
    assert read(tmp_path, "spam,text\nspam,a\nham,b\n").cells("text") == ["a", "b"]


def test_one_column_keeps_its_commas(tmp_path: Path) -> None:
    assert read(tmp_path, 'text\na, b\n"c, ""d"""\ne; f\n').cells("text") == ["a, b", 'c, "d"', "e; f"]


@pytest.mark.parametrize("row", ["Total,", "TOTAL:,2", 'Grand total,"1,204"', ",Sum"])
def test_totals_under_a_table_are_left_out_and_counted(tmp_path: Path, row: str) -> None:
    table = read(tmp_path, f"{CSV}\n{row}\n,\n")
    assert (columns(table), table.skipped) == (CLEAN, 3)
    assert "totals on line 5 left out" in table.how


@pytest.mark.parametrize("rows", ["total,1\nfine,0\n", "fine,good\ntotal,bad\n", "a,1\ntotal mess,0\n"])
def test_a_text_may_be_the_word_total(tmp_path: Path, rows: str) -> None:
    assert len(read(tmp_path, "text,label\n" + rows)) == 2


@pytest.mark.parametrize("row", ["Total,1", "Sum,0.0"])
def test_a_last_row_with_a_text_and_a_label_is_no_total(tmp_path: Path, row: str) -> None:
    table = read(tmp_path, f"{CSV}{row}\n")
    assert (table.cells("text")[-1], table.skipped) == (row.partition(",")[0], 0)


def test_short_rows_are_filled_and_reported(tmp_path: Path) -> None:
    table = read(tmp_path, "text,label\na\nb,1\n")
    assert table.cells("label") == ["", "1"]
    assert "1 short row" in table.how


@pytest.mark.parametrize(
    "texts",
    [
        ['"Great" film', 'a 5" disk', "plain"],
        ['"opens here', "plain", 'closes here"'],
        ['"never closes', "plain"],
    ],
)
def test_unquoted_tsv_keeps_its_quotes(tmp_path: Path, texts: list[str]) -> None:
    table = read(tmp_path, "sentence\tlabel\n" + "".join(f"{text}\t1\n" for text in texts), "a.tsv")
    assert table.cells("sentence") == texts


def test_stray_quotes_are_noticed_far_down(tmp_path: Path) -> None:
    texts = ['"Great"', 'a 5" disk', 'so "good"']
    content = "text\tlabel\n" + "plain\t0\n" * 30_000 + "".join(f"{text}\t1\n" for text in texts)
    assert read(tmp_path, content, "a.tsv").cells("text")[-3:] == texts


def test_quoted_tsv_is_noticed_on_its_last_row(tmp_path: Path) -> None:
    table = read(tmp_path, "text\tlabel\n" + "plain\t0\n" * 30_000 + '"a ""b""\nc"\t1\n', "a.tsv")
    assert (len(table), table.cells("text")[-1]) == (30_001, 'a "b"\nc')


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (("text", "label"), {"text": ["a, b, c", "d, e"], "label": ["1", "0"]}),
        (False, {"1": ["a, b, c", "d, e"], "2": ["1", "0"]}),
        (True, {"a, b, c": ["d, e"], "1": ["0"]}),
        (("text",), {"text": ["a, b, c\t1", "d, e\t0"]}),
    ],
)
def test_header_settles_a_text_file(tmp_path: Path, header: object, expected: dict) -> None:
    assert columns(read(tmp_path, "a, b, c\t1\nd, e\t0\n", "a.txt", header=header)) == expected


def test_delimiter_settles_a_file_that_two_would_split_evenly(tmp_path: Path) -> None:
    content, names = "a, b\t1\nd, e\t0\n", ("text", "label")
    with pytest.raises(InputError, match="Set `delimiter`"):
        read(tmp_path, content, header=names)
    assert read(tmp_path, content, header=names, delimiter="tab").cells("label") == ["1", "0"]


def test_any_delimiter_can_be_given(tmp_path: Path) -> None:
    assert columns(read(tmp_path, "text~label\nTrès bon, merci~1\nSlow~0\n", delimiter="~")) == CLEAN


def test_plain_text_is_one_text_a_line(tmp_path: Path) -> None:
    table = read(tmp_path, 'Question, why not?\r\n\n"a\x85b\u2028c\rreview\n x\ty \n', "a.txt")
    assert columns(table) == {"text": ["Question, why not?", '"a\x85b\u2028c', "review", " x\ty "]}
    assert (table.skipped, table.place(1)[-6:]) == (1, "line 3")


@pytest.mark.parametrize(
    "content", ['Title\t\r\ntext\tlabel\r\n"Très bon, merci"\t1\r\nSlow\t0\r\n'.encode("utf-16"), CSV]
)
def test_a_text_file_with_a_header_is_a_table(tmp_path: Path, content: str | bytes) -> None:
    assert columns(read(tmp_path, content, "a.txt")) == CLEAN


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        ("text,label\na,1\nb, c,0\n", {}, r"line 3: .* has 3 cells.*`delimiter`"),
        ("text,label,,\na,1,,\nb, c,0,,\n", {}, "line 3: .* has 5 cells"),
        ('text,label\na,1\n"b,0\nc,1\n', {}, "line 3: .* opens a quote"),
        ('text,label\n"b,0\nc,1\n"d, e",1\n', {}, "line 2: .* opens a quote"),
        ("Good film,1\nBad film,0\n", {}, "line 1: .* looks like data.*`header: "),
        ("good,positive\nbad,negative\nfine,positive\n", {}, "looks like data"),
        ("why,question\nyes,answer\nhow,question\n", {}, "looks like data"),
        ("a good film\na bad film\n", {}, "looks like data"),
        (CSV, {"header": ("text", "label")}, "is a header.*Remove `header`"),
        ("a,1\nb,0\n", {"header": ("id", "text", "label")}, "fewer cells"),
        ("a,1\nb, c,0\n", {"header": False}, "line 2: .* has 3 cells"),
        (CSV, {"delimiter": "::"}, "must be one character"),
        (CSV, {"encoding": "klingon"}, "not a text encoding"),
        (CSV.encode("cp1252"), {"encoding": "utf-8"}, "line 2: .* are not utf-8"),
        (CSV, {"encoding": "hex"}, "not a text encoding"),
        (gzip.compress(CSV.encode())[:-9], {}, "damaged gzip"),
        ("", {}, "no rows"),
        ("text,label\n", {}, "no rows"),
    ],
)
def test_refusals_name_place_and_fix(
    tmp_path: Path, content: str | bytes, layout: dict, message: str
) -> None:
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        read(tmp_path, content, **layout)


def test_cell_size_limit(tmp_path: Path) -> None:
    assert len(read(tmp_path, f"text,label\n{'a' * 1_000_000},1\n").cells("text")[0]) == 1_000_000
    with pytest.raises(InputError, match=r"line 2: .* longer than the limit"):
        read(tmp_path, f"text,label\n{'a' * (limits.CELL_CHARACTERS + 1)},1\n")


def test_unpacked_size_limit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="more than 1 MiB"):
        read(tmp_path, gzip.compress(b"a\n" * 2**20), "a.txt.gz")


@pytest.mark.parametrize(("quotes", "text"), [(True, "so good"), (False, '"so good"')])
@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_the_key_quotes_says_whether_they_are_text(tmp_path, delimiter, quotes, text):
    (file := tmp_path / "a.csv").write_text(f'text{delimiter}label\n"so good"{delimiter}1\n')
    assert read_table(file, ["text", "label"], Layout(quotes=quotes)).cells("text") == [text]


LONG = '"' + "One line, and more.\n" * 70 + 'The ""end"""'
NAMED = Layout(header=("text", "label"))


@pytest.mark.parametrize(
    ("name", "content", "layout", "rows", "first"),
    [
        ("a.csv", 'text\n"Good, nice.\nAgain.\nThanks"\n', Layout(), 1, "Good, nice.\nAgain.\nThanks"),
        ("a.tsv", "label\ttext\n" + f"1\t{LONG}\n" * 40, Layout(), 40, LONG[1:-1].replace('""', '"')),
        ("a.csv", '"good\nfilm",1\nbad,0\n', NAMED, 2, "good\nfilm"),
        ("a.tsv", '"Good, food.\nNice."\t1\nBad\t0\n', NAMED, 2, "Good, food.\nNice."),
        ("a.txt", "Slow, cold.\t0\nFresh, good.\t1\n", NAMED, 2, "Slow, cold."),
        (
            "a.tsv",
            "text\tlabel\tnotes (a, b, c)\ngut, ja, so\t1\t\nnein, nie, da\t0\t\n",
            Layout(),
            2,
            "gut, ja, so",
        ),
    ],
    ids=range(6),
)
def test_line_breaks_and_other_delimiters_in_texts_stay_in_them(tmp_path, name, content, layout, rows, first):
    (tmp_path / name).write_text(content)
    texts = read_table(tmp_path / name, ["text", "label"], layout).cells("text")
    assert (len(texts), texts[0]) == (rows, first)


def test_a_short_row_among_stray_quotes_needs_the_key(tmp_path):
    content = 'text\tlabel\na 5" disk\t1\nso "good"\t1\nand\nthe "end" of it\t0\n'
    with pytest.raises(InputError, match=r"line 4: .*Set `quotes: true`"):
        read(tmp_path, content)
    assert read(tmp_path, content, quotes=False).cells("label") == ["1", "1", "", "0"]
