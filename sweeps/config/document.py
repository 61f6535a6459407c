"""A sweep file's values, each of which knows where it was written."""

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
        """Where the value was written, or else the nearest block that should hold it."""
        known = (keys[:length] for length in range(len(keys), 0, -1) if keys[:length] in self.places)
        return self.places.get(next(known, ()), self.source)

    def error(self, keys: Keys, problem: str) -> InputError:
        """`problem` continues a sentence that starts with the key."""
        return InputError(f"{self.place(keys)}: {dotted(keys) or 'the sweep'} {problem}")

    @contextmanager
    def blaming(self, *keys: str | int) -> Iterator[None]:
        """Give the errors of the block the place of this key."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.place(keys)}: {dotted(keys)}: {error}") from error


def dotted(keys: Sequence[str | int]) -> str:
    return ".".join(key for key in keys if isinstance(key, str))
