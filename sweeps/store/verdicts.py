"""A sweep's latest verdict, and whether the search has outdated it."""

from typing import Any

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.config.arms import arm_of, is_plain
from shiftsweep.sweeps.config.space import hashable
from shiftsweep.sweeps.store.confirmations import Confirmation, Design, confirmations
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord, rank_trials


def current_verdict(search: Ledger, confirming: Ledger | None) -> dict[str, Any] | None:
    """Return the latest confirmation's result, with `outdated` and the reasons for it among its notices."""
    stored = confirmations(confirming)
    if not (confirming and stored and stored[-1].result):
        return None
    latest, result = stored[-1], stored[-1].result
    reasons = _flaws(latest.design, confirming) if latest.is_migrated else []
    if newer := _newer_leaders(latest, search):
        reasons.insert(0, f"the search now has a better trial than it compared ({listed(newer)})")
    if added := [domain for domain in search.added_tests if domain not in latest.added_tests]:
        reasons.append(f"the sweep has since got a test split of {listed(added)}")
    notices = result["notices"]
    if reasons:
        outdated = f"This verdict is outdated: {', and '.join(reasons)}. Run `shiftsweep confirm` again."
        notices = [outdated, *notices]
    return result | {"split": latest.design.split, "outdated": bool(reasons), "notices": notices}


def leading_trials(design: Design, search: Ledger) -> list[TrialRecord]:
    """Return the search's best trial, and its best for each method and sources that the design compares."""
    order = rank_trials(search.records.values(), search.directions)
    compared = {(arm_of(recipe.params), hashable(recipe.params["sources"])) for recipe in design.recipes}
    leaders: dict[object, TrialRecord] = {}
    for record in order:
        kind = arm_of(record.params), hashable(record.params["sources"])
        if kind in compared or record is order[0]:
            leaders.setdefault(kind, record)
    return list(leaders.values())


def _newer_leaders(confirmation: Confirmation, search: Ledger) -> list[str]:
    known = {hashable(recipe.params) for recipe in confirmation.design.recipes}
    known |= {search.records[number].recipe for number in confirmation.leaders}
    leaders = leading_trials(confirmation.design, search)
    return [f"trial {record.number}" for record in leaders if record.recipe not in known]


def _flaws(design: Design, confirming: Ledger) -> list[str]:
    """Return what is wrong with a verdict that version 0.1 has stored."""
    flaws, runs = [], confirming.records.values()
    if not all(is_plain(matchup.finalist.params) for matchup in design.matchups):
        flaws.append("it had no matched control, so it cannot tell a method from its hyperparameters")
    trained = {domain for run in runs for domain in run.trained_on}
    if 0 < len(trained.intersection(design.domains)) < len(design.domains):
        flaws.append("its mean includes domains that were trained on")
    is_language_model = any(name.endswith("/bits_per_byte") for run in runs for name in run.metrics)
    models = {recipe.params["model"] for recipe in design.recipes}
    if is_language_model and design.metric != "bits_per_byte" and len(models) > 1:
        flaws.append("it scored by the token, which is no common unit if the models' tokenisers differ")
    return flaws
