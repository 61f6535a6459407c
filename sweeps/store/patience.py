"""The start-up phase of a search, and its early end through `patience`."""

import math
import operator
from collections.abc import Iterable

from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord, costs

_LARGEST_SHARE = 10


def random_trials(searched: int) -> int:
    """Return the number of random start-up trials. Optuna's ten would use up a small sweep."""
    return min(10, max(4, searched))


def method_share(trials: int, methods: int) -> int:
    """Return how many trials each method gets in turn, before the sampler may favour one."""
    return min(_LARGEST_SHARE, math.ceil(trials / (2 * methods))) if methods > 1 else 0


def has_stalled(ledger: Ledger, search: SearchSpec, methods: int, warm_points: int) -> bool:
    """Return whether `patience` has run out. Only trials that the sampler alone has chosen count."""
    if not (search.patience and search.trials):
        return False
    start = len(search.first) + warm_points + methods * method_share(search.trials, methods)
    ended = sorted(
        (trial for trial in ledger.records.values() if trial.outcome),
        key=lambda trial: (trial.ended, trial.number),
    )
    idle = [record for record in _since_last_gain(ended, ledger.directions) if record.number >= start]
    return len(idle) >= search.patience and any(trial.outcome == "complete" for trial in ended)


def _since_last_gain(ended: Iterable[TrialRecord], directions: list[str]) -> list[TrialRecord]:
    """Return the trials after the last gain. A trial gains unless an earlier one is as good in all."""
    gains: list[list[float]] = []
    idle: list[TrialRecord] = []
    for record in ended:
        trial_costs = costs(record, directions)
        if record.outcome != "complete" or any(all(map(operator.le, other, trial_costs)) for other in gains):
            idle.append(record)
        else:
            gains.append(trial_costs)
            idle = []
    return idle
