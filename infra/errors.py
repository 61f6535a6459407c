"""The errors that users see, each of which maps to one exit status."""

from collections.abc import Iterable
from difflib import get_close_matches

from shiftsweep.infra.passwords import without_passwords


class ShiftsweepError(Exception):
    """Base of every error whose message is written for the user."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class InputError(ShiftsweepError):
    """A mistake in the sweep file, the data or the resources. Exit status 2."""


class WorkFailed(ShiftsweepError):
    """The input was sound but the work did not succeed. Exit status 1."""


class Outage(WorkFailed):
    """What the trials depend on has failed, which is none of their faults. They stay unfinished."""


class Unreachable(Outage):
    """A server is away, and may come back."""


def suggest(given: object, options: Iterable[str]) -> str:
    """A sentence that names the nearest option, or lists them when none is near."""
    by_folded = {option.casefold(): option for option in options}
    near = get_close_matches(str(given).casefold(), by_folded, n=1)
    if near:
        return f"Did you mean {by_folded[near[0]]}?"
    return f"Use one of: {listed(by_folded.values())}."


def listed(items: Iterable[object], most: int = 20) -> str:
    shown = [str(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def first_line(error: BaseException) -> str:
    """A library's exception as one line, for use inside a message."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__
