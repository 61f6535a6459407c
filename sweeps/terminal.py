"""The console that progress and results are printed on."""

from typing import TextIO

from rich.console import Console


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has gone, such as `head`, does not end the sweep."""
        self.quiet = True


def console_for(stream: TextIO | None, quiet: bool = False) -> Console:
    """Users' names are printed as they are, and lines are left whole for a log."""
    return _Console(file=stream, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True)
