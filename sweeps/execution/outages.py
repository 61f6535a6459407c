"""Waiting for a ledger or storage that has gone away. The launch that follows is an ordinary resume."""

import time
from collections.abc import Callable
from contextlib import suppress

from rich.console import Console

from shiftsweep.infra.errors import Unreachable

PATIENCE_SECONDS = 600
_PAUSE_SECONDS = 3
_MOST_IN_AN_HOUR = 5


class Outages:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._times: list[float] = []

    def passes(self, outage: Unreachable, reach: Callable[[], object]) -> bool:
        """Waits until `reach` succeeds. False if that takes too long or keeps happening."""
        began = time.monotonic()
        self._times = [began, *(each for each in self._times if began - each < 3600)]
        if len(self._times) <= _MOST_IN_AN_HOUR:
            self._console.print(f"{outage} Waiting for it, for up to {PATIENCE_SECONDS // 60} minutes.")
            while time.monotonic() - began < PATIENCE_SECONDS:
                time.sleep(_PAUSE_SECONDS)
                with suppress(Unreachable):
                    reach()
                    return True
        return False
