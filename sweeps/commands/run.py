"""A launch that searches."""

from dataclasses import replace

from shiftsweep.sweeps.execution.driver import Driver
from shiftsweep.sweeps.execution.progress import Progress
from shiftsweep.sweeps.planning.rescoring import rescored
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.results import OUT_OF_TIME, Results, SweepFailed, results_of
from shiftsweep.sweeps.store.sweep import Sweep


def search(driver: Driver) -> Results:
    plan = driver.plan
    ledger = driver.ledger.adapted(plan.space, driver.request.retry_failed)
    ledger = driver.ledger = rescored(ledger, plan, driver.storage)
    ledger.begin_launch(driver.storage.token)
    searcher = Searcher(ledger, plan.space, plan.spec.search, plan.spec.keep, plan.warm_points)
    progress = Progress(
        driver.console, ledger.records.values, plan.trials, plan.space.searched, plan.directions
    )
    with driver.mirrored():
        supervisor = driver.work_through(ledger, driver.storage, searcher, progress)
    report = driver.write_report()
    results = replace(results_of(Sweep(driver.manifest, driver.paths), live=False), report=report)
    if results.state == "complete":
        return results
    what = "No trial completed"
    if supervisor.clocks.is_up:
        raise SweepFailed(f"{what}. {OUT_OF_TIME}", results)
    if searcher.has_next:
        what = f"The first {len(supervisor.failures)} trials all failed, so the sweep stopped"
    raise SweepFailed(
        f"{driver.failure(what, ledger, 'resume')}\n"
        "Other settings make another sweep, which needs another `name` or --dir.",
        results,
    )
