"""A sweep's latest verdict, held against what its search has found since."""

from typing import Any

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.confirming.design import Confirmation, confirmations, runs_by_settings
from shiftsweep.sweeps.search.arms import arm_of, is_plain
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import ranked
from shiftsweep.sweeps.search.space import frozen


def current_result(search: Ledger, confirming: Ledger | None) -> dict[str, Any] | None:
    """Return the latest confirmation's result, with `outdated` and the reasons for it among its notices."""
    stored = confirmations(confirming)
    if not (confirming and stored and stored[-1].result):
        return None
    latest, result = stored[-1], stored[-1].result
    reasons = []
    if newer := _newer_leaders(latest, search, confirming):
        reasons.append(f"the search has since found a better trial than it compared ({listed(newer)})")
    if latest.is_migrated:
        if not all(is_plain(matchup.finalist.params) for matchup in latest.design.matchups):
            reasons.append("it had no matched control, so it cannot tell a method from its hyperparameters")
        trained = {domain for run in confirming.records.values() for domain in run.trained_on}
        if 0 < len(trained.intersection(latest.design.domains)) < len(latest.design.domains):
            reasons.append("its mean includes domains that were trained on")
    notices = result["notices"]
    if reasons:
        notices = [
            f"This verdict is outdated: {', and '.join(reasons)}. Run `shiftsweep confirm` again.",
            *notices,
        ]
    return result | {"outdated": bool(reasons), "notices": notices}


def _newer_leaders(confirmation: Confirmation, search: Ledger, confirming: Ledger) -> list[str]:
    """Name the trials that ended later, and are now the best of all or the best of a compared method."""
    design = confirmation.design
    chosen_at = confirmation.chosen_at
    if chosen_at is None:
        runs = runs_by_settings(confirming)
        chosen_at = max(runs[frozen(params)].started for params in design.runs())
    order = ranked(search.records.values(), search.directions)
    leaders = {arm_of(record.params): record for record in reversed(order)}
    arms = {arm_of(recipe.params) for recipe in design.recipes}
    compared = {frozen(recipe.params) for recipe in design.recipes}
    return [
        f"trial {record.number}"
        for arm, record in leaders.items()
        if (arm in arms or record is order[0])
        and (record.ended or 0) > chosen_at
        and record.recipe not in compared
    ]
