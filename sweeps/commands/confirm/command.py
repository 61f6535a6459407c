"""The `confirm` command. Heavy libraries are imported only once the launch has begun."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from shiftsweep.infra.errors import listed
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.commands.confirm.options import ConfirmOptions
from shiftsweep.sweeps.commands.confirm.queue import ConfirmationQueue
from shiftsweep.sweeps.commands.run import write_report
from shiftsweep.sweeps.config.space import Space, hashable
from shiftsweep.sweeps.execution.launch import launch
from shiftsweep.sweeps.execution.progress import Progress
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.result_types import ConfirmResult
from shiftsweep.sweeps.store.confirmations import (
    CONFIRM,
    Confirmation,
    Design,
    confirmations,
    make_current,
    runs_by_settings,
)
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.verdicts import current_verdict
from shiftsweep.sweeps.wording import counted
from shiftsweep.trainables.config import SHARED_STAGES, predictions_file

if TYPE_CHECKING:
    from shiftsweep.sweeps.execution.driver import Driver


def launch_confirmation(
    request: LaunchRequest, choices: ConfirmOptions, quiet: bool, executor: str | None
) -> ConfirmResult:
    return launch(request, lambda driver: _confirm(driver, choices), executor, quiet)


def _confirm(driver: "Driver", choices: ConfirmOptions) -> ConfirmResult:
    from shiftsweep.sweeps.commands.confirm.judging import judge
    from shiftsweep.sweeps.commands.confirm.scored_rows import with_held_out_rows
    from shiftsweep.sweeps.planning.rescoring import rescore

    search = driver.sweep.ledger = rescore(driver.sweep.ledger, driver.plan, driver.storage)
    spec = driver.plan.spec
    # A run is one of the confirmation's own seeds.
    one_seed = spec.model_copy(update={"search": spec.search.model_copy(update={"seeds": 1})})
    plan = driver.plan = with_held_out_rows(replace(driver.plan, spec=one_seed))
    ledger = search.sibling(CONFIRM)
    confirmation = _asked_for(choices, driver, confirmations(ledger))
    design = confirmation.design
    ledger, storage = ledger or search.create_sibling(CONFIRM), driver.storage.within(CONFIRM)
    unscored = _lacking_added_tests(design, ledger, search.added_tests, storage)
    ledger = ledger.for_space(Space({}, {}, {}), driver.request.retry_failed, unscored)
    ledger = rescore(ledger, plan, storage)
    make_current(ledger, confirmation)
    for study in (ledger, search):
        study.begin_launch(storage.token)

    queue = ConfirmationQueue(ledger, design, keeps_weights=plan.spec.keep > 0)
    progress = Progress(
        driver.console,
        lambda: [ledger.records[number] for number in queue.numbers],
        queue.total,
        list(dict.fromkeys([*plan.space.searched, "seed"])),
        directions=None,
    )
    driver.console.print(_announcement(design))
    with driver.tracking(ledger) as mlflow:
        supervisor = driver.run_trials(ledger, storage, queue, progress, mlflow)
        if queue.has_next:
            raise driver.failure(f"The first {len(supervisor.failures)} runs all failed", ledger, "confirm")
        storage.remove(SHARED_STAGES)  # Nothing else has these seeds.
        result = judge(confirmation, plan, search, ledger, storage)
        if (looks := sum(bool(earlier.result) for earlier in confirmations(ledger)[:-1]) + 1) > 1:
            result["notices"].append(
                f"These test sets have served {looks} confirmations, and the p-values allow for only one."
            )
        make_current(ledger, confirmation.model_copy(update={"result": result}))
    report = write_report(driver, to_mlflow=mlflow.is_up_to_date)
    if not result["comparisons"]:
        raise driver.failure(
            "Fewer than two seeds completed for both a finalist and the baseline", ledger, "confirm"
        )
    return cast(ConfirmResult, {**(current_verdict(search, ledger) or {}), "report": report})


def _lacking_added_tests(design: Design, ledger: Ledger, added: Sequence[str], storage: Storage) -> set[int]:
    """Return the completed runs that `evaluate` could not score, for having kept no weights."""
    known, lacking = runs_by_settings(ledger), set()
    domains = [domain for domain in design.domains if domain in added and design.split == "test"]
    for params in design.runs():
        run = known.get(hashable(params))
        if not (run and run.outcome == "complete"):
            continue
        if not all(storage.has(predictions_file(run.number, "test", domain)) for domain in domains):
            lacking.add(run.number)
    return lacking


def _announcement(design: Design) -> str:
    finalists = listed(matchup.finalist.name for matchup in design.matchups)
    opponents = listed(dict.fromkeys(matchup.baseline.name for matchup in design.matchups))
    if any(matchup.control for matchup in design.matchups):
        opponents += " and a matched control for each method"
    primary, split = design.matchups[0], design.split.replace("_", "-")
    return (
        f"Confirming {finalists} against {opponents}, on {counted(len(design.seeds), 'fresh seed')}. "
        f"The primary comparison is the {split} {design.metric} of {primary.finalist.name} "
        f"on {listed(primary.targets)}."
    )


def _asked_for(choices: ConfirmOptions, driver: "Driver", earlier: list[Confirmation]) -> Confirmation:
    """Return the confirmation to run. Without flags, that is an unfinished one, or the latest to retry."""
    from shiftsweep.sweeps.commands.confirm.finalists import design_confirmation

    if earlier and choices == ConfirmOptions():
        latest = earlier[-1]
        if driver.request.retry_failed or not latest.result:
            if not latest.is_migrated:
                return latest.model_copy(update={"result": None})
            # Its runs are reused, and its finalists get their matched controls.
            matchups = latest.design.matchups
            finalists = [matchup.finalist.trial for matchup in matchups if matchup.finalist.trial is not None]
            choices = ConfirmOptions(
                trials=finalists, against=matchups[0].baseline.trial, seeds=len(latest.design.seeds)
            )
    confirmation = design_confirmation(choices, driver.plan, driver.sweep.ledger, driver.sweep.manifest)
    return confirmation.model_copy(update={"added_tests": driver.sweep.ledger.added_tests})
