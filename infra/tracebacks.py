"""Summaries of a trial's error, and of its traceback, which reaches the driver only as text."""

import inspect
import re
from pathlib import Path, PurePath
from traceback import walk_tb
from typing import Any

from shiftsweep.infra.errors import causes_of, first_line

MEMORY_FIX = "Try a smaller batch_size or max_length, or fewer trials in parallel."
_FRAME = re.compile(r'^  File "(?P<file>.+)", line (?P<line>\d+), in (?P<function>\S+)$', re.MULTILINE)
_LIBRARY_FILE = re.compile(r"(site|dist)-packages/|/lib/python[\d.]+/|^<|^python/ray/")


def reason_for(error: BaseException) -> str:
    """Return the one line that says why a trial failed."""
    line = first_line(error)
    if isinstance(error, MemoryError) or "out of memory" in line or "allocate memory" in line:
        return f"Out of memory. {MEMORY_FIX} {line}"  # The advice comes first, as torch's line is long.
    return line


def with_place(reason: str, traceback: str) -> str:
    """Add the file and line of the innermost frame outside libraries, or else of the innermost one."""
    frames = list(_FRAME.finditer(traceback))
    if not frames:
        return reason
    outside = [frame for frame in frames if not _LIBRARY_FILE.search(frame["file"])]
    frame = (outside or frames)[-1]
    return f"{reason} ({PurePath(frame['file']).name}, line {frame['line']})"


def is_from_training(error: BaseException) -> bool:
    """Return whether a trial or the user's own code has raised the error, or the one that led to it."""
    for cause in causes_of(error):
        for frame, _ in walk_tb(cause.__traceback__):
            module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
            is_library = module.startswith("shiftsweep.") or _LIBRARY_FILE.search(file)
            is_users = file.endswith(".py") and not is_library
            if is_users or module == "shiftsweep.trainables.trial":
                return True
    return False


def frames_only(traceback: str) -> str:
    """Return the frames without their folders, source lines and messages, which may all quote data."""
    return "".join(
        f'  File "{PurePath(frame["file"]).name}", line {frame["line"]}, in {frame["function"]}\n'
        for frame in _FRAME.finditer(traceback)
    )


def locate(definition: Any) -> str:
    """Return the file and line of a class in brackets, for a message about it."""
    try:
        return f" ({Path(inspect.getfile(definition)).name}, line {inspect.getsourcelines(definition)[1]})"
    except (OSError, TypeError):  # Only classes and functions that come from a file have a location.
        return ""
