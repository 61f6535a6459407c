"""Sending what libraries and their child processes print to a log file."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TextIO

from shiftsweep.infra.passwords import without_passwords


class _PasswordFreeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_passwords(super().format(record))


@contextmanager
def user_stream() -> Iterator[TextIO]:
    """Standard error as it is now, which still reaches the user inside `chatter_to`."""
    if sys.stderr is not sys.__stderr__:  # a notebook or a test: not the descriptor that gets redirected
        yield sys.stderr
        return
    with os.fdopen(os.dup(2), "w", errors="backslashreplace") as stream:
        yield stream


@contextmanager
def chatter_to(path: Path) -> Iterator[None]:
    """Redirect at the descriptors, because Ray's C++ core and its processes bypass `sys.stdout`."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace"))
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
            stack.callback(stream.flush)
            os.dup2(file.fileno(), descriptor)
        # Libraries keep the stream that they find on import, so it must outlive this block.
        stack.enter_context(redirect_stdout(sys.__stdout__))
        stack.enter_context(redirect_stderr(sys.__stderr__))
        handler = logging.StreamHandler(file)
        handler.setFormatter(_PasswordFreeFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        logger = logging.getLogger("shiftsweep")
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        yield
