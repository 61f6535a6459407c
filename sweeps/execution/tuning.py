"""Ray Tune's searcher, scheduler and callback, each a thin shell around the supervisor."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayTaskError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from rich.text import Text

from shiftsweep.infra.environment import environment
from shiftsweep.infra.errors import Outage
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.sweeps.execution.reasons import MEMORY_FIX, reason_for
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.planning.allocation import Allocation
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.wording import duration
from shiftsweep.trainables.tune_adapter import TuneTrial

_TUNE_SETTINGS = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # the ledger is the state
    "TUNE_RESULT_BUFFER_LENGTH": "1",  # a trial waits at its rung
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the supervisor decides
    "TUNE_FORCE_TRIAL_CLEANUP_S": "10",  # for a worker that hangs
}


def run_trials(
    supervisor: Supervisor,
    config_for: Callable[[TrialRecord], dict[str, Any]],
    allocation: Allocation,
    scratch: Path,
    interrupts: Interrupts,
    on_tick: Callable[[], None],
) -> None:
    brake = _Brake()
    with environment(_TUNE_SETTINGS), suppress(_Halt):
        tune.Tuner(
            tune.with_resources(TuneTrial, {"cpu": allocation.cpus, "gpu": allocation.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_LedgerSearcher(supervisor, config_for, brake),
                scheduler=_LedgerScheduler(supervisor, brake),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=str(scratch),
                verbose=0,
                callbacks=[_Watch(supervisor, interrupts, on_tick, brake)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if brake.error:
        raise brake.error


class _Halt(Exception):
    """Ends Tune between two of its steps."""


class _Brake:
    """Keeps the first error of a block for later, since Tune would wrap it or blame a trial for it."""

    error: Exception | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if isinstance(error, Exception):
            self.error = self.error or error
        return isinstance(error, Exception)


class _NotSaved:
    """Tune pickles its parts for `Tuner.restore`, which is never used."""

    def __reduce__(self) -> tuple[type[object], tuple[()]]:
        return object, ()

    def __deepcopy__(self, _memo: object) -> "_NotSaved":
        return self


class _LedgerSearcher(_NotSaved, Searcher):
    def __init__(
        self, supervisor: Supervisor, config_for: Callable[[TrialRecord], dict[str, Any]], brake: _Brake
    ) -> None:
        super().__init__()
        self._supervisor, self._config_for, self._brake = supervisor, config_for, brake

    def suggest(self, trial_id: str) -> Any:
        if self._supervisor.is_done:
            return Searcher.FINISHED
        with self._brake:
            if not self._brake.error and (record := self._supervisor.start_next()):
                return {"number": record.number, **self._config_for(record)}
        return None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler and the callback have told the supervisor."""

    def save(self, checkpoint_path: str) -> None:
        """The ledger is the state."""


class _LedgerScheduler(_NotSaved, FIFOScheduler):
    def __init__(self, supervisor: Supervisor, brake: _Brake) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._supervisor, self._brake = supervisor, brake

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune's own looks through every finished trial, at every step."""
        pending = (trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING)
        return min(pending, key=lambda trial: trial.config["number"], default=None)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._brake:
            if not self._supervisor.on_report(trial.config["number"], result["report"]):
                return self.STOP
        return self.CONTINUE


class _Watch(_NotSaved, tune.Callback):
    def __init__(
        self, supervisor: Supervisor, interrupts: Interrupts, on_tick: Callable[[], None], brake: _Brake
    ) -> None:
        self._supervisor, self._interrupts, self._on_tick = supervisor, interrupts, on_tick
        self._brake = brake
        self._started: dict[int, Trial] = {}
        self._ended_as_hung: set[int] = set()

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._interrupts.check()
        clocks = self._supervisor.clocks
        with self._brake:
            clocks.tick()
            self._on_tick()
            for number in set(clocks.overdue()) - self._ended_as_hung:
                self._ended_as_hung.add(number)
                if actor := self._started[number].temporary_state.ray_actor:
                    ray.kill(actor)
        if self._brake.error or clocks.is_up:
            raise _Halt

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._started[trial.config["number"]] = trial
        self._supervisor.clocks.start(trial.config["number"])

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        # A signal to the whole process group also ends the workers, which is no trial's fault.
        self._interrupts.check()
        supervisor, number, error = self._supervisor, trial.config["number"], _error_of(trial)
        if number not in supervisor.running:  # its last report came first
            return
        with self._brake:
            if number in self._ended_as_hung:
                limit = duration(supervisor.clocks.trial_limit)
                supervisor.on_error(number, f"It ran past `trial_time_limit`, {limit}.", worker_died=False)
            elif not isinstance(error, RayTaskError):
                reason = f"Its worker died each time, as when memory runs out. {MEMORY_FIX}"
                supervisor.on_error(number, reason, worker_died=True)
            elif isinstance(error.cause, Outage):
                raise error.cause
            else:
                reason, traceback = reason_for(error.cause), _traceback_of(error)
                supervisor.on_error(number, reason, worker_died=False, traceback=traceback)


def _error_of(trial: Trial) -> object:
    # `get_pickled_error` looks in a copy of the trial's folder that Tune has not made yet.
    return trial.pickled_error_file and pickle.loads(Path(trial.pickled_error_file).read_bytes())


def _traceback_of(error: RayTaskError) -> str:
    """Ray colours it, and leaves scraps of its own frames at the top."""
    text = Text.from_ansi(str(error)).plain
    return f"Traceback (most recent call last):\n{text[max(text.find('  File '), 0) :]}\n"
