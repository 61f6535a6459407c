"""Question answering as a sweep sees it. The passage is a row's `text`, so splits never share one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.data.columns import ColumnPicker
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.nested import shaped_like
from shiftsweep.sweeps.data.reading import NO_LABEL, REJECTED, Reading, ReadRow
from shiftsweep.sweeps.data.splitting import Row, normalise
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.extractive_qa.layouts import Question, locate, questions_in
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.extractive_qa.windows import NOT_FOUND

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa


_CONTEXTS = ("context", "passage", "paragraph", "document"), ("text",)
_QUESTIONS = ("question", "query")
_ANSWERS = ("answers",), ("answer", "answer_text")
_OPTIONAL = ("answer_start", "is_impossible", "detected_answers")


class QuestionRow(Row):
    def example_key(self) -> str:
        """Two questions on one passage are different examples."""
        return normalise([*self.texts, (self.cells or {})["question"]])


class ExtractiveQaSpec(TaskSpec):
    roles = ("question", "context", "answers", "id")
    usual_names = (*_CONTEXTS[0], *_QUESTIONS, *_ANSWERS[0], *_ANSWERS[1], "qas", "paragraphs")
    label_role = "answers"
    nested_roles = ("paragraphs", "qas")
    row_class = QuestionRow
    text_columns = ("question", "text")
    passage_column = "text"
    truncates_texts = False
    pipeline_tag, auto_class = "question-answering", "AutoModelForQuestionAnswering"

    @property
    def task_class(self) -> "type[ExtractiveQa]":
        from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa

        return ExtractiveQa

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        if picker.pick("paragraphs", ["paragraphs"]):
            return
        picker.require("context", *_CONTEXTS)
        if picker.pick("qas", ["qas"]):
            return
        picker.require("question", _QUESTIONS)
        picker.pick("id", ["qid"], ["id"])
        if labelled:
            picker.require("answers", *_ANSWERS)
            for role in _OPTIONAL:
                picker.pick(role, [role])

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        questions: list[tuple[int, Question]] = []
        for index, record in enumerate(reading.records()):
            with shaped_like(reading.table, index, "a question with its context and answers"):
                questions += ((index, question) for question in questions_in(record))
        if reading.is_labelled and not any(question.answers for _, question in questions):
            raise InputError(f"no question of {reading.table.source} has an answer. Make it `unlabelled`.")
        counts: Counter[str] = Counter()
        for row_id, (index, question) in enumerate(questions):
            if index in reading.rejected:
                yield index, REJECTED
                continue
            if reading.is_labelled and question.answers is None:
                yield index, NO_LABEL
                continue
            cells: dict[str, object] = {"question": question.question, "id": question.id or str(row_id)}
            if reading.is_labelled:
                cells |= _answer_cells(question, counts)
            yield index, QuestionRow(row_id, (question.context,), None, cells)
        if blank := sum(not (question.question and question.context.strip()) for _, question in questions):
            notices.append(
                f"{reading.key}/{reading.domain}: {blank:,} questions are blank or have no passage."
            )
        # Scores go by an answer's text, so its place matters only where it may be trained on.
        if counts and reading.key in ("train", "data"):
            problems = listed(f"{count:,} {what}" for what, count in sorted(counts.items()))
            notices.append(f"{reading.key}/{reading.domain}: of {len(questions):,} questions, {problems}.")

    def truths(self, rows: pa.Table) -> list[frozenset[str]]:
        return [frozenset(answers) for answers in rows["answers"].to_pylist()]

    def create_task(self, corpus: Corpus) -> "ExtractiveQa":
        training = [part for part in corpus.parts if part.split == "train"]
        return self.task_class([part.domain for part in training if [] in part.rows["answers"].to_pylist()])

    def export_settings(self, parts: Iterable[Part]) -> dict[str, Any]:
        return {"may_abstain": any([] in part.rows["answers"].to_pylist() for part in parts)}

    def exported_task(self, classes: Classes, settings: Mapping[str, Any]) -> "ExtractiveQa":
        return self.task_class([], settings["may_abstain"])


def _answer_cells(question: Question, counts: Counter[str]) -> dict[str, object]:
    answers = question.answers or []
    span = locate(answers, question.context) if question.question else None
    if not answers:
        counts["are unanswerable"] += 1
    elif span is None:
        counts["have no answer with a certain place, and are not trained on"] += 1
    elif span.repaired:
        counts["had a wrong offset, which was repaired"] += 1
    start, end = span[:2] if span else (NOT_FOUND, NOT_FOUND)
    return {"answers": [answer.text for answer in answers], "start": start, "end": end}
