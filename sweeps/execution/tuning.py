"""Ray Tune's searcher, scheduler and callback, each of which passes Tune's events to the supervisor."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.exceptions import RayTaskError
from ray.tune.execution import class_cache
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from rich.text import Text

from shiftsweep.infra.environment import environment
from shiftsweep.infra.errors import Outage
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.infra.notebook import in_notebook
from shiftsweep.sweeps.execution.shipping import Shipper
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import Allocation
from shiftsweep.trainables.tune_adapter import TuneTrial

_TUNE_SETTINGS = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # The ledger is the only state.
    "TUNE_RESULT_BUFFER_LENGTH": "1",  # A trial must wait at its rung.
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # The supervisor limits the trials.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "10",  # A worker may hang.
}


def run_tune(
    supervisor: Supervisor,
    shipper: Shipper,
    allocation: Allocation,
    scratch: Path,
    interrupts: Interrupts,
    on_tick: Callable[[], None],
) -> None:
    callback = _Callback(supervisor, shipper, allocation.threads, interrupts, on_tick)
    # To count callbacks for its usage statistics, Tune would import MLflow and other trackers.
    with environment(_TUNE_SETTINGS), patch("ray.air._internal.usage.tag_callbacks"), suppress(_Halt):
        tune.Tuner(
            tune.with_resources(TuneTrial, {"cpu": allocation.cpus, "gpu": allocation.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(callback),
                scheduler=_Scheduler(callback),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=str(scratch),
                verbose=0,
                progress_reporter=_NoReports() if in_notebook() else None,
                callbacks=[callback],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if callback.error:
        raise callback.error


def using_idle_workers() -> AbstractContextManager[object]:
    """Let Tune's actors take over the workers that a private Ray has already started.

    Tune passes some of the driver's variables to its actors, and for that Ray starts new processes, which
    import everything again. The workers of a private Ray have inherited those variables anyway.
    """
    return patch.multiple(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=set())


class _Halt(Exception):
    """Raising this ends Tune between two of its steps."""


class _NotSaved:
    """Tune pickles its components for `Tuner.restore`, which is never used."""

    def __reduce__(self) -> tuple[type[object], tuple[()]]:
        return object, ()

    def __deepcopy__(self, _memo: object) -> "_NotSaved":
        return self


@dataclass(eq=False)
class _Callback(_NotSaved, tune.Callback):
    """A trial gets its worker at once and its inputs when they are ready, so no other trial waits for them.

    The inputs are not part of Tune's config, which Tune keeps in memory until the sweep ends.
    """

    supervisor: Supervisor
    shipper: Shipper
    threads: int
    interrupts: Interrupts
    on_tick: Callable[[], None]
    error: Exception | None = None
    _inputs: dict[int, Future[list[Any]]] = field(default_factory=dict)  # These are not yet delivered.
    _actors: dict[int, Any] = field(default_factory=dict)
    _timed_out: set[int] = field(default_factory=set)

    @contextmanager
    def holding_errors(self) -> Iterator[None]:
        """Keep the driver's first error until Tune has stopped, since Tune would blame a trial for it."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

    def next_config(self) -> dict[str, Any] | None:
        with self.holding_errors():
            if not self.error and (record := self.supervisor.start_next()):
                running = [self.supervisor.ledger.records[number] for number in self.supervisor.running]
                self._inputs[record.number] = self.shipper.prepare(record, running)
                return {"number": record.number, "threads": self.threads, **self.shipper.tune_config}
        return None

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.interrupts.check()
        clocks = self.supervisor.clocks
        with self.holding_errors():
            clocks.tick()
            self.on_tick()
            self._deliver_inputs()
            for number in set(clocks.overdue()) - self._timed_out:
                self._timed_out.add(number)
                ray.kill(self._actors[number])
        if self.error or clocks.is_out_of_time:
            raise _Halt

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        number = trial.config["number"]
        self._actors[number] = trial.temporary_state.ray_actor
        wait([self._inputs[number]], timeout=0.02)  # Most inputs take no longer, and then need no polling.
        with self.holding_errors():
            self._deliver_inputs()

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._actors.pop(trial.config["number"], None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        # A signal to the whole process group also ends the workers, which is no trial's fault.
        self.interrupts.check()
        number = trial.config["number"]
        self._actors.pop(number, None)
        self._inputs.pop(number, None)
        if number not in self.supervisor.running:  # Its last result arrived before the error.
            return
        # `get_pickled_error` looks in a copy of the trial's folder that Tune has not made yet.
        error = trial.pickled_error_file and pickle.loads(Path(trial.pickled_error_file).read_bytes())
        with self.holding_errors():
            if number in self._timed_out:
                self.supervisor.on_timeout(number)
            elif not isinstance(error, RayTaskError):
                self.supervisor.on_worker_death(number)
            elif isinstance(error.cause, Outage):
                raise error.cause
            else:
                # Ray colours the traceback, and leaves scraps of its own frames at the top.
                text = Text.from_ansi(str(error)).plain
                traceback = f"Traceback (most recent call last):\n{text[max(text.find('  File '), 0) :]}\n"
                self.supervisor.on_exception(number, error.cause, traceback)

    def _deliver_inputs(self) -> None:
        for number in self._inputs.keys() & self._actors.keys():
            if self._inputs[number].done():
                self._actors[number].receive.remote(self._inputs.pop(number).result())
                self.supervisor.clocks.start(number)


class _NoReports(tune.ProgressReporter):
    """In a notebook, Tune's own reporter would clear the cell's output and show its table."""

    def should_report(self, trials: list[Trial], done: bool = False) -> bool:
        return False


class _Searcher(_NotSaved, Searcher):
    def __init__(self, callback: _Callback) -> None:
        super().__init__()
        self._callback = callback

    def suggest(self, trial_id: str) -> Any:
        return Searcher.FINISHED if self._callback.supervisor.is_done else self._callback.next_config()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing, since the scheduler or the callback has told the supervisor."""

    def save(self, checkpoint_path: str) -> None:
        """Do nothing, since the ledger is the only state."""


class _Scheduler(_NotSaved, FIFOScheduler):
    def __init__(self, callback: _Callback) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._callback = callback

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        # Tune's default looks through every finished trial, at every step.
        pending = [trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING]
        return min(pending, key=lambda trial: trial.config["number"], default=None)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._callback.holding_errors():
            report = result["report"]  # This is None while the worker waits for its inputs.
            if report and not self._callback.supervisor.on_report(trial.config["number"], report):
                return self.STOP
        return self.CONTINUE
