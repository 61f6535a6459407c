"""A launch that confirms."""

from dataclasses import replace
from typing import Any

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.confirming.choices import Choices
from shiftsweep.sweeps.confirming.choosing import choose
from shiftsweep.sweeps.confirming.design import CONFIRM, Confirmation, confirmations, make_current
from shiftsweep.sweeps.confirming.judging import judge
from shiftsweep.sweeps.confirming.roster import Roster
from shiftsweep.sweeps.launch.driver import Driver
from shiftsweep.sweeps.launch.progress import Progress
from shiftsweep.sweeps.search.space import Space
from shiftsweep.sweeps.wording import counted


def confirm(driver: Driver, choices: Choices) -> dict[str, Any]:
    search, spec = driver.ledger, driver.plan.spec
    # A run is one of the confirmation's own seeds.
    one_seed = spec.model_copy(update={"search": spec.search.model_copy(update={"seeds": 1})})
    plan = driver.plan = replace(driver.plan, spec=one_seed)
    ledger = search.sibling(CONFIRM)
    confirmation = _asked_for(choices, driver, confirmations(ledger))
    design = confirmation.design
    ledger = (ledger or search.create_sibling(CONFIRM)).adapted(
        Space({}, {}, {}), driver.request.retry_failed
    )
    make_current(ledger, confirmation)
    storage = driver.storage.within(CONFIRM)
    for study in (ledger, search):
        study.begin_launch(storage.token)

    roster = Roster(ledger, design, keeps_weights=plan.spec.keep > 0)
    progress = Progress(
        driver.console,
        lambda: [ledger.records[number] for number in roster.numbers],
        roster.total,
        list(dict.fromkeys([*plan.space.searched, "seed"])),
        directions=None,
    )
    names = listed(recipe.name for recipe in design.finalists)
    driver.console.print(
        f"Confirming {names} against {design.baseline.name}, on {counted(len(design.seeds), 'fresh seed')}. "
        f"The primary comparison is the mean test {design.metric} of {design.finalists[0].name}."
    )
    with driver.mirrored(ledger):
        supervisor = driver.work_through(ledger, storage, roster, progress)
        if roster.has_next:
            raise driver.failure(f"The first {len(supervisor.failures)} runs all failed", ledger, "confirm")
        result = judge(confirmation, plan, search, ledger, storage)
        if (looks := sum(bool(each.result) for each in confirmations(ledger)[:-1]) + 1) > 1:
            result["notices"].append(
                f"These test sets have served {looks} confirmations, and the p-values allow for only one."
            )
        make_current(ledger, confirmation.model_copy(update={"result": result}))
    report = driver.write_report()
    if not result["comparisons"]:
        raise driver.failure(
            "Fewer than two seeds completed for both a finalist and the baseline", ledger, "confirm"
        )
    return {**result, "report": report}


def _asked_for(choices: Choices, driver: Driver, earlier: list[Confirmation]) -> Confirmation:
    """Without flags, an unfinished confirmation is carried on, and the latest one is retried."""
    if earlier and choices == Choices():
        latest = earlier[-1]
        if driver.request.retry_failed or not latest.result:
            return latest.model_copy(update={"result": None})
    return choose(choices, driver.plan, driver.ledger, driver.manifest)
