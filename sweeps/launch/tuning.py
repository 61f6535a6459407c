"""Ray Tune's searcher, scheduler and callback, each a thin shell around the supervisor."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import RayTaskError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from shiftsweep.infra.environment import environment
from shiftsweep.infra.errors import first_line
from shiftsweep.infra.interrupts import Interrupts
from shiftsweep.sweeps.launch.allocation import Allocation
from shiftsweep.sweeps.launch.supervisor import Supervisor
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.trainables.tune_adapter import TuneTrial

_TUNE_SETTINGS = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # the ledger is the state
    "TUNE_RESULT_BUFFER_LENGTH": "1",  # a trial waits at its rung
}
_MEMORY_FIX = "Try a smaller batch_size or max_length, or fewer trials in parallel."


def run_trials(
    supervisor: Supervisor,
    config_for: Callable[[TrialRecord], dict[str, Any]],
    allocation: Allocation,
    scratch: Path,
    interrupts: Interrupts,
    on_tick: Callable[[], None],
) -> None:
    with environment(_TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(allocation.parallel)}):
        tune.Tuner(
            tune.with_resources(TuneTrial, {"cpu": allocation.cpus, "gpu": allocation.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_LedgerSearcher(supervisor, config_for),
                scheduler=_LedgerScheduler(supervisor),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=str(scratch),
                verbose=0,
                callbacks=[_Watch(supervisor, interrupts, on_tick)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


class _NotSaved:
    """Tune pickles its parts for `Tuner.restore`, which is never used."""

    def __reduce__(self) -> tuple[type[object], tuple[()]]:
        return object, ()

    def __deepcopy__(self, _memo: object) -> "_NotSaved":
        return self


class _LedgerSearcher(_NotSaved, Searcher):
    def __init__(self, supervisor: Supervisor, config_for: Callable[[TrialRecord], dict[str, Any]]) -> None:
        super().__init__()
        self._supervisor, self._config_for = supervisor, config_for

    def suggest(self, trial_id: str) -> Any:
        if self._supervisor.is_done:
            return Searcher.FINISHED
        record = self._supervisor.start_next()
        return record and {"number": record.number, **self._config_for(record)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler and the callback have told the supervisor."""

    def save(self, checkpoint_path: str) -> None:
        """The ledger is the state."""


class _LedgerScheduler(_NotSaved, FIFOScheduler):
    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._supervisor = supervisor

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = self._supervisor.on_report(trial.config["number"], result["report"])
        return self.CONTINUE if goes_on else self.STOP


class _Watch(_NotSaved, tune.Callback):
    def __init__(self, supervisor: Supervisor, interrupts: Interrupts, on_tick: Callable[[], None]) -> None:
        self._supervisor, self._interrupts, self._on_tick = supervisor, interrupts, on_tick

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._interrupts.check()
        self._on_tick()

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        # A signal to the whole process group also ends the workers, which is no trial's fault.
        self._interrupts.check()
        error = _error_of(trial)
        if isinstance(error, RayTaskError):
            self._supervisor.on_error(trial.config["number"], _reason(error.cause), worker_died=False)
        else:
            reason = f"Its worker died each time, as when memory runs out. {_MEMORY_FIX}"
            self._supervisor.on_error(trial.config["number"], reason, worker_died=True)


def _error_of(trial: Trial) -> object:
    # `get_pickled_error` looks in a copy of the trial's folder that Tune has not made yet.
    return trial.pickled_error_file and pickle.loads(Path(trial.pickled_error_file).read_bytes())


def _reason(error: BaseException) -> str:
    line = first_line(error)
    is_memory = isinstance(error, MemoryError) or "out of memory" in line or "allocate memory" in line
    return f"Out of memory ({line}). {_MEMORY_FIX}" if is_memory else line
