"""Finding a sweep's classes: from `labels`, else from the model's head, else from the training data.

Where they come from the data, a mistyped or missing label must not become a class.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.infra.names import MISSING_LABELS, tidy
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.tasks.classification.labels import LabelColumn, infer_classes
from shiftsweep.trainables.tasks.classes import Classes

_MISSING_VALUES = ("na", "n/a", "#n/a", "<na>", "nan", "null")  # R, Excel, pandas and SQL write these.
_RARE = 10  # A class is rare beside one with this many times its rows.
_LEAST_SIMILARITY = 0.85


def settle_classes(
    document: Document, spec: Spec, columns: Sequence[LabelColumn], head_classes: list[str] | None
) -> tuple[Classes, bool]:
    """Return the classes with each domain's merges, and whether their order was given."""
    merges = {name: domain.merge for name, domain in spec.domains.items() if domain.merge}
    names = spec.labels or head_classes
    ordered = names is not None
    if spec.labels and len(spec.labels) < 2:
        raise document.error(("labels",), "has one class, but needs at least 2. List them all.")
    if names is None:
        training = [column for column in columns if column.reading.key in ("train", "data")]
        if not training:
            raise document.error(
                ("labels",), "is missing, and no domain has a train split. List the classes."
            )
        with document.blaming("labels"):
            names = infer_classes(training, merges)
            refuse_strays(training)
    classes = checked_classes(document, names, merges)
    for domain, merge in classes.merges.items():
        for name, parts in merge.items():
            if len(parts) == len(names):
                problem = "holds every class, which leaves nothing to predict. Leave one out."
                raise document.error(("domains", domain, "merge", name), problem)
    return classes, ordered


def checked_classes(
    document: Document, names: Sequence[str], merges: Mapping[str, Mapping[str, Sequence[str]]]
) -> Classes:
    by_key: dict[str, str] = {}
    for name in names:
        if tidy(name) in by_key or not tidy(name):
            raise document.error(("labels",), f"has {name!r}, which is blank or there twice. Remove it.")
        by_key[tidy(name)] = name
    checked = {domain: _check_merge(document, domain, merge, by_key) for domain, merge in merges.items()}
    return Classes(names, checked)


def _check_merge(
    document: Document, domain: str, merge: Mapping[str, Sequence[str]], by_key: Mapping[str, str]
) -> dict[str, list[str]]:
    merged: list[str] = []
    for name, parts in merge.items():
        keys = ("domains", domain, "merge", name)
        for part in parts:
            if tidy(part) not in by_key:
                raise document.error(keys, f"has {part}, which is no class. {suggest(part, by_key.values())}")
            if tidy(part) in merged:
                raise document.error(keys, f"has {part}, which is already merged. Remove one.")
            merged.append(tidy(part))
        if tidy(name) in by_key.keys() - set(map(tidy, parts)):
            raise document.error(keys, "is the name of a class that it does not hold. Give it another name.")
    return {name: [by_key[tidy(part)] for part in parts] for name, parts in merge.items()}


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


def is_typo(name: str, counts: Mapping[str, int]) -> bool:
    """Return whether a name is used only once, and is nearly a common one or has its letters swapped."""
    common = (other for other, count in counts.items() if count >= _RARE)
    return counts.get(name) == 1 and any(
        _are_alike(name, other) or (name.isalpha() and sorted(name) == sorted(other)) for other in common
    )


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
