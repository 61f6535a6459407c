"""Multiple choice as a sweep sees it. It reads SciQ's layout, AI2's, the hub's, or a plain table."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, takewhile
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shiftsweep.infra.errors import listed
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.infra.names import fold
from shiftsweep.sweeps.data.columns import ColumnPicker
from shiftsweep.sweeps.data.nested import shaped_like, text, unpacked
from shiftsweep.sweeps.data.reading import NO_LABEL, NO_TEXT, REJECTED, Reading, ReadRow
from shiftsweep.sweeps.data.splitting import Row, normalise
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.multiple_choice.answers import Choice, right_choices

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.multiple_choice import MultipleChoice


_QUESTIONS = ("question", "question_stem", "stem", "prompt"), ("text",)
_LISTS = ("choices", "options", "endings")
_LABELS = ("answerKey", "answer_key", "label"), ("answer", "correct_answer", "correct")
_CHOICE_COLUMN = re.compile(r"(?:choice|option|answer|ending)[ _-]?(\d+|[a-z])|([a-z])")
_DISTRACTOR_COLUMN = re.compile(r"distractor[ _-]?\d+")
_CHOICE_ROLE = "choices "  # Where each choice has a column, its position follows.
_RIGHT = "right choice"


class ChoiceRow(Row):
    def split_key(self) -> str:
        cells = self.cells or {}
        return normalise([*self.texts, cells["context"], *sorted(cells["choices"])])


class MultipleChoiceSpec(TaskSpec):
    roles = ("question", "context", "choices", "label")
    list_roles = ("choices",)
    usual_names = (*_QUESTIONS[0], *_LISTS, *_LABELS[0], *_LABELS[1])
    refused_keys = ("labels", "merge", "balance")
    row_class = ChoiceRow
    text_columns = ("text", "choices", "context")
    passage_column = "context"
    pipeline_tag, auto_class = "multiple-choice", "AutoModelForMultipleChoice"

    @property
    def task_class(self) -> "type[MultipleChoice]":
        from shiftsweep.trainables.tasks.multiple_choice import MultipleChoice

        return MultipleChoice

    def truths(self, rows: pa.Table) -> list[str]:
        """Return the text of each right choice, as the choices may come in any order."""
        return [row["choices"][row["answer"]] for row in rows.select(["choices", "answer"]).to_pylist()]

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        picker.require("question", *_QUESTIONS)
        # SciQ's `support` and QASC's facts are not read, as they give the answer away.
        picker.pick("context", ["context", "passage", "article", "premise"])
        names = picker.present(picker.table.names)
        is_given = "choices" in picker.chosen or f"{_CHOICE_ROLE}0" in picker.chosen
        distractors = sorted(name for name in names if _DISTRACTOR_COLUMN.fullmatch(fold(name)))
        if distractors and not is_given and picker.pick(_RIGHT, ["correct_answer"]):
            picker.chosen |= {f"{_CHOICE_ROLE}{index}": name for index, name in enumerate(distractors)}
            return
        is_nested = any(isinstance(cell, dict) for cell in picker.table.values(picker.chosen["question"]))
        if not is_given and not is_nested and not picker.pick("choices", _LISTS):
            columns = _choice_columns(names)
            if len(columns) < 2:
                raise picker.error(
                    "choices", f"no choices by a usual name; its columns are {listed(picker.table.paths())}"
                )
            picker.chosen |= {f"{_CHOICE_ROLE}{index}": name for index, name in enumerate(columns)}
        if labelled:
            picker.require("label", *_LABELS)

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        questions, choices = [], []
        for index, record in enumerate(reading.records()):
            with shaped_like(reading.table, index, "a question with its choices"):
                asked = record["question"]
                stem = text(asked["stem"] if isinstance(asked, dict) else asked)
                questions.append((stem, text(record.get("context"))))
                choices.append([c for c in _choices(record, reading.columns) if c.text.strip()])
        answers: list[int | None] = [None] * len(choices)
        if _RIGHT in reading.columns:
            # Such a file has the right choice in the same place in every row.
            for index, options in enumerate(choices):
                seed = derived_seed(reading.spec.seed, questions[index], [choice.text for choice in options])
                random.Random(seed).shuffle(options)
                names = [choice.name for choice in options]
                answers[index] = names.index(_RIGHT) if _RIGHT in names else None
        elif reading.is_labelled:
            answers = right_choices(reading, choices)
        for index, (stem, context) in enumerate(questions):
            cells: dict[str, object] = {"choices": [choice.text for choice in choices[index]]}
            if reading.is_labelled:
                cells["answer"] = answers[index]
            if not stem.strip():
                yield index, NO_TEXT
            elif index in reading.rejected:
                yield index, REJECTED
            elif len(choices[index]) < 2:
                yield index, "with fewer than two choices"
            elif reading.is_labelled and answers[index] is None:
                yield index, NO_LABEL
            else:
                yield index, ChoiceRow(index, (stem,), None, cells | {"context": context})


def _choices(record: Mapping[str, Any], columns: Mapping[str, str]) -> list[Choice]:
    roles = [role for role in columns if role.startswith(_CHOICE_ROLE) or role == _RIGHT]
    if roles:
        names = [_RIGHT if role == _RIGHT else _choice_name(columns[role]) or columns[role] for role in roles]
        return [Choice(text(record[role]), index, names[index]) for index, role in enumerate(roles)]
    given = unpacked(record["choices"]) if "choices" in record else record["question"]["choices"]
    if isinstance(given, dict):  # These are the hub's parallel lists, or {"A": ..., "B": ...}.
        pairs = list(zip(given["label"], given["text"], strict=True) if "text" in given else given.items())
    elif isinstance(given, list):
        pairs = [(c.get("label"), c["text"]) if isinstance(c, dict) else ("", c) for c in given]
    elif text(given).strip():
        raise ValueError(f'its choices are {text(given)[:80]!r}, and not a list such as ["yes", "no"]')
    else:
        pairs = []
    return [Choice(text(choice), index, text(name)) for index, (name, choice) in enumerate(pairs)]


def _choice_name(column: str) -> str | None:
    """Return `b` for the column "Option B", and `2` for "choice_2"."""
    match = _CHOICE_COLUMN.fullmatch(fold(column))
    return match and (match[1] or match[2])


def _choice_columns(names: Sequence[str]) -> list[str]:
    """Return the longest unbroken run of columns from A, 0 or 1 that share a prefix."""
    by_prefix: dict[str, dict[str, str]] = defaultdict(dict)
    for column in names:
        if name := _choice_name(column):
            by_prefix[fold(column).removesuffix(name)][name] = column
    runs = (
        [columns[name] for name in takewhile(columns.__contains__, order)]
        for columns in by_prefix.values()
        for order in (ascii_lowercase, map(str, count(0)), map(str, count(1)))
    )
    return max(runs, key=len, default=[])
