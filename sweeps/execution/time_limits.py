"""The clocks of a sweep and of its running trials."""

import math
import time

from shiftsweep.sweeps.store.ledger import Ledger

_SECONDS_BETWEEN_NOTES = 15.0  # which a killed driver leaves uncounted


class Clocks:
    """The sweep's runs while trials do, and adds up over its launches."""

    def __init__(self, ledger: Ledger, limit: float | None, trial_limit: float | None) -> None:
        self._ledger, self._limit, self.trial_limit = ledger, limit or math.inf, trial_limit or math.inf
        self._noted = self._seconds = ledger.seconds
        self._ticked: float | None = None
        self._began: dict[int, float] = {}

    @property
    def is_up(self) -> bool:
        return self._seconds >= self._limit

    def tick(self) -> None:
        now = time.monotonic()
        self._seconds, self._ticked = self._seconds + now - (self._ticked or now), now
        if self.is_up or self._seconds - self._noted > _SECONDS_BETWEEN_NOTES:
            self.note()

    def note(self) -> None:
        self._ledger.note_seconds(self._seconds)
        self._noted = self._seconds

    def start(self, number: int) -> None:
        self._began[number] = time.monotonic()

    def stop(self, number: int) -> None:
        self._began.pop(number, None)

    def overdue(self) -> list[int]:
        return [n for n, began in self._began.items() if time.monotonic() - began > self.trial_limit]
