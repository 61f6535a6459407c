"""What differs in a notebook's kernel: output that updates in place, and the libraries' widgets."""

import sys
import warnings
from typing import Any


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


def ignore_missing_widgets() -> None:
    """Keep tqdm, which the libraries import, from asking for ipywidgets."""
    if in_notebook():
        warnings.filterwarnings("ignore", "IProgress not found")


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
