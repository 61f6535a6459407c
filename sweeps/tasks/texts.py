"""Reading rows that have one text or a pair, as several tasks do."""

from collections.abc import Iterator
from itertools import chain

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.data.columns import LABEL_STUDIO_TEXTS, USUAL_TEXTS, ColumnPicker
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS
from shiftsweep.sweeps.data.reading import NO_TEXT, REJECTED, Reading

_PAIRS = (
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question1", "question2"),
    ("text", "text_pair"),
    ("text1", "text2"),
    ("text_a", "text_b"),
)
TEXT_NAMES = (*USUAL_TEXTS, *chain(*_PAIRS))


def choose_texts(picker: ColumnPicker) -> None:
    pairs = [columns for pair in _PAIRS if len(columns := picker.present(pair)) == 2]
    if pairs and not picker.chosen.keys() & TEXT_COLUMNS:
        if len(pairs) > 1:
            raise picker.error("text", f"several columns that could be the text: {listed(chain(*pairs))}")
        picker.chosen |= dict(zip(TEXT_COLUMNS, pairs[0], strict=True))
    picker.require("text", USUAL_TEXTS, LABEL_STUDIO_TEXTS)


def texts_in(reading: Reading) -> Iterator[tuple[str, ...] | str]:
    """Yield each row's texts, or the reason why it is left out."""
    columns = [reading.cells(role) for role in TEXT_COLUMNS if role in reading.columns]
    for index, texts in enumerate(zip(*columns, strict=True)):
        if not all(text.strip() for text in texts):
            yield NO_TEXT
        else:
            yield REJECTED if index in reading.rejected else texts


def require_same_shape(first: Reading, other: Reading) -> None:
    if ("text_pair" in first.columns) != ("text_pair" in other.columns):
        pairs, singles = (first, other) if "text_pair" in first.columns else (other, first)
        raise InputError(
            f"{pairs.table.source} has pairs of texts, but {singles.table.source} has single texts. "
            "Make them agree with `columns: {text: ..., text_pair: ...}`."
        )
