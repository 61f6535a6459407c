"""What the user sees while a sweep runs: a live table on a terminal or in a notebook, or else plain lines."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from shiftsweep.infra.notebook import UpdatingOutput, in_notebook
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.formatting import notebook
from shiftsweep.sweeps.store.records import TrialRecord, best_trial
from shiftsweep.sweeps.wording import counted, duration, settings_line

_REDRAW_SECONDS = 0.5
_PLAIN_LINE_SECONDS = 30.0
_ENDINGS_IN_A_NOTEBOOK = 5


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
        self._output = UpdatingOutput() if in_notebook() and not console.quiet else None
        self._endings: deque[str] = deque(maxlen=_ENDINGS_IN_A_NOTEBOOK)
        self._running: Mapping[int, float] = {}
        self._last_shown = time.monotonic()
        self._baseline: tuple[float, float] | None = None  # The time and the work done when training began.
        self._work_at_start = self._work_done()

    def headline(self) -> str:
        total = counted(self.planned, self._noun)
        return f"Resuming, with {self._done()} of {total} done" if self._records() else f"Running {total}"

    @contextmanager
    def display(self) -> Iterator[None]:
        self._update_notebook()
        try:
            with self._live if self._is_live else nullcontext():
                yield
        finally:
            self._running = {}
            self._update_notebook()

    def on_change(self, record: TrialRecord) -> None:
        if not record.outcome:
            return
        heading = f"{self._noun.title()} {record.number} {record.outcome}"
        if record.outcome == "pruned":
            heading += f" at {record.progress:.0%}"
        detail = record.reason if record.outcome == "failed" else _objective(record)
        parts = (heading, detail, settings_line(record.params, self._searched))
        line = without_passwords("  ".join(part for part in parts if part))
        if self._output:
            self._endings.append(line)
        else:
            self._console.print(line)

    def tick(self, running: Mapping[int, float]) -> None:
        self._running = running
        if self._baseline is None and (done := self._work_done()) > self._work_at_start:
            self._baseline = time.monotonic(), done
        pause = _REDRAW_SECONDS if self._is_live or self._output else _PLAIN_LINE_SECONDS
        if time.monotonic() - self._last_shown < pause:
            return
        self._last_shown = time.monotonic()
        if self._is_live:
            self._live.update(Group(self._table(), Text(self._summary())), refresh=True)
        elif self._output:
            self._update_notebook()
        else:
            self._console.print(self._summary())

    def _update_notebook(self) -> None:
        if not self._output:
            return
        summary = self._summary()
        parts = [
            f'<progress value="{self._work_done():.3f}" max="{self.planned}"></progress>',
            notebook.paragraph(summary, bold=True),
            notebook.table([self._noun, "progress", "objective", "settings"], self._rows().values()),
            *map(notebook.paragraph, self._endings),
        ]
        self._output.show(notebook.output(parts), summary)

    def _table(self) -> Table:
        table = Table(self._noun.title(), "Progress", "", "Objective", "Settings", box=None, pad_edge=False)
        for number, (name, *cells) in self._rows().items():
            bar = ProgressBar(total=1, completed=self._running[number], width=20)
            table.add_row(name, bar, *map(Text, cells))
        return table

    def _rows(self) -> dict[int, list[str]]:
        """Return the number, progress, objective and settings of each running trial."""
        return {
            record.number: [
                str(record.number),
                f"{self._running[record.number]:.0%}",
                _objective(record).removeprefix("objective "),
                settings_line(record.params, self._searched),
            ]
            for record in self._records()
            if record.number in self._running
        }

    def _summary(self) -> str:
        parts = [f"{self._done()} of {self.planned} {self._noun}s done", f"{len(self._running)} running"]
        if self._directions and (best := best_trial(self._records(), self._directions)) and best.objectives:
            parts.append(f"best {best.objectives[0]:.4f} (trial {best.number})")
        if self._running and self._baseline and (gained := self._work_done() - self._baseline[1]) > 0.05:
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
