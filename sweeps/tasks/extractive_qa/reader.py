"""Rows of a question, its passage and its answers. The passage is the `text`, so splits never share one."""

from collections import Counter
from collections.abc import Iterator

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.data.columns import Picker
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.data.nested import shaped_like
from shiftsweep.sweeps.data.reader import NO_LABEL, REJECTED, Found, Reader
from shiftsweep.sweeps.data.reading import Reading
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.tasks.extractive_qa.layouts import Question, questions_in
from shiftsweep.sweeps.tasks.extractive_qa.spans import locate
from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa
from shiftsweep.trainables.tasks.extractive_qa.windows import NOT_FOUND

_CONTEXTS = ("context", "passage", "paragraph", "document"), ("text",)
_QUESTIONS = ("question", "query")
_ANSWERS = ("answers",), ("answer", "answer_text")
_OPTIONAL = ("answer_start", "is_impossible", "detected_answers")


class QaReader(Reader):
    task_class = ExtractiveQa
    roles = ("question", "context", "answers", "id")
    usual_names = (*_CONTEXTS[0], *_QUESTIONS, *_ANSWERS[0], *_ANSWERS[1], "qas", "paragraphs")
    unread_keys = ("labels", "label_map", "merge", "balance")

    def choose_columns(self, picker: Picker, labelled: bool) -> None:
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

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[Found]:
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
            yield index, Row(row_id, (question.context,), None, cells)
        if blank := sum(not (question.question and question.context.strip()) for _, question in questions):
            notices.append(
                f"{reading.key}/{reading.domain}: {blank:,} questions are blank or have no passage."
            )
        # Scores go by an answer's text, so its place matters only where it may be trained on.
        if counts and reading.key in ("train", "data"):
            found = listed(f"{count:,} {what}" for what, count in sorted(counts.items()))
            notices.append(f"{reading.key}/{reading.domain}: of {len(questions):,} questions, {found}.")

    def task(self, corpus: Corpus) -> ExtractiveQa:
        training = (part for part in corpus.parts if part.split == "train")
        return ExtractiveQa([part.domain for part in training if [] in part.rows["answers"].to_pylist()])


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
