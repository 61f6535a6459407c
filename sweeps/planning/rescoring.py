"""Scoring a ledger's trials again, when a launch ranks on other domains or by another metric.

That happens when a sweep gains a choice of sources, or a language model with another tokeniser. A completed
trial has scores on every validation split, so nothing is trained again.
"""

from collections.abc import Sequence

from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.trainables import scoring
from shiftsweep.trainables.config import trial_folder


def rescore(ledger: Ledger, plan: Plan, storage: Storage) -> Ledger:
    """Return a ledger in which every completed trial's objective is that of this plan."""
    basis: dict[str, list[str]] = {}
    if plan.common_validation:
        basis["domains"] = plan.common_validation
    if plan.task.predicts_tokens and len(plan.models) > 1 and plan.spec.search.objective == ["bits_per_byte"]:
        basis["metrics"] = plan.spec.search.objective
    if basis == ledger.basis:
        return ledger
    if plan.spec.search.seeds > 1 or plan.spec.search.select_on == "leave_one_out":
        for number, record in ledger.records.items():
            if not record.outcome:  # Its checkpoints hold the earlier fits' scores on the old basis.
                storage.remove(trial_folder(number, "checkpoints"))
    objectives = {
        number: _objectives(record, plan) for number, record in ledger.records.items() if record.objectives
    }
    return ledger.with_objectives(objectives, plan.spec.search.objective, plan.directions, basis)


def _objectives(record: TrialRecord, plan: Plan) -> Sequence[float]:
    """Return a trial's objectives from its own seed, as only the mean of further seeds was stored."""
    fits = plan.fits(record.params)
    by_domain = []
    for fit in fits:
        split = "validation" if fit is fits[-1] else "held_out"
        for domain in fit.scored_on:
            prefix = f"{split}/{domain}/"
            names = [name for name in record.metrics if name.startswith(prefix)]
            by_domain.append({name.removeprefix(prefix): record.metrics[name] for name in names})
    search = plan.spec.search
    is_worst = search.select_on == "worst_source"
    return [scoring.objective(by_domain, plan.task.metric(metric), is_worst) for metric in search.objective]
