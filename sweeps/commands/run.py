"""The `run` and `resume` commands. Heavy libraries are imported only once the launch has begun."""

from dataclasses import replace
from typing import TYPE_CHECKING

from shiftsweep.sweeps.execution.launch import launch
from shiftsweep.sweeps.execution.progress import Progress
from shiftsweep.sweeps.planning.request import LaunchRequest
from shiftsweep.sweeps.store.results import OUT_OF_TIME, Results, SweepFailed, compute_results

if TYPE_CHECKING:
    from shiftsweep.sweeps.execution.driver import Driver


def launch_search(request: LaunchRequest, quiet: bool, executor: str | None = None) -> Results:
    return launch(request, _search, executor, quiet)


def write_report(driver: "Driver", to_mlflow: bool) -> str | None:
    """Write the report and return its path. The trials are done, so a report that fails is only a note."""
    from shiftsweep.sweeps.reporting.report import report_after_launch

    path, notices = report_after_launch(driver.sweep, to_mlflow)
    for notice in notices:
        driver.console.print(f"Note: {notice}")
    return path


def _search(driver: "Driver") -> Results:
    from shiftsweep.sweeps.planning.fits import possible_sources
    from shiftsweep.sweeps.planning.rescoring import rescore
    from shiftsweep.sweeps.search.searcher import Searcher
    from shiftsweep.sweeps.search.unlabelled import UnlabelledSelection

    plan = driver.plan
    ledger = driver.sweep.ledger.for_space(plan.space, driver.request.retry_failed)
    ledger = driver.sweep.ledger = rescore(ledger, plan, driver.storage)
    ledger.begin_launch(driver.storage.token)
    selection = None
    if plan.spec.search.select_on == "unlabelled":
        row_ids = {part.domain: part.rows["row_id"].to_numpy() for part in plan.selection_text}
        sources = [part.domain for part in possible_sources(plan.space, plan.corpus)]
        validation_rows = sum(len(part.rows) for part in plan.corpus.parts_of("validation", sources))
        selection = UnlabelledSelection(driver.storage, row_ids, validation_rows)
    searcher = Searcher(
        ledger, plan.space, plan.spec.search, plan.spec.keep, plan.warm_points, selection, plan.prior
    )
    progress = Progress(
        driver.console, ledger.records.values, plan.trials, plan.space.searched, plan.directions
    )
    with driver.tracking() as mlflow:
        supervisor = driver.run_trials(ledger, driver.storage, searcher, progress, mlflow)
    report = write_report(driver, to_mlflow=mlflow.is_up_to_date)
    results = replace(compute_results(driver.sweep, live=False), report=report)
    if results.state == "complete":
        return results
    what = "No trial completed"
    if supervisor.clocks.is_out_of_time:
        raise SweepFailed(f"{what}. {OUT_OF_TIME}", results)
    if searcher.has_next:
        what = f"The first {len(supervisor.failures)} trials all failed, so the sweep stopped"
    raise SweepFailed(
        f"{driver.failure(what, ledger, 'resume')}\n"
        "Other settings make another sweep, which needs another `name` or --dir.",
        results,
    )
