"""The errors that users see, and helpers for their messages. Each error maps to one exit status."""

import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from shiftsweep.infra.passwords import without_passwords

_LEAST_SIMILARITY = 0.8  # Below this, a name is another word and not a misspelling.
_NO_SPACE = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")


class ShiftsweepError(Exception):
    """The base class of every error whose message is written for the user."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class InputError(ShiftsweepError):
    """The sweep file, the data or the resources contain a mistake. The exit status is 2."""


class WorkFailed(ShiftsweepError):
    """The input was valid, but the work did not succeed. The exit status is 1."""


class Outage(WorkFailed):
    """Something that the trials depend on has failed. They stay unfinished, and do not count as failed."""


class Unreachable(Outage):
    """A server does not answer, and may come back."""


def causes_of(error: BaseException) -> Iterator[BaseException]:
    """Yield the error, then each one that led to it."""
    seen = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        yield cause
        seen.append(cause)
        cause = cause.__cause__ or cause.__context__


@contextmanager
def reporting_full_disk() -> Iterator[None]:
    """Turn any error that a full disk has caused into `WorkFailed`."""
    try:
        yield
    except Exception as error:
        for cause in causes_of(error):
            # The message is matched, since a worker's error arrives without its cause.
            is_about_files = isinstance(cause, OSError | sqlite3.Error | Outage)
            if is_about_files and any(text in str(cause) for text in _NO_SPACE):
                raise WorkFailed(
                    f"A disk is full ({str(cause).rstrip('.')}). "
                    "Nothing is lost: free some space, and run the same command again."
                ) from error
        raise


def suggest(given: object, options: Iterable[str]) -> str:
    """Return a sentence that names the option of which `given` is a misspelling, or else lists them all."""
    by_folded = {option.casefold(): option for option in options}
    folded = str(given).casefold()
    near = get_close_matches(folded, by_folded, n=1, cutoff=_LEAST_SIMILARITY)
    # Two swapped letters cost a short word too much of its similarity.
    near += [option for option in by_folded if sorted(option) == sorted(folded)]
    if near:
        return f"Did you mean {by_folded[near[0]]}?"
    return f"Use one of: {listed(by_folded.values())}."


def listed(items: Iterable[object], most: int = 20) -> str:
    """Join the items with commas for a message, and only count those beyond the first `most`."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def first_line(error: BaseException) -> str:
    """Return an exception's type and the first line of its text, for use inside a message."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__
