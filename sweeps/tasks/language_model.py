"""Rows of text alone."""

from collections.abc import Iterator

from shiftsweep.sweeps.data.columns import LABEL_STUDIO_TEXTS, USUAL_TEXTS, Picker
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.data.reader import NO_TEXT, Found, Reader
from shiftsweep.sweeps.data.reading import Reading
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.trainables.tasks.language_model.task import LanguageModel


class TextReader(Reader):
    task_class = LanguageModel
    roles = ("text",)
    usual_names = USUAL_TEXTS
    unread_keys = ("labels", "label_map", "merge", "balance")

    def choose_columns(self, picker: Picker, labelled: bool) -> None:
        picker.require("text", USUAL_TEXTS, LABEL_STUDIO_TEXTS)

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[Found]:
        for index, text in enumerate(reading.cells("text")):
            yield index, Row(index, (text,), None) if text.strip() else NO_TEXT

    def task(self, corpus: Corpus) -> LanguageModel:
        return LanguageModel()
