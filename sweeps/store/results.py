"""The results of a sweep so far, as `run` and `status` return them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from shiftsweep.infra.errors import WorkFailed, listed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.config.arms import arms_of
from shiftsweep.sweeps.store.confirmations import confirmations
from shiftsweep.sweeps.store.groups import weighted_groups
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.paths import REPORT
from shiftsweep.sweeps.store.patience import has_stalled
from shiftsweep.sweeps.store.records import (
    TrialRecord,
    best_trial,
    in_keeping_order,
    pareto_trials,
    rank_recipes,
)
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.store.verdicts import current_verdict
from shiftsweep.trainables.config import KEPT_EPOCH, SCORED_SPLITS, trial_folder

if TYPE_CHECKING:
    import pandas as pd

State = Literal["running", "complete", "failed", "interrupted"]

OUT_OF_TIME = "The sweep has used up `search.time_limit`. Raise that and `run` it again to carry on."


@dataclass(frozen=True)
class Results:
    """The results of a sweep. Its attributes are the keys that `status --json` prints."""

    name: str
    folder: str
    state: State
    best: int | None  # This is a trial's number.
    objectives: Sequence[str]
    directions: Sequence[str]
    select_on: str | Sequence[str]
    searched: Sequence[str]
    planned_trials: int
    seeds: int  # Each trial's objective is the mean of this many seeds.
    notices: Sequence[str]
    tracking_uri: str
    experiment_id: str | None
    confirmation: Mapping[str, Any] | None  # An unfinished one has only a `state`.
    report: str | None
    time: Mapping[str, float]  # These are the seconds of the latest launch, by activity.
    _trials: Sequence[Mapping[str, Any]] = field(repr=False)

    @property
    def trials(self) -> "pd.DataFrame":
        """A data frame with a row for each trial, and a column for each hyperparameter and metric."""
        import pandas as pd

        rows = [
            {key: value for key, value in trial.items() if key not in ("params", "metrics", "usage")}
            | {**trial["params"], **trial["metrics"]}
            for trial in self._trials
        ]
        return pd.DataFrame(rows or {"number": [], "state": []}).set_index("number")

    @property
    def scores(self) -> "pd.DataFrame":
        """A data frame with a row for each completed trial, split, domain and metric."""
        import pandas as pd

        rows = [
            (trial["number"], *parts, value)
            for trial in self._trials
            if trial["state"] == "complete"
            for name, value in trial["metrics"].items()
            if (parts := score_parts(name))
        ]
        return pd.DataFrame(rows, columns=["trial", "split", "domain", "metric", "value"])

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {entry.name.lstrip("_"): getattr(self, entry.name) for entry in fields(self)}


class SweepFailed(WorkFailed):
    def __init__(self, message: str, results: Results) -> None:
        super().__init__(message)
        self.results = results


def score_parts(metric_name: str) -> tuple[str, str, str] | None:
    """Return the split, domain and metric in a score's name. A domain's name may contain a slash."""
    split, _, rest = metric_name.partition("/")
    domain, _, metric = rest.rpartition("/")
    return (split, domain, metric) if split in SCORED_SPLITS else None


def sweep_state(ledger: Ledger, manifest: Manifest, live: bool) -> State:
    if live:
        return "running"
    outcomes = {record.outcome for record in ledger.records.values()}
    if _is_out_of_time(ledger, manifest):
        return "complete" if "complete" in outcomes else "failed"
    if "failed" in outcomes and not outcomes & {None, "complete"}:
        return "failed"
    return "interrupted" if has_more(ledger, manifest) else "complete"


def has_more(ledger: Ledger, manifest: Manifest) -> bool:
    records = ledger.records.values()
    has_room = len(records) < manifest.config.search.trials and not _has_stalled(ledger, manifest)
    return has_room or not all(record.outcome for record in records)


def _is_out_of_time(ledger: Ledger, manifest: Manifest) -> bool:
    limit = manifest.config.search.time_limit
    return bool(limit and ledger.seconds >= limit and has_more(ledger, manifest))


def _has_stalled(ledger: Ledger, manifest: Manifest) -> bool:
    arms = arms_of(manifest.config.distribution)
    return has_stalled(ledger, manifest.config.search, len(arms), len(manifest.warm_points))


def _early_ending(ledger: Ledger, manifest: Manifest) -> list[str]:
    if len(ledger.records) < manifest.config.search.trials and not has_more(ledger, manifest):
        return ["The search has stopped improving. Raise `search.patience` and `run` it again to carry on."]
    return [OUT_OF_TIME] if _is_out_of_time(ledger, manifest) else []


def read_results(folder: Path) -> Results:
    sweep = Sweep.open(folder)
    # The lock is checked before the ledger is read, or a driver that ends in between would look interrupted.
    return compute_results(sweep, live=sweep.paths.has_driver())


def compute_results(sweep: Sweep, live: bool) -> Results:
    manifest, paths, ledger = sweep.manifest, sweep.paths, sweep.ledger
    search, directions = manifest.config.search, ledger.directions
    confirming = sweep.confirmation_ledger
    is_confirming = live and confirming is not None and confirming.launch == ledger.launch
    live = live and not is_confirming
    live_launch = ledger.launch if live else None
    confirmation = current_verdict(ledger, confirming)
    if not confirmation and confirmations(confirming):
        confirmation = {"state": "running" if is_confirming else "interrupted"}
    records = list(ledger.records.values())
    recipes = rank_recipes(records, directions)
    order = [record for trials in recipes for record in trials]
    best = best_trial(records, directions)
    front = pareto_trials(recipes, directions)
    ranks = {record.number: rank for rank, record in enumerate(order, start=1)}
    replicates = {trials[0].recipe: sorted(record.number for record in trials) for trials in recipes}
    kept = {record.number for record in in_keeping_order(records, directions)[: manifest.config.keep]}
    experiment_id, run_ids = paths.run_ids()
    test_domains = [part.domain for part in manifest.data.parts if part.split == "test"]
    sources = {domain for record in records for domain in record.trained_on}

    def stored(record: TrialRecord, part: str, is_expected: bool) -> str | None:
        """Return where a part of a trial is. A remote storage is not asked, so that `status` stays quick."""
        location = paths.storage.location(trial_folder(record.number, part))
        is_there = Path(location).exists() if paths.storage.is_local else is_expected
        return without_passwords(location) if record.outcome == "complete" and is_there else None

    def on_targets(record: TrialRecord) -> dict[str, Any]:
        targets = target_domains(test_domains, sources, record.trained_on) if record.number in ranks else []
        scores = [record.metrics.get(f"test/{domain}/{search.objective[0]}") for domain in targets]
        finite = [score for score in scores if score is not None]
        return {"targets": targets, "test": fmean(finite) if finite and finite == scores else None}

    trials = [
        {
            "number": record.number,
            "state": record.state(live_launch),
            "rank": ranks.get(record.number),
            "agreement": record.agreement,
            "pareto": record.number in front,
            "progress": record.progress,
            "kept_epoch": record.metrics.get(KEPT_EPOCH),
            "reason": record.reason,
            "run_id": run_ids.get(str(record.number)),
            "weights": stored(record, "model", record.number in kept),
            "predictions": stored(record, "predictions", is_expected=True),
            "replicates": replicates[record.recipe] if record.number in ranks else [],
            **on_targets(record),
            "trained_on": list(record.trained_on),
            "adapted_to": list(record.adapted_to),
            "groups": weighted_groups(record),
            "usage": dict(record.usage),
            "params": dict(record.params),
            "metrics": record.metrics,
        }
        for record in records
    ]
    notices = list(manifest.notices)
    for record in [best] if best else order:
        notices += record.notices
    notices += _early_ending(ledger, manifest) + mixed_versions(records)
    notices += _rescored_on_one_seed(ledger, search.seeds) + _untried_methods(manifest, records)
    if search.select_on == "unlabelled" and order and not live:
        notices += _too_few_votes(order)
    return Results(
        name=manifest.config.name,
        folder=str(paths.folder),
        state=sweep_state(ledger, manifest, live),
        best=best.number if best else None,
        objectives=search.objective,
        directions=directions,
        select_on=search.select_on,
        searched=manifest.searched,
        seeds=search.seeds,
        planned_trials=max(search.trials, len(records)),
        notices=list(dict.fromkeys(notices)),
        tracking_uri=without_passwords(paths.tracking_uri),
        experiment_id=experiment_id,
        confirmation=confirmation,
        report=str(report) if (report := paths.folder / REPORT).exists() else None,
        time=ledger.time_spent,
        _trials=trials,
    )


def mixed_versions(records: Sequence[TrialRecord]) -> list[str]:
    seen: dict[str, set[str]] = {}
    for record in records:
        for name, versions in record.versions.items():
            seen.setdefault(name, set()).update(versions)
    mixed = [name for name, versions in seen.items() if len(versions) > 1]
    if not mixed:
        return []
    return [f"Trials ran on different versions of: {listed(mixed)}. MLflow's tags say which."]


def _rescored_on_one_seed(ledger: Ledger, seeds: int) -> list[str]:
    if seeds == 1 or not ledger.rescored_trials:
        return []
    return [
        f"These trials were ranked again when the search space grew, and on one seed, not {seeds}: "
        f"{listed(ledger.rescored_trials)}. Their objectives are noisier than the others'."
    ]


def _too_few_votes(completed: Sequence[TrialRecord]) -> list[str]:
    passing = sum(record.agreement is not None for record in completed)
    if passing >= 3:
        return []
    return [
        f"Agreement needs three trials that pass its guard, and {passing} of {len(completed)} do, so the "
        "objective on the sources has chosen the best."
    ]


def _untried_methods(manifest: Manifest, records: Sequence[TrialRecord]) -> list[str]:
    methods = manifest.config.distribution("method").extremes
    tried = {record.params.get("method") for record in records}
    untried = [method for method in methods if method not in tried]
    is_full = len(records) >= manifest.config.search.trials and all(record.params for record in records)
    return [f"No trial has used the method {listed(untried)}. Raise `trials`."] if untried and is_full else []


def target_domains(
    test_domains: Sequence[str], sources_of_sweep: Collection[str], own_sources: Collection[str]
) -> list[str]:
    """Return the test domains that no trial was trained on, so that all trials are scored on the same ones.

    Failing that, return those outside `own_sources`, and if every one of them was trained on, all.
    """
    for sources in (sources_of_sweep, own_sources):
        if unseen := [domain for domain in test_domains if domain not in sources]:
            return unseen
    return list(test_domains)
