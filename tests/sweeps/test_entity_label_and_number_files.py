"""The files of token classification, multi-label classification and regression, as people save them."""

import json

import datasets
import pytest

from shiftsweep.infra.tables import Layout, read_table
from shiftsweep.infra.tables.writing import write_table
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.data.preparing import prepare_corpus
from shiftsweep.sweeps.planning.request import from_file
from shiftsweep.sweeps.tasks.registry import find_task
from shiftsweep.sweeps.tasks.suiting import suggesting_a_task

TOKENS = [["Ada", "Byron", "met", "Bob", "Eve", "#", "."], ["In", "New", "York"], ["Nothing"]]
IOB2 = [["B-per", "I-per", "O", "B-per", "B-per", "O", "O"], ["O", "B-loc", "I-loc"], ["O"]]
IOB1 = [["I-per", "I-per", "O", "I-per", "B-per", "O", "O"], ["O", "I-loc", "I-loc"], ["O"]]
BIOES = [["B-PER", "E-PER", "o", "S-PER", "S-PER", "O", "O"], ["O", "b-Loc", "e-loc"], ["O"]]
TEXTS = [" ".join(tokens) for tokens in TOKENS]
SPANS = [[(0, 9, "per"), (14, 17, "per"), (18, 21, "per")], [(3, 11, "loc")], []]
ENTITIES = [[{"type": kind, "start": start, "end": end} for start, end, kind in row] for row in SPANS]
LABELS = {"token_classification": ["per", "loc"], "multi_label": ["bug", "ui", "docs"], "regression": None}


@pytest.fixture
def read(project):
    def read(task, name, content, labels="usual", **keys):
        if content is not None:
            (project.root / name).write_text(content, encoding="utf-8")
        domains = {"d": {"test": keys.pop("test", name), **keys}}
        labels = LABELS.get(task) if labels == "usual" else labels

        request = from_file(project.write(task=task, labels=labels, domains=domains), None, {}, None)
        with suggesting_a_task(request.spec, project.root):
            corpus = prepare_corpus(request.document, request.spec, project.root, find_task(task), None)
        return corpus.parts[0].rows.to_pydict()

    return read


def conll(tags, line="{0}\t{1}", before=""):
    return "\n".join(
        before
        + "".join(line.format(*pair, number + 1) + "\n" for number, pair in enumerate(zip(*row, strict=True)))
        for row in zip(TOKENS, tags, strict=True)
    )


def lines(make, rows=SPANS):
    return "\n".join(json.dumps(make(text, row)) for text, row in zip(TEXTS, rows, strict=True))


def label_studio(text, spans):
    values = [
        {"start": start, "end": end, "text": text[start:end], "labels": [kind]} for start, end, kind in spans
    ]
    return {
        "data": {"text": text},
        "annotations": [{"result": [{"type": "labels", "value": v} for v in values]}],
    }


def objects(spans, *keys):
    return [dict(zip(keys, span, strict=True)) for span in spans]


ENTITY_FILES = {
    "iob2.txt": conll(IOB2),
    "eng.train": "-DOCSTART- -X- -X- O\n\n" + conll(IOB1, "{0} NNP I-NP {1}"),
    "bioes.conll": conll(BIOES, "{0}   {1} ").replace("\n", "\r\n"),
    "numbered.iob2": conll(IOB2, "{2}\t{0}\t{1}\t-\tsomeone", before="# sent_id = 1\n# text = it is\n"),
    "comments.iob2": conll(IOB2, "{0} NN I-NP {1}", before="# text = e-mail\n# Vi o Porto de hoje\n"),
    "spaced.tsv": "text\ttags\n" + "".join(f"{t}\t{' '.join(g)}\n" for t, g in zip(TEXTS, IOB2, strict=True)),
    "header.tsv": "token\ttag\n" + conll(IOB2).replace("\n\n", "\n\t\n\n"),
    "lists.jsonl": lines(lambda text, tags: {"tokens": text.split(), "tags": tags}, IOB2),
    "spaced.csv": "text,tags\n" + "".join(f"{t},{' '.join(g)}\n" for t, g in zip(TEXTS, IOB2, strict=True)),
    "pandas.csv": "tokens,ner_tags\n" + "".join(f'"{t}","{g}"\n' for t, g in zip(TOKENS, IOB2, strict=True)),
    "spacy.json": json.dumps([[text, {"entities": row}] for text, row in zip(TEXTS, SPANS, strict=True)]),
    "spacy-docs.jsonl": lines(
        lambda text, row: {"text": text, "ents": objects(row, "start", "end", "label"), "tokens": [{"id": 0}]}
    ),
    "doccano.jsonl": lines(lambda text, row: {"id": 1, "text": text, "label": row[::-1]}),
    "relations.jsonl": lines(
        lambda text, row: {"text": text, "entities": objects(row, "start_offset", "end_offset", "label")}
    ),
    "label-studio.jsonl": lines(label_studio) + '\n{"data": {"text": "Not opened"}, "annotations": []}',
}


@pytest.mark.parametrize("name", ENTITY_FILES)
def test_every_form_gives_the_same_entities(read, name):
    rows = read("token_classification", name, ENTITY_FILES[name])
    assert (rows["text"], rows["label"]) == (TEXTS, ENTITIES)
    assert rows["starts"][1] == [0, 3, 7]


def test_a_data_sets_numbers_are_the_tags_and_labels_that_it_names(read, project):
    names = ["O", "B-per", "I-per", "B-loc", "I-loc"]
    columns = {"tokens": TOKENS, "ner_tags": [[names.index(tag) for tag in row] for row in IOB2]}
    data = datasets.Dataset.from_dict(columns | {"text": TEXTS, "labels": [[0, 1], [1], []]})
    data = data.cast_column("ner_tags", datasets.List(datasets.ClassLabel(names=names)))
    data = data.cast_column("labels", datasets.List(datasets.ClassLabel(names=["ui", "bug"])))
    data.to_parquet(project.root / "hub.parquet")
    data.save_to_disk(project.root / "saved")
    for split in ("hub.parquet", {"dataset": "saved"}):
        assert read("token_classification", "", None, test=split)["label"] == ENTITIES
        assert read("multi_label", "", None, test=split)["label"] == [["bug", "ui"], ["bug"], []]


def test_types_are_mapped_after_entities_are_found(read):
    content = "Ada\tI-Writer\nBob\tI-politician\nat\tO\nNoon\tB-time\n"
    label_map = {"writer": "per", "politician": "per", "time": "O"}
    (entities,) = read("token_classification", "fine.txt", content, label_map=label_map)["label"]
    assert entities == [{"type": "per", "start": 0, "end": 3}, {"type": "per", "start": 4, "end": 7}]


def test_tags_without_prefixes_are_mapped_once(read):
    label_map = {"PER": "I-PER"}
    rows = read("token_classification", "io.conll", "Ada\tPER\nByron\tPER\nleft\tO\n", label_map=label_map)
    assert rows["label"] == [[{"type": "per", "start": 0, "end": 9}]]


def test_a_span_that_is_mapped_to_o_may_overlap(read):
    rows = read(
        "token_classification", "a.jsonl", spans([0, 8, "loc"], [4, 8, "org"]), label_map={"org": "O"}
    )
    assert rows["label"][1] == [{"type": "loc", "start": 0, "end": 8}]


@pytest.mark.parametrize("labels", [{"tags": ["O", "O", "B-per"]}, {"spans": [[4, 7, "per"]]}])
def test_entities_count_the_text_that_stands_beside_the_tokens(read, labels):
    record = {"text": "Hi, Ada", "tokens": ["Hi", ",", "Ada"], **labels}
    rows = read("token_classification", "a.jsonl", json.dumps(record))
    assert (rows["text"], rows["label"]) == (["Hi, Ada"], [[{"type": "per", "start": 4, "end": 7}]])


def test_a_samples_spans_count_the_text_as_its_file_shows_it(tmp_path):
    row = {"text": "@ Ada, hi", "starts": [0, 2, 5, 7], "ends": [1, 5, 6, 9]}

    def read(name, label):
        write_table({"text": [row["text"]], "label": [label]}, tmp_path / name)
        table = read_table(tmp_path / name, ["text", "label"], Layout())
        return find_task("token_classification").sample_labels(table, [row], ["per"])

    ada = [[{"type": "per", "start": 2, "end": 5}]]
    assert read("a.csv", '[[3, 6, "per"]]') == read("a.jsonl", [[2, 5, "per"]]) == ada
    with pytest.raises(InputError, match="covers 'Ad', which is not whole words"):
        read("b.csv", '[[2, 5, "per"]]')
    with pytest.raises(InputError, match="Give one to each of these words: @ Ada , hi"):
        read("c.csv", "O B-per O")


def choices(text, *versions):
    annotations = [
        {"was_cancelled": labels is None, "result": [{"value": {"choices": labels}}] if labels else []}
        for labels in versions
    ]
    return json.dumps({"data": {"text": text}, "annotations": annotations}) + "\n"


SETS = [["bug", "ui"], ["docs"], []]
LABEL_FILES = {
    "lists.jsonl": '{"text": "a", "labels": ["UI", "bug"]}\n{"text": "b", "labels": ["docs"]}\n{"text": "c"}',
    "bars.csv": "text,tags\na,bug | ui\nb,docs\nc,\n",
    "commas.csv": 'text;labels\na;"bug, ui,"\nb;Docs\nc;[]\n',
    "pandas.csv": "text,labels\na,\"['bug', 'ui']\"\nb,['docs']\nc,[]\n",
    "positions.tsv": "text\tlabels\na\t0,1\nb\t2\nc\t\n",
    "vectors.csv": "text,labels\na,[1 1 0]\nb,[0 0 1]\nc,[0 0 0]\n",
    "floats.csv": "text,labels\na,[1. 1. 0.]\nb,[0. 0. 1.]\nc,[0. 0. 0.]\nd,\n",
    "booleans.tsv": "text\tlabels\na\t[true, true, false]\nb\t[False, False, True]\nc\t[0, 0, 0]\n",
    "spark.tsv": "text\tlabels\na\t[bug, ui]\nb\t[docs]\nc\t[]\n",
    "postgres.tsv": 'text\tlabels\na\t{bug,"ui"}\nb\t{docs}\nc\t{}\n',
    "sets.tsv": "text\tlabels\na\t{'bug', 'ui'}\nb\t('docs',)\nc\tset()\n",
    "label-studio.jsonl": choices("a", ["bug", "ui"], ["ui", "bug"])
    + choices("b", None, ["docs"])
    + choices("c", [])
    + choices("skipped", None)
    + choices("not opened"),
    "flags.csv": "id,text,bug,ui,docs,seen\n0,a,1,1.0,0,1\n1,b,0,0,TRUE,1\n2,c,0,0,0,0\n3,d,,,,\n",
    "crosses.csv": "text,Bug,UI,Docs\na,x,X,\nb,,,x\nc,,,\n",
    "fasttext.txt": "__label__bug __label__ui a\n__label__docs b\nc\n",
}


@pytest.mark.parametrize("name", LABEL_FILES)
def test_every_form_gives_the_same_labels(read, name):
    rows = read("multi_label", name, LABEL_FILES[name])
    assert (rows["text"], rows["label"], rows["masked"][0]) == (list("abc"), SETS, [])


def test_a_domain_masks_the_labels_that_it_lacks_unless_it_lists_them(read):
    content = "text,labels\na,bug|ui\nb,\n"
    assert read("multi_label", "few.csv", content)["masked"][0] == ["docs"]
    rows = read("multi_label", "few.csv", content, annotates=["Bug", "docs"])
    assert (rows["label"], rows["masked"][0]) == ([["bug"], []], ["ui"])


@pytest.mark.parametrize("cells", [["1.25", "3.5", ""], ["1,250", "3,5", " "], ["125e-2", "+3.50", ""]])
def test_a_decimal_comma_reads_as_the_number(read, cells):
    content = "text;score\n" + "".join(f"{text};{cell}\n" for text, cell in zip("abc", cells, strict=True))
    assert read("regression", "scores.csv", content)["label"] == [1.25, 3.5]


@pytest.mark.parametrize(
    ("name", "content", "targets"),
    [
        ("a.csv", "text,score\na,1.125\nb,4\n", [1.125, 4]),
        ("a.csv", "text,score\na,1.125\nb,980\nc,2.5\n", [1.125, 980, 2.5]),
        ("a.jsonl", '{"text": "a", "score": 1.125}\n{"text": "b", "score": 980}\n', [1.125, 980]),
    ],
)
def test_three_decimals_are_read_where_nothing_suggests_thousands(read, name, content, targets):
    assert read("regression", name, content)["label"] == targets


def test_the_fence_around_a_table_from_markdown_is_no_row(read):
    rows = read("multi_label", "fenced.csv", "```csv\ntext,labels\na,bug|ui\nb,docs\nc,\n```\n")
    assert rows["text"] == ["a", "b", "c"]


def test_a_typographic_minus_reads_as_a_minus(read):
    assert read("regression", "scores.csv", "text,score\na,\N{MINUS SIGN}0.5\nb,2\n")["label"] == [-0.5, 2]


def spans(*spans):
    return '{"text": "a", "label": []}\n' + json.dumps({"text": "New York", "label": spans})


@pytest.mark.parametrize(
    ("task", "name", "content", "message"),
    [
        (
            "token_classification",
            "a.jsonl",
            '{"tokens": ["a", "b"], "tags": ["O"]}',
            "1: it has 2 tokens but 1",
        ),
        (
            "token_classification",
            "a.txt",
            conll(IOB2).replace("I-loc", "X-loc"),
            "line 11: 'X-loc' is no tag",
        ),
        (
            "token_classification",
            "a.txt",
            conll(IOB2).replace("-loc", "-lok"),
            "line 10: 'lok' is no type.*loc",
        ),
        (
            "token_classification",
            "a.txt",
            conll(IOB2).replace("met\tO", "met"),
            "line 3: 'met' has 1 columns",
        ),
        ("token_classification", "a.txt", conll(IOB2, "{0} {1} O"), "tags in the columns 2, 3"),
        (
            "token_classification",
            "a.jsonl",
            '{"tokens": ["a"], "tags": [3]}',
            "line 1: '3' is no tag.*label_map",
        ),
        ("token_classification", "a.jsonl", spans([0, 8, "loc"], [4, 8, "per"]), "line 2: .* overlap"),
        ("token_classification", "a.jsonl", spans([4, 9, "loc"]), "line 2: .* covers no word"),
        ("token_classification", "a.jsonl", spans([4, "loc"]), "line 2: .* is no span"),
        ("token_classification", "a.jsonl", (spans([1, 2, "loc"]) + "\n") * 12, "12 of the 12 spans"),
        (
            "token_classification",
            "a.csv",
            "id,words,labels\n0,Ada,B-per\n0,Byron,I-per\n",
            "one word in each",
        ),
        (
            "token_classification",
            "a.jsonl",
            '{"tokens": ["a"], "labels": ["O"]}\n{"tokens": ["b", "c"], "labels": []}',
            "line 2: it has 2 tokens but 0 tags",
        ),
        ("multi_label", "a.csv", "text,labels\na,[0 0 1]\nb,[0 1]\n", "line 3: .* each of 2 labels"),
        (
            "multi_label",
            "a.jsonl",
            choices("a") + choices("b", ["bug"], ["ui"]),
            "line 2: its annotations disagree",
        ),
        ("multi_label", "a.csv", "text,bug,ui,docs\na,1,0,NA\nb,0,1,1\n", "line 2: column 'docs'"),
        ("regression", "a.csv", "text,score\na,-1\nb,-1.0\n", "2 without a label.*`unlabelled`"),
        ("multi_label", "a.csv", "text,labels\na,bug\nb,bugs|ui\n", "line 3: 'bugs' is no label. Did you"),
        ("multi_label", "a.csv", "text,labels\na,bug\nb,bug ui\n", "line 3: .* one label or several"),
        ("multi_label", "a.csv", "text,labels\na,bug;ui\nb,bug|ui\n", "Say which one divides them"),
        ("multi_label", "a.csv", "text,bug,ui\na,1,0\nb,,1\n", "line 3: column 'bug' .* neither yes nor no"),
        ("regression", "a.csv", "text,score\na,1\nb,inf\n", "line 3: the target 'inf' is not a finite"),
        ("regression", "a.csv", "text,score\na,1\nb,NaN\n", "line 3: the target 'NaN' is not a finite"),
        ("regression", "a.csv", "text,score\na,1\nb,n/a\n", "line 3: .* not a number"),
        ("regression", "a.csv", "text;score\na;7\nb;1,250\n", "line 3: .* could be 1.250 or 1250"),
        ("regression", "a.csv", "text;score\na;7\nb;15.200,75\n", "line 3: .* thousands separator"),
        ("regression", "a.csv", "text;score\na;980\nb;1.250\n", "line 3: .* could be 1.250 or 1250"),
        ("regression", "a.csv", "text;score\na;7,5\nb;1.250\n", "line 3: .* could be 1.250 or 1250"),
        ("regression", "a.csv", "text,label\n" + "a,good\nb,bad\n" * 3, "suits `task: classification`"),
        ("regression", "a.txt", conll(IOB2), "suits `task: token_classification`"),
        ("classification", "a.jsonl", LABEL_FILES["lists.jsonl"], "suits `task: multi_label`"),
        ("classification", "a.csv", "text,score\na,1.5\nb,2\n", "suits `task: regression`"),
        ("classification", "a.jsonl", ENTITY_FILES["doccano.jsonl"], "suits `task: token_classification`"),
    ],
)
def test_bad_input_is_named_with_its_place(read, task, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(task, name, content, labels=["x", "y"] if task == "classification" else "usual")
    assert name in str(caught.value)


def test_unlabelled_text_is_conll_only_if_it_has_that_shape(read):
    def texts(content):
        return read("token_classification", "new.txt", content, test=None, unlabelled="new.txt")["text"]

    assert texts(conll(IOB2, "{0}")) == texts(conll(IOB2, "{0} NN")) == texts("\n".join(TEXTS)) == TEXTS
    for lines_of_text in (["Take the I-95 north"], ["Send an e-mail now", "Or else call us today"]):
        assert texts("\n".join(lines_of_text)) == lines_of_text
    assert texts("東京へ行く\n\n大阪へ行く\n") == ["東京へ行く", "大阪へ行く"]


def test_a_word_for_no_label_does_not_become_a_label(read):
    with pytest.raises(InputError, match="'None' usually means that none applies"):
        read("multi_label", "a.csv", "text,labels\na,bug|ui\nb,None\n", labels=None)


def test_a_typo_does_not_become_a_label_or_a_type(read):
    content = "text,labels\n" + "a,billing|ui\n" * 10 + "b,biling\n"
    with pytest.raises(InputError, match=r"line 12: 'biling' is no label.*billing"):
        read("multi_label", "a.csv", content, labels=None)
    content = "Ada\tB-PER\nleft\tO\n\n" * 10 + "Bob\tB-PRE\n"
    with pytest.raises(InputError, match="line 31: 'PRE' is no type"):
        read("token_classification", "a.conll", content, labels=None, test=None, train="a.conll")


def test_two_positions_are_not_a_decimal_number(read):
    rows = read("multi_label", "a.tsv", "text\tlabels\na\t2,0\nb\t1\n", labels=["0", "1", "2"])
    assert rows["label"] == [["0", "2"], ["1"]]
