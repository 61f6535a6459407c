"""Which columns of a table hold the text and the label."""

from collections.abc import Sequence
from itertools import chain

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.tables import Table
from shiftsweep.sweeps.file.spec import Columns

_TEXTS = ("text", "sentence", "review", "review_text", "content", "comment", "tweet", "body", "document")
_PAIRS = (
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question1", "question2"),
    ("text", "text_pair"),
    ("text1", "text2"),
    ("text_a", "text_b"),
)
# The second names also serve other purposes, so they count only where none of the first is present.
_LABELS = (("label", "labels", "gold_label"), ("class", "target", "sentiment", "category"))


def wanted_names(columns: Columns, domain_column: str | None) -> list[str]:
    given = (columns.text, columns.text_pair, columns.label, domain_column)
    return [*filter(None, given), *_TEXTS, *chain(*_PAIRS), *chain(*_LABELS)]


def choose_columns(table: Table, columns: Columns, labelled: bool) -> dict[str, str]:
    """The table's names for `text`, for `text_pair` if it has one, and for `label` if `labelled`."""
    given = columns.model_dump(exclude_none=True, exclude=None if labelled else {"label"})
    chosen = {role: named_column(table, name, f"columns.{role}") for role, name in given.items()}
    if "text" not in chosen:
        chosen = _usual_texts(table, list(chosen.values())) | chosen
    if labelled and "label" not in chosen:
        chosen["label"] = _usual_label(table, list(chosen.values()))
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{table.source}: `columns` names one column for two purposes. Correct one.")
    return chosen


def named_column(table: Table, name: str, key: str) -> str:
    if (found := table.find(name)) is None:
        raise InputError(
            f"{table.source} has no column {name!r}, which `{key}` names. {suggest(name, table.names)}"
        )
    return found


def _usual_texts(table: Table, taken: Sequence[str]) -> dict[str, str]:
    pairs = [found for pair in _PAIRS if len(found := _present(table, pair, taken)) == 2]
    candidates = pairs or [[name] for name in _present(table, _TEXTS, taken)]
    if len(candidates) == 1:
        return dict(zip(("text", "text_pair"), candidates[0], strict=False))
    if candidates:
        problem = f"several columns that could be the text: {listed(chain(*candidates))}"
    else:
        problem = f"no text column by a usual name; its columns are {listed(table.names)}"
    raise InputError(f"{table.source} has {problem}. Name it with `columns: {{text: ...}}`.")


def _usual_label(table: Table, taken: Sequence[str]) -> str:
    for names in _LABELS:
        found = _present(table, names, taken)
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{table.source} has several columns that could be the label: {listed(found)}. "
                "Name it with `columns: {label: ...}`."
            )
    raise InputError(
        f"{table.source} has no label column by a usual name; its columns are {listed(table.names)}. "
        "Name it with `columns: {label: ...}`, or list a file without labels under `unlabelled`."
    )


def _present(table: Table, names: Sequence[str], taken: Sequence[str]) -> list[str]:
    return [found for name in names if (found := table.find(name)) and found not in taken]
