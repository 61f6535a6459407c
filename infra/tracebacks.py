"""Parsing of a traceback's text, which is all that reaches the driver from a worker."""

import re
from pathlib import PurePath

_FRAME = re.compile(r'^  File "(?P<file>.+)", line (?P<line>\d+), in (?P<function>\S+)$', re.MULTILINE)
_LIBRARY_FILE = re.compile(r"(site|dist)-packages/|/lib/python[\d.]+/|^<|^python/ray/")


def with_place(reason: str, traceback: str) -> str:
    """Add the file and line of the innermost frame outside libraries, or else of the innermost one."""
    frames = list(_FRAME.finditer(traceback))
    if not frames:
        return reason
    outside = [frame for frame in frames if not _LIBRARY_FILE.search(frame["file"])]
    frame = (outside or frames)[-1]
    return f"{reason} ({PurePath(frame['file']).name}, line {frame['line']})"


def frames_only(traceback: str) -> str:
    """Return the frames without their folders, source lines and messages, which may all quote data."""
    return "".join(
        f'  File "{PurePath(frame["file"]).name}", line {frame["line"]}, in {frame["function"]}\n'
        for frame in _FRAME.finditer(traceback)
    )
