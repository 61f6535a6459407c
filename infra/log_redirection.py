"""Redirection of what libraries and their child processes print to a log file."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from pathlib import Path
from typing import Any, TextIO

from shiftsweep.infra.environment import environment
from shiftsweep.infra.errors import WorkFailed
from shiftsweep.infra.notebook import in_notebook
from shiftsweep.infra.passwords import without_secrets
from shiftsweep.infra.tracking import NO_OUTSIDE_CALLS

_SETTINGS = {
    **NO_OUTSIDE_CALLS,
    # `RunSync` retries by itself. MLflow's own retries would hold up the end of a sweep for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


class _PasswordFreeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


@contextmanager
def user_stream() -> Iterator[TextIO]:
    """Yield a copy of standard error that still reaches the user while the output is redirected."""
    if sys.stderr is not sys.__stderr__:  # A notebook's or a test's stream is not a redirected descriptor.
        yield sys.stdout if in_notebook() else sys.stderr  # A notebook shows the latter as a warning.
        return
    stream = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    try:
        yield stream
    finally:
        with suppress(BrokenPipeError):  # A reader such as `head` may have exited.
            stream.close()


@contextmanager
def _announcing_death(log: Path) -> Iterator[None]:
    """Tell the user if this process dies within the block, since its own last output goes to `log`.

    Native code can end the process without running any Python, so the message comes from a small child
    process that waits for a pipe from this one to close.
    """
    where = "" if log == Path(os.devnull) else f" The log is {log}."
    message = f"shiftsweep ended abruptly.{where} Run the same command again to carry on."
    watch = ["/bin/sh", "-c", 'read -r _ || printf "%s\\n" "$0" >&2', f"Error: {message}"]
    watcher = subprocess.Popen(
        watch, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )
    try:
        yield
    except SystemExit as error:
        if error.code == signal.SIGTERM:  # Ray's signal handler raises this, and it is an interruption.
            raise
        raise WorkFailed(message) from error
    finally:
        watcher.communicate(b"\n")


@contextmanager
def redirect_logs(path: Path) -> Iterator[None]:
    """Append all output to `path`. The descriptors are redirected, as Ray's C++ core bypasses Python."""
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
        users_streams = [
            stream for stream in (sys.stdout, sys.stderr) if stream not in (sys.__stdout__, sys.__stderr__)
        ]
        stack.enter_context(redirect_stdout(sys.__stdout__))
        stack.enter_context(redirect_stderr(sys.__stderr__))
        # Those that were imported earlier hold a notebook's stream, which has no descriptor to redirect.
        for earlier in _stream_handlers():
            if earlier.stream in users_streams:
                stack.callback(earlier.setStream, earlier.setStream(file))
        handler = logging.StreamHandler(file)
        handler.setFormatter(_PasswordFreeFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        logger = logging.getLogger("shiftsweep")
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        yield


def _stream_handlers() -> "list[logging.StreamHandler[Any]]":
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    return [handler for handler in handlers if isinstance(handler, logging.StreamHandler)]


def without_outside_calls() -> AbstractContextManager[None]:
    return environment(_SETTINGS)


@contextmanager
def without_loading_reports() -> Iterator[None]:
    """Hide the progress bars and the tables of weights that Transformers shows for each model."""
    from transformers.utils import logging as reports

    def is_no_report(record: logging.LogRecord) -> bool:
        return "LOAD REPORT" not in str(record.msg)

    with ExitStack() as stack:
        if reports.is_progress_bar_enabled():
            reports.disable_progress_bar()
            stack.callback(reports.enable_progress_bar)
        logger = logging.getLogger("transformers.modeling_utils")
        logger.addFilter(is_no_report)
        stack.callback(logger.removeFilter, is_no_report)
        yield


@contextmanager
def quietly(log: Path = Path(os.devnull)) -> Iterator[None]:
    """Keep the libraries off the user's terminal, and MLflow off the network."""
    # In a notebook, progress bars are widgets, which no redirection stops.
    without_widgets = without_loading_reports() if in_notebook() else nullcontext()
    with without_outside_calls(), _announcing_death(log), redirect_logs(log), without_widgets:
        yield
