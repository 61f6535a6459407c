"""A warm start, which takes the params of an earlier sweep's best trials, and none of its scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.files import user_path
from shiftsweep.sweeps.config.distributions import Distribution, Range
from shiftsweep.sweeps.config.enqueued import sample_with
from shiftsweep.sweeps.config.space import CHOICE, Params, Space
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.portable import cache_portable_sweep
from shiftsweep.sweeps.store.records import rank_trials
from shiftsweep.sweeps.store.sweep import Sweep

_POINTS = 4
_NOT_CARRIED_OVER = ("seed", CHOICE)  # A seed is luck, and a group's index means something else here.


def earlier_ledger(written: str, base: Path) -> Ledger:
    folder = (
        cache_portable_sweep(written) if "://" in written else base / user_path(written.replace("\\", "/"))
    )
    return Sweep.open(folder).ledger


def warm_points(earlier: Ledger, space: Space) -> list[Params]:
    """Return the searched hyperparameters that carry over from each of the best trials, best first."""
    if not (
        best := [
            trial for trial in rank_trials(earlier.records.values(), earlier.directions) if trial.objectives
        ]
    ):
        raise InputError("that sweep has no completed trial with an objective. Resume it, or name another.")
    carried: list[Params] = []
    for record in best:
        params = max((_carried_over(record.params, group, space) for group in space.plain), key=len)
        if params and params not in carried and len(carried) < _POINTS:
            carried.append(params)
    if not carried:
        raise InputError(
            f"that sweep has no value for what this one searches ({listed(space.searched) or 'nothing'}). "
            "Name another, or remove the key."
        )
    return carried


def _carried_over(params: Mapping[str, Any], group: Space, space: Space) -> Params:
    # Another group's model is no guide to this one's settings.
    if params["model"] in space.candidates("model") and params["model"] not in group.candidates("model"):
        return {}
    enqueued = {
        name: _nearest(params[name], group.dimensions[name])
        for name in space.searched
        if name in params and name in group.dimensions and name not in _NOT_CARRIED_OVER
    }
    sampled = sample_with(enqueued, group, lambda _name, values: values.extremes[0])
    return {name: value for name, value in enqueued.items() if name in sampled and sampled[name] == value}


def _nearest(value: Any, distribution: Distribution) -> Any:
    if not (isinstance(distribution, Range) and type(value) in (int, float)):
        return value
    return min(max(value, distribution.low), distribution.high)
