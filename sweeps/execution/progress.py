"""What the user sees while a sweep runs: a live table on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.store.records import TrialRecord, best_trial
from shiftsweep.sweeps.wording import counted, duration, settings_line

_REDRAW_SECONDS = 0.5
_PLAIN_LINE_SECONDS = 30.0


class Progress:
    """Without `directions`, the trials are a confirmation's runs, of which none is best."""

    def __init__(
        self,
        console: Console,
        records: Callable[[], Collection[TrialRecord]],
        planned: int,
        searched: Sequence[str],
        directions: Sequence[str] | None,
    ) -> None:
        self._console, self._records, self.planned = console, records, max(planned, len(records()))
        self._noun = "trial" if directions else "run"
        self._searched, self._directions = searched, directions
        self._is_live = console.is_terminal and not console.is_dumb_terminal and not console.quiet
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._running: Mapping[int, float] = {}
        self._last_shown = time.monotonic()
        self._baseline: tuple[float, float] | None = None  # The time and the work done when training began.
        self._work_at_start = self._work_done()

    def headline(self) -> str:
        total = counted(self.planned, self._noun)
        return f"Resuming, with {self._done()} of {total} done" if self._records() else f"Running {total}"

    def display(self) -> AbstractContextManager[object]:
        return self._live if self._is_live else nullcontext()

    def on_change(self, record: TrialRecord) -> None:
        if not record.outcome:
            return
        heading = f"{self._noun.title()} {record.number} {record.outcome}"
        if record.outcome == "pruned":
            heading += f" at {record.progress:.0%}"
        detail = record.reason if record.outcome == "failed" else _objective(record)
        parts = (heading, detail, settings_line(record.params, self._searched))
        self._console.print(without_passwords("  ".join(part for part in parts if part)))

    def tick(self, running: Mapping[int, float]) -> None:
        self._running = running
        if self._baseline is None and (done := self._work_done()) > self._work_at_start:
            self._baseline = time.monotonic(), done
        if time.monotonic() - self._last_shown < (_REDRAW_SECONDS if self._is_live else _PLAIN_LINE_SECONDS):
            return
        self._last_shown = time.monotonic()
        if self._is_live:
            self._live.update(Group(self._table(), Text(self._summary())), refresh=True)
        else:
            self._console.print(self._summary())

    def _table(self) -> Table:
        table = Table(self._noun.title(), "Progress", "", "Objective", "Settings", box=None, pad_edge=False)
        for record in (record for record in self._records() if record.number in self._running):
            progress = self._running[record.number]
            table.add_row(
                str(record.number),
                ProgressBar(total=1, completed=progress, width=20),
                f"{progress:.0%}",
                _objective(record).removeprefix("objective "),
                Text(settings_line(record.params, self._searched)),
            )
        return table

    def _summary(self) -> str:
        parts = [f"{self._done()} of {self.planned} {self._noun}s done", f"{len(self._running)} running"]
        if self._directions and (best := best_trial(self._records(), self._directions)) and best.objectives:
            parts.append(f"best {best.objectives[0]:.4f} (trial {best.number})")
        if self._baseline and (gained := self._work_done() - self._baseline[1]) > 0.05:
            seconds = (self.planned - self._work_done()) * (time.monotonic() - self._baseline[0]) / gained
            parts.append(f"about {duration(seconds)} left")
        return ", ".join(parts)

    def _done(self) -> int:
        return sum(bool(record.outcome) for record in self._records())

    def _work_done(self) -> float:
        """Count the trials' work. A pruned one counts as whole, so the pace includes what pruning saves."""
        return sum(
            1.0 if record.outcome else self._running.get(record.number, record.progress)
            for record in self._records()
        )


def _objective(record: TrialRecord) -> str:
    return f"objective {record.metrics['objective']:.4f}" if "objective" in record.metrics else ""
