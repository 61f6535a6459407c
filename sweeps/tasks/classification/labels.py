"""Deciding which class each label means: by `label_map`, else by name, else by position in `labels`."""

from collections import Counter
from collections.abc import Mapping, Sequence

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import FLAGS, MISSING_LABELS, WHOLE_NUMBER, tidy
from shiftsweep.sweeps.data.reading import Reading
from shiftsweep.trainables.tasks.classes import Classes

MOST_INFERRED_CLASSES = 1000

_MOST_MARKED_SHARE = 0.05  # SNLI and MNLI mark about 2% of their rows as having no label.


class LabelColumn:
    """A reading's labels, with `label_map` and the data set's own class names applied."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.cells = reading.labels()
        self.class_names = reading.table.class_names(reading.columns["label"]) or []
        self._map = {tidy(label): target for label, target in reading.spec.label_map.items()}
        self.counts = distinct = Counter(self.cells)
        self.mapped = {cell: self._map[key] for cell in distinct if (key := self._map_key(cell)) is not None}
        self.unmapped = [cell for cell in distinct if cell not in self.mapped]

    def data_set_name(self, cell: str) -> str | None:
        number = tidy(cell)
        is_index = number.isdecimal() and int(number) < len(self.class_names)
        return self.class_names[int(number)] if is_index else None

    def error(self, cell: str, problem: str) -> InputError:
        return InputError(f"{self.reading.table.place(self.cells.index(cell))}: the label {cell!r} {problem}")

    def _map_key(self, cell: str) -> str | None:
        keys = [tidy(cell), FLAGS.get(tidy(cell))]
        # A map speaks of a data set's class names or of their numbers. Yelp's names are "1" and "2".
        names = set(map(tidy, self.class_names))
        if (name := self.data_set_name(cell)) and self._map.keys() <= names:
            keys = [tidy(name)]
        elif name and not _is_number(tidy(name)):
            keys.append(tidy(name))
        return next((key for key in keys if key in self._map), None)


def infer_classes(
    columns: Sequence[LabelColumn], merges: Mapping[str, Mapping[str, Sequence[str]]]
) -> list[str]:
    """Return the classes of the training data, for a sweep file without `labels`."""
    classes: dict[str, str] = {}
    for column in columns:
        merge = {tidy(name): parts for name, parts in merges.get(column.reading.domain, {}).items()}
        cells = [cell for cell in column.unmapped if tidy(cell) not in MISSING_LABELS]
        plain = [column.data_set_name(cell) or cell for cell in cells]
        for name in [*filter(None, column.mapped.values()), *plain]:
            for part in merge.get(tidy(name), [name]):
                classes.setdefault(tidy(part), tidy(part) if _is_number(tidy(part)) else part.strip())
        if len(classes) > MOST_INFERRED_CLASSES:
            raise InputError(
                f"{column.reading.table.source} has over {MOST_INFERRED_CLASSES:,} labels in column "
                f"{column.reading.columns['label']!r}. Name the right one with `columns`, or list `labels`."
            )
        _refuse_signs(column, {tidy(cell) for cell in column.unmapped}, ["negative", "positive"])
        _refuse_common_markers(column, {tidy(cell) for cell in column.unmapped}, [])
    _refuse_mixed_counting(columns)
    numbers = [key for key in classes if _is_number(key)]
    if 0 < len(numbers) < len(classes):
        name = next(name for key, name in classes.items() if not _is_number(key))
        raise InputError(
            f"the training data has both numbers and names as labels ({listed(classes.values())}). "
            f"List the classes under `labels`, in the order of their numbers; or if {name!r} means no label, "
            f"leave its rows out with `label_map: {{{name!r}: null}}`."
        )
    if len(classes) < 2:
        fix = "Check the label column, or list the classes under `labels`."
        if any(column.reading.rejected for column in columns):
            fix = (
                "To learn the annotator's decisions, set `columns: {label: answer}` and "
                "`label_map: {ignore: null}`."
            )
        problem = f"only the class {listed(classes.values())}" if classes else "no labels"
        raise InputError(f"the training data has {problem}. {fix}")
    if classes.keys() == FLAGS.keys():
        return list(FLAGS.values())
    return [classes[key] for key in (sorted(classes, key=int) if numbers else sorted(classes))]


def resolve(column: LabelColumn, classes: Classes, ordered: bool) -> dict[str, str | None]:
    """Return the class of each label as written, or None if it means no label.

    `ordered` says whether the classes have an order that the user or the model gave them.
    """
    merge = classes.merges.get(column.reading.domain, {})
    merged_into = {part: name for name, parts in merge.items() for part in parts}
    by_name = {tidy(name): merged_into.get(name, name) for name in (*classes.names, *merge)}
    meanings: dict[str, str | None] = {}
    for cell, target in column.mapped.items():
        if target is not None and tidy(target) not in by_name:
            raise column.error(
                cell, f"is mapped to {target!r}, which is no class. {suggest(target, by_name)}"
            )
        meanings[cell] = target and by_name[tidy(target)]

    uses_class_names = any(tidy(name) in by_name for name in column.class_names)
    as_named = {
        cell: (column.data_set_name(cell) if uses_class_names else None) or cell for cell in column.unmapped
    }
    keys = {cell: _key(name, by_name) for cell, name in as_named.items()}
    meanings |= {cell: by_name[key] for cell, key in keys.items() if key in by_name}
    rest = {cell: key for cell, key in keys.items() if key not in by_name}
    if "-1" in rest.values():
        _refuse_signs(column, set(keys.values()), classes.names)
    _refuse_signed_thirds(column, set(rest.values()), classes.names)
    _refuse_common_markers(column, set(rest.values()), classes.names)
    meanings |= {cell: None for cell, key in rest.items() if key in MISSING_LABELS}
    positions = {cell: key for cell, key in rest.items() if key not in MISSING_LABELS}
    if not positions:
        return meanings

    by_position = _Positions(column, classes, positions)
    by_position.refuse_unknown(as_named, by_name)
    by_position.refuse_other_names(list(dict.fromkeys(by_name.values())))
    by_position.refuse_contradicting_map(by_name)
    by_position.refuse_ambiguous(ordered, any(_is_number(key) for key in keys.values() if key in by_name))
    for cell, key in positions.items():
        meanings[cell] = by_name[tidy(classes.names[int(key)])]
    return meanings


class _Positions:
    """The labels that are neither mapped nor a class's name, and so can only be a position in `labels`."""

    def __init__(self, column: LabelColumn, classes: Classes, keys: Mapping[str, str]) -> None:
        self._column, self._classes, self._keys = column, classes, keys
        self._numbers = sorted({int(key) for key in keys.values() if _is_number(key)})

    def refuse_unknown(self, as_named: Mapping[str, str], by_name: Mapping[str, str]) -> None:
        for cell, key in self._keys.items():
            if not _is_number(key):
                class_name = f"({as_named[cell]}) " if as_named[cell] != cell else ""
                hint = suggest(key, by_name.values())
                raise self._column.error(
                    cell, f"{class_name}is no class. {hint} Or use `label_map` or `merge`."
                )

    def refuse_other_names(self, classes: Sequence[str]) -> None:
        """Refuse positions in a data set that names its classes, as its order may differ from `labels`."""
        names = self._column.class_names
        if all(tidy(name) in (str(index), f"label_{index}") for index, name in enumerate(names)):
            return
        guesses = [[name for name in classes if tidy(name).startswith(tidy(short))] for short in names]
        if all(len(guess) == 1 for guess in guesses):
            fix = f"as in `{_label_map(names, [guess[0] for guess in guesses])}`"
        else:
            fix = f"with one of those for each CLASS in `{_label_map(names, ['CLASS'] * len(names))}`"
        raise InputError(
            f"{self._column.reading.table.source} calls its classes {listed(names)}, but the sweep's are "
            f"{listed(classes)}. Say what they mean, {fix}."
        )

    def refuse_contradicting_map(self, by_name: Mapping[str, str]) -> None:
        """Refuse positions once `label_map` shows that some number is not a position."""
        at_position = {str(index): by_name[tidy(name)] for index, name in enumerate(self._classes.names)}
        has_gaps = len(self._numbers) < len(at_position)
        for label, target in self._column.reading.spec.label_map.items():
            number = _key(label, by_name)
            if not _is_number(number):
                continue
            if target is not None:
                contradicts = at_position.get(number) != by_name.get(tidy(target))
            else:
                contradicts = has_gaps and int(number) >= len(at_position)
            if contradicts:
                raise InputError(
                    f"{self._column.reading.table.source}: with `{label}: {target or 'null'}` in "
                    "`label_map`, numbers are not positions in `labels`, so each needs an entry. Add one for "
                    f"{listed(self._numbers)}, with null or one of: {listed(self._classes.names)}."
                )

    def refuse_ambiguous(self, ordered: bool, beside_named_numbers: bool) -> None:
        names, numbers = self._classes.names, self._numbers
        source, first = self._column.reading.table.source, next(iter(self._keys))
        if len(numbers) > 1 and numbers == list(range(1, len(numbers) + 1)) and len(numbers) <= len(names):
            raise InputError(
                f"{source} has only the labels {listed(numbers)}, so it may count from 1 and not from 0. "
                f"Say what they mean, as in `{_label_map(numbers, names)}`."
            )
        for cell, key in self._keys.items():
            if not 0 <= int(key) < len(names):
                fix = "Give every number a class in `label_map`, or null to leave its rows out."
                if len(numbers) == len(names):
                    fix = f"Say what each number means, as in `{_label_map(numbers, names)}`."
                elif set(range(len(names))) < set(numbers):
                    fix += f" If the others are right, `label_map: {{{key}: null}}` is enough."
                raise self._column.error(
                    cell, f"is none of the {len(names)} classes ({listed(names)}), which count from 0. {fix}"
                )
        if beside_named_numbers:
            raise self._column.error(first, "is no class, unlike other numbers there. Add a `label_map`.")
        if not ordered:
            raise self._column.error(
                first, f"is a number, but the classes ({listed(names)}) have no order. List them in `labels`."
            )
        if self._column.reading.domain in self._classes.merges and len(numbers) < len(names):
            raise InputError(
                f"{source} has the labels {listed(numbers)}, which could count `labels` or the domain's "
                "merged classes. Say what they mean in `label_map`."
            )


def _key(label: str, by_name: Mapping[str, str]) -> str:
    key = tidy(label)
    return key if key in by_name or len(by_name) != 2 else FLAGS.get(key, key)


def _refuse_signs(column: LabelColumn, keys: set[str], names: Sequence[str]) -> None:
    if keys - {"", "-"} == {"-1", "1"} and not column.mapped and not column.class_names:
        raise InputError(
            f"{column.reading.table.source} has only the labels -1 and 1, and -1 usually means no label. "
            f"Say what they mean, as in `{_label_map([-1, 1], names)}`."
        )


def _refuse_signed_thirds(column: LabelColumn, unexplained: set[str], names: Sequence[str]) -> None:
    """Refuse -1, 0 and 1 for three classes, where -1 is far more often a class than a missing label."""
    mapped = [cell for cell, target in column.mapped.items() if target]
    labels = {tidy(cell) for cell in (*column.unmapped, *mapped)} - {"", "-"}
    if len(names) == 3 and labels == {"-1", "0", "1"} and unexplained & {"0", "1"}:
        raise InputError(
            f"{column.reading.table.source} has the labels -1, 0 and 1, and -1 usually means no label. "
            f"Say what they mean, as in `{_label_map([-1, 0, 1], names)}`."
        )


def _refuse_common_markers(column: LabelColumn, unexplained: set[str], names: Sequence[str]) -> None:
    """Refuse a common -1 beside other numbers, or - beside +. They mean no label only if they are rare."""
    counts: Counter[str] = Counter()
    for cell, count in column.counts.items():
        counts[tidy(cell)] += count
    del counts[""]
    has_numbers = any(_is_number(key) for key in counts.keys() - {"-1"})
    # In a data set that names its classes, -1 is the marker by definition.
    for marker, may_be_a_class in (("-1", has_numbers and not column.class_names), ("-", "+" in counts)):
        is_common = counts[marker] > max(1, _MOST_MARKED_SHARE * counts.total())
        if not (marker in unexplained and may_be_a_class and is_common):
            continue
        numbers = sorted(int(key) for key in counts if _is_number(key))
        if marker == "-1" and not names and numbers == [-1, 0, 1]:
            as_class = f"set `{_label_map(numbers, ['negative', 'neutral', 'positive'])}`"
        elif marker == "-1" and len(names) == len(numbers):
            as_class = f"say which, as in `{_label_map(numbers, names)}`"
        elif names:
            as_class = f"give every label one of {listed(names)} in `label_map`"
        else:
            as_class = f"set `label_map: {{'{marker}': '{marker}'}}`"
        raise InputError(
            f"{column.reading.table.source} has the label {marker} in {counts[marker]:,} of "
            f"{counts.total():,} rows, which is too many to take for missing labels. If it is a class, "
            f"{as_class}. If it means no label, set `label_map: {{'{marker}': null}}`."
        )


def _refuse_mixed_counting(columns: Sequence[LabelColumn]) -> None:
    unnamed = [column for column in columns if not column.class_names]
    numbered = [(column, set(map(tidy, column.unmapped)) - set(MISSING_LABELS)) for column in unnamed]
    from_zero = set().union(*(labels for _, labels in numbered if "0" in labels))
    for column, labels in numbered:
        if from_zero and labels - from_zero and labels == {str(n + 1) for n in range(len(labels))}:
            raise InputError(
                f"{column.reading.table.source} counts its classes from 1, and another file from 0. Say what "
                f"they mean, as in `{_label_map(range(1, len(labels) + 1), sorted(from_zero))}`."
            )


def _label_map(labels: Sequence[object], names: Sequence[str]) -> str:
    entries = ", ".join(f"{label}: {name}" for label, name in zip(labels, names, strict=False))
    return f"label_map: {{{entries}}}"


def _is_number(key: str) -> bool:
    return bool(WHOLE_NUMBER.fullmatch(key))
