"""The values of a sweep file, with the line on which each was written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from shiftsweep.infra.errors import InputError

Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Document:
    source: str
    values: dict[str, Any]
    places: dict[Keys, str] = field(default_factory=dict)

    def place(self, keys: Keys) -> str:
        """Return where a value was written, or else where the nearest block around it was."""
        while keys and keys not in self.places:
            keys = keys[:-1]
        return self.places.get(keys, self.source)

    def error(self, keys: Keys, problem: str) -> InputError:
        """Return an error about a key. `problem` continues a sentence that starts with the key."""
        return InputError(f"{self.place(keys)}: {dotted_key(keys) or 'the sweep'} {problem}")

    @contextmanager
    def blaming(self, *keys: str | int) -> Iterator[None]:
        """Prefix any `InputError` from the block with this key and its line."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.place(keys)}: {dotted_key(keys)}: {error}") from error


def dotted_key(keys: Sequence[str | int]) -> str:
    return ".".join(key for key in keys if isinstance(key, str))
