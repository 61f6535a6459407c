"""Deciding which choice an answer means. One reading must fit the whole file, as "2" is ambiguous."""

from collections.abc import Callable, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import MISSING_LABELS, tidy
from shiftsweep.sweeps.data.reading import Reading


class Choice(NamedTuple):
    text: str
    position: int  # This also counts the empty cells before it.
    name: str = ""  # This is its own label, or its column.


# These give what a choice is called under each reading, in order of precedence.
_BY_POSITION = "position"
_READINGS: dict[str, Callable[[Choice], str]] = {
    "name": lambda choice: tidy(choice.name),
    "letter": lambda choice: ascii_lowercase[choice.position : choice.position + 1],
    "text": lambda choice: tidy(choice.text),
    _BY_POSITION: lambda choice: str(choice.position),
}


def right_choices(reading: Reading, choices: Sequence[Sequence[Choice]]) -> list[int | None]:
    """Return the index of each row's answer among its choices, or None if it has no label."""
    label_map = {tidy(label): tidy(target or "") for label, target in reading.spec.label_map.items()}
    written = reading.labels()
    labels = {
        row: label
        for row, cell in enumerate(written)
        if choices[row] and _is_label(label := label_map.get(tidy(cell), tidy(cell)), choices[row])
    }
    indices = {
        way: {row: _index(label, written[row], choices[row], name_of) for row, label in labels.items()}
        for way, name_of in _READINGS.items()
    }
    way = min(indices, key=lambda way: list(indices[way].values()).count(None))
    if way == "text" and None not in indices[_BY_POSITION].values() and indices[way] != indices[_BY_POSITION]:
        letters = ascii_uppercase[: max(map(len, choices))]
        example = listed(f"{position}: {letter}" for position, letter in enumerate(letters))
        raise InputError(
            f"{reading.table.source} has answers that fit both the choices' texts and their positions. "
            f"If they are positions, set `label_map: {{{example}}}`. If they are texts, write the choices' "
            "letters in their place."
        )
    mapped_numbers = {label: target for label, target in label_map.items() if label.isdecimal() and target}
    moves_numbers = any(label != target for label, target in mapped_numbers.items())
    unmapped = sorted({tidy(written[row]) for row in labels} - label_map.keys())
    if way == _BY_POSITION and moves_numbers and unmapped:
        raise InputError(
            f"{reading.table.source}: `label_map` changes what some numbers mean, so every number needs an "
            f"entry. Add one for {listed(unmapped)}."
        )
    if way == _BY_POSITION and not mapped_numbers and "0" not in labels.values():
        example = listed(f"{n + 1}: {letter}" for n, letter in enumerate("ABCD"))
        raise InputError(
            f"{reading.table.source} has numbers as answers and never 0, so it may count from 1. "
            f"Say what they mean, as in `label_map: {{{example}}}`."
        )
    for row, index in indices[way].items():
        if index is None:
            raise InputError(
                f"{reading.table.place(row)}: the answer {written[row]!r} is not the {way} of one of its "
                f"choices ({listed(choice.text for choice in choices[row])}). Correct it, or use `label_map`."
            )
    return [indices[way].get(row) for row in range(len(choices))]


def _is_label(label: str, choices: Sequence[Choice]) -> bool:
    return label not in MISSING_LABELS or any(tidy(choice.text) == label for choice in choices)


def _index(
    label: str, written: str, choices: Sequence[Choice], name_of: Callable[[Choice], str]
) -> int | None:
    named = [index for index, choice in enumerate(choices) if name_of(choice) == label]
    # Choices may differ in letter case alone.
    return min(named, key=lambda index: choices[index].text.strip() != written.strip(), default=None)
