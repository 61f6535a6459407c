"""How long a search's start is, and when it has ended. It needs only the ledger and the stored sweep file."""

import math
import operator
from collections.abc import Iterable

from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord, costs

_LARGEST_SHARE = 10


def random_trials(searched: int) -> int:
    """Optuna's ten would leave a small sweep no guided ones."""
    return min(10, max(4, searched))


def method_share(trials: int, methods: int) -> int:
    """The trials that each method gets in turn, before the sampler may favour one."""
    return min(_LARGEST_SHARE, math.ceil(trials / (2 * methods))) if methods > 1 else 0


def has_stalled(ledger: Ledger, search: SearchSpec, methods: int, warm_points: int) -> bool:
    """Whether `patience` has run out. Only the trials that the sampler alone has chosen use it up."""
    if not (search.patience and search.trials):
        return False
    start = len(search.first) + warm_points + methods * method_share(search.trials, methods)
    ended = sorted((it for it in ledger.records.values() if it.outcome), key=lambda it: (it.ended, it.number))
    idle = [record for record in _since_last_gain(ended, ledger.directions) if record.number >= start]
    return len(idle) >= search.patience and any(it.outcome == "complete" for it in ended)


def _since_last_gain(ended: Iterable[TrialRecord], directions: list[str]) -> list[TrialRecord]:
    """A trial gains if no earlier one is as good on every objective."""
    gains: list[list[float]] = []
    idle: list[TrialRecord] = []
    for record in ended:
        own = costs(record, directions)
        if record.outcome != "complete" or any(all(map(operator.le, other, own)) for other in gains):
            idle.append(record)
        else:
            gains.append(own)
            idle = []
    return idle
