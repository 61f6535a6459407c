"""What a sweep's labelled domains say of its estimators, whose errors there are known.

An entry is one trial's estimates on one target. Array names end in their shape: D domains, E estimators.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import stdtrit

from shiftsweep.analysis.estimates.estimate import RANKING
from shiftsweep.analysis.estimates.margins import set_intervals, share_gap
from shiftsweep.analysis.metrics.forecasts import Floats

LEAST_DOMAINS = 5

Entry = dict[str, Any]


def back_test(entries: Sequence[Entry]) -> None:
    """Take each entry's lead and margin from its trial's errors on the other domains, if there are enough."""
    by_trial = defaultdict(list)
    for entry in entries:
        by_trial[entry["trial"]].append(entry)
    for of_trial in by_trial.values():
        _back_test_trial(of_trial)


def _back_test_trial(entries: Sequence[Entry]) -> None:
    names = [name for name in RANKING if all(_value(entry, name) is not None for entry in entries)]
    known = [entry for entry in entries if entry["truth"] is not None and entry["margin"]]
    domains_D = np.array([entry["domain"] for entry in known])
    # Errors count in units of the measured margin, so that a margin still grows with the signs of shift.
    errors_DE = np.array(
        [[(_value(entry, name) - entry["truth"]) / entry["margin"] for name in names] for entry in known]
    )
    gaps_D = np.array([_gap(entry, names) for entry in known])
    for entry in entries if len(known) >= LEAST_DOMAINS else ():
        is_other_D = domains_D != entry["domain"]
        others_DE = np.abs(errors_DE[is_other_D])
        if len(others_DE) < LEAST_DOMAINS:
            continue
        lead, scale = names[others_DE.sum(axis=0).argmin()], _scale(others_DE)
        if _gap(entry, names) > gaps_D[is_other_D].max():  # It is unlike them, so they can only warn.
            lead, scale = entry["lead"], max(scale, 1)
        set_intervals(entry, lead, scale * entry["margin"])
        entry["back_tested_on"] = len(others_DE)


def _gap(entry: Entry, names: Sequence[str]) -> float:
    return share_gap({name: _value(entry, name) for name in names})


def _scale(errors_DE: Floats) -> float:
    """Return the 95% prediction limit of the error, where each domain's estimator is chosen without it."""
    chosen_D = (errors_DE.sum(axis=0) - errors_DE).argmin(axis=1)
    errors_D = errors_DE[np.arange(len(errors_DE)), chosen_D]
    count = len(errors_D)
    return float(stdtrit(count - 1, 0.975) * np.sqrt(np.mean(errors_D**2) * (1 + 1 / count)))


def _value(entry: Entry, name: str) -> Any:
    return entry["estimates"].get(name, {}).get("value")


def errors_of(entries: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return each estimator's errors, best first. Those that often give no number come last."""
    known, errors = [entry for entry in entries if entry["truth"] is not None], {}
    for name in RANKING:
        cases = [(entry["estimates"].get(name, {}), entry["truth"]) for entry in known]
        if given := [(case, truth) for case, truth in cases if case.get("value") is not None]:
            misses = [abs(case["value"] - truth) for case, truth in given]
            held = fmean(case["low"] <= truth <= case["high"] for case, truth in given)
            errors[name] = {"mean": fmean(misses), "max": max(misses), "held": held, "n": len(given)}
    return dict(sorted(errors.items(), key=lambda item: (item[1]["n"] < 0.9 * len(known), item[1]["mean"])))
