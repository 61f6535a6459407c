"""Refusing mistyped or missing labels that would become classes, where those are inferred from the data."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import MISSING_LABELS, tidy
from shiftsweep.sweeps.tasks.classification.labels import LabelColumn

_MISSING_VALUES = ("na", "n/a", "#n/a", "<na>", "nan", "null")  # R, Excel, pandas and SQL write these.
_RARE = 10  # A class is rare beside one with this many times its rows.
_LEAST_SIMILARITY = 0.85


def refuse_strays(columns: Sequence[LabelColumn]) -> None:
    """Raise an `InputError` for a label of the training data that is unlikely to be meant as a class."""
    counts: Counter[str] = Counter()
    unmapped: dict[str, tuple[LabelColumn, str]] = {}
    for column in columns:
        for cell, count in column.counts.items():
            name = tidy(column.mapped.get(cell, column.data_set_name(cell) or cell) or "")
            if name in MISSING_LABELS:
                continue
            counts[name] += count
            if cell not in column.mapped and not column.class_names:
                unmapped.setdefault(name, (column, cell))
    # In a long tail of small classes, one with a single row is nothing odd.
    has_no_tail = min((count for count in counts.values() if count > 1), default=0) >= _RARE
    for name, (column, cell) in unmapped.items():
        common = (other for other, count in counts.items() if count >= _RARE * counts[name])
        if twin := next((other for other in common if _are_alike(name, other)), None):
            problem = f"is in {counts[name]:,} of the training rows, and {twin!r} in {counts[twin]:,}"
            raise _error(
                column, cell, problem, f"If they are the same, set `label_map: {{{cell!r}: {twin!r}}}`"
            )
        fix = f"To leave its rows out, set `label_map: {{{cell!r}: null}}`"
        if name in _MISSING_VALUES:
            raise _error(column, cell, "usually marks a missing value", fix)
        if counts[name] == 1 and has_no_tail:
            raise _error(column, cell, "is in only one training row", fix)


def _are_alike(one: str, other: str) -> bool:
    """Return whether names differ only in punctuation or by a typo. `class 1` and `class 2` do not."""
    one, other = (re.sub(r"[\W_]", "", name) or name for name in (one, other))
    if re.findall(r"\d+", one) != re.findall(r"\d+", other) or abs(len(one) - len(other)) > 1:
        return False
    return SequenceMatcher(None, one, other).ratio() >= _LEAST_SIMILARITY


def _error(column: LabelColumn, cell: str, problem: str, fix: str) -> InputError:
    return column.error(
        cell, f"{problem}. {fix}. If it is a class of its own, list all the classes in `labels`."
    )
