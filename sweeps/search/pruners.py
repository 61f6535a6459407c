"""The pruners, which decide at a rung whether a trial goes on. Each is an Optuna pruner."""

from optuna import Study
from optuna.pruners import BasePruner, MedianPruner, NopPruner
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from shiftsweep.trainables.config import RUNGS


class SuccessiveHalving(BasePruner):
    """Asynchronous successive halving: at a quarter and at half of its steps, the better half goes on.

    It decides as Optuna's `SuccessiveHalvingPruner` does, but leaves failed trials out of the rungs, and
    stores nothing, so that asking again after a crash cannot promote a trial.
    """

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        rung = trial.last_step
        if rung is None or rung not in RUNGS[:2]:
            return False
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        rivals = sorted(
            sign * other.intermediate_values[rung]
            for other in study.get_trials(deepcopy=False)
            if other.state != TrialState.FAIL and rung in other.intermediate_values
        )
        return sign * trial.intermediate_values[rung] > rivals[max(len(rivals) // 2 - 1, 0)]


# To add one, list it here and in `config.spec.PrunerName`.
PRUNERS: dict[str, BasePruner] = {
    "asha": SuccessiveHalving(),
    "median": MedianPruner(n_startup_trials=3),
    "none": NopPruner(),
}
