"""What differs in a notebook's kernel: output that updates in place, and the libraries' widgets."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


def ignore_missing_widgets() -> None:
    """Keep tqdm, which the libraries import, from asking for ipywidgets."""
    if in_notebook():
        warnings.filterwarnings("ignore", "IProgress not found")


@contextmanager
def without_widgets() -> Iterator[None]:
    """Hide the progress bars of Transformers. In a notebook they are widgets, which no redirection stops."""
    if not in_notebook():
        yield
        return
    from transformers.utils import logging

    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()


class UpdatingOutput:
    """One output of the running cell, which each call of `show` replaces. It needs no widgets."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, html: str, text: str) -> None:
        content = {"text/html": html, "text/plain": text}
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)
