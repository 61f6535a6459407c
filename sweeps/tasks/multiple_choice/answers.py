"""Which choice an answer cell means. One reading must fit the whole file, since "2" or "A" may be either."""

from collections.abc import Callable, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import MISSING_LABELS, tidy
from shiftsweep.sweeps.data.reading import Reading


class Choice(NamedTuple):
    text: str
    position: int  # counted with the empty cells before it
    name: str = ""  # its own label, or its column


# In order of precedence: what a choice is called under each reading.
_BY_POSITION = "position"
_READINGS: dict[str, Callable[[Choice], str]] = {
    "name": lambda choice: tidy(choice.name),
    "letter": lambda choice: ascii_lowercase[choice.position : choice.position + 1],
    "text": lambda choice: tidy(choice.text),
    _BY_POSITION: lambda choice: str(choice.position),
}


def right_choices(reading: Reading, choices: Sequence[Sequence[Choice]]) -> list[int | None]:
    """For each row the index of its answer among its choices, or None if it has no label."""
    label_map = {tidy(label): tidy(target or "") for label, target in reading.spec.label_map.items()}
    written = reading.labels()
    labels = {
        row: label
        for row, cell in enumerate(written)
        if choices[row] and _is_label(label := label_map.get(tidy(cell), tidy(cell)), choices[row])
    }
    found = {
        way: {row: _index(label, written[row], choices[row], name_of) for row, label in labels.items()}
        for way, name_of in _READINGS.items()
    }
    way = min(found, key=lambda way: list(found[way].values()).count(None))
    if way == "text" and None not in found[_BY_POSITION].values() and found[way] != found[_BY_POSITION]:
        example = listed(
            f"{n}: {letter}" for n, letter in enumerate(ascii_uppercase[: max(map(len, choices))])
        )
        raise InputError(
            f"{reading.table.source} has answers that fit both the choices' texts and their positions. "
            f"If they are positions, set `label_map: {{{example}}}`. If they are texts, write the choices' "
            "letters in their place."
        )
    maps_numbers = any(label.isdecimal() and target for label, target in label_map.items())
    moves_numbers = any(
        label.isdecimal() and target not in ("", label) for label, target in label_map.items()
    )
    unmapped = sorted({tidy(written[row]) for row in labels} - label_map.keys())
    if way == _BY_POSITION and moves_numbers and unmapped:
        raise InputError(
            f"{reading.table.source}: `label_map` changes what some numbers mean, so every number needs an "
            f"entry. Add one for {listed(unmapped)}."
        )
    if way == _BY_POSITION and not maps_numbers and "0" not in labels.values():
        example = listed(f"{n + 1}: {letter}" for n, letter in enumerate("ABCD"))
        raise InputError(
            f"{reading.table.source} has numbers as answers and never 0, so it may count from 1. "
            f"Say what they mean, as in `label_map: {{{example}}}`."
        )
    for row, index in found[way].items():
        if index is None:
            raise InputError(
                f"{reading.table.place(row)}: the answer {written[row]!r} is not the {way} of one of its "
                f"choices ({listed(choice.text for choice in choices[row])}). Correct it, or use `label_map`."
            )
    return [found[way].get(row) for row in range(len(choices))]


def _is_label(label: str, choices: Sequence[Choice]) -> bool:
    return label not in MISSING_LABELS or any(tidy(choice.text) == label for choice in choices)


def _index(
    label: str, written: str, choices: Sequence[Choice], name_of: Callable[[Choice], str]
) -> int | None:
    named = [index for index, choice in enumerate(choices) if name_of(choice) == label]
    # Choices may differ in letter case alone.
    return min(named, key=lambda index: choices[index].text.strip() != written.strip(), default=None)
