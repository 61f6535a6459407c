"""Estimates for a sweep's unlabelled domains, and each estimator's errors on the labelled ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from shiftsweep.analysis.estimates.back_test import errors_of
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.sweeps.commands.estimate.label_files import Budget, require_sample_metric
from shiftsweep.sweeps.commands.estimate.sweep_labels import spend_budget
from shiftsweep.sweeps.config.arms import has_class_shares
from shiftsweep.sweeps.estimating.label_free import can_estimate, label_free_entries
from shiftsweep.sweeps.estimating.request import EstimateOptions
from shiftsweep.sweeps.estimating.with_labels import PPI, Json, lead_with_ppi, sweep_summary
from shiftsweep.sweeps.result_types import EstimateResult, SampleResult
from shiftsweep.sweeps.store.analyses import save_analysis
from shiftsweep.sweeps.store.label_samples import load_sample
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.plots import places_with

_MOST_TRIALS = 50


def estimate_sweep(
    folder: Path, request: EstimateOptions, top: int, budget: Budget, domain: str | None
) -> EstimateResult | SampleResult:
    sweep = Sweep.open(folder)
    if request.columns:
        raise InputError(
            "--slices names columns of files, and a sweep keeps only its texts. Use --regex or --functions."
        )
    if not 1 <= top <= _MOST_TRIALS:
        raise InputError(f"--top is {top}, but must be from 1 to {_MOST_TRIALS}.")
    metric = _metric(sweep, request.options.metric, bool(budget.labels))
    if (budget.sample or budget.labels) and (drawn := spend_budget(sweep, budget, domain)):
        return drawn
    warnings: list[str] = []
    if corrected := [
        record.number for record in sweep.require_completed() if has_class_shares(record.params)
    ]:
        warnings.append(
            f"Trials with `class_shares` cannot be estimated without labels ({listed(corrected)}), as their "
            "predictions on the sources are from before the correction."
        )
    with quietly():
        records = list(filter(can_estimate, sweep.completed))[:top]
        entries = label_free_entries(sweep, records, request, warnings)
    errors = errors_of(entries)
    summaries = _summaries(sweep, sweep.completed[:top])
    _add_ppi(entries, summaries, sweep, metric)
    if not entries:
        raise _nothing_to_estimate(sweep, warnings)
    order = [record.number for record in sweep.completed]
    # A target with labels comes first, since its estimate is the one to go by.
    entries.sort(key=lambda e: (order.index(e["trial"]), e["split"] != "unlabelled", e["lead"] != PPI))
    result = {
        "metric": metric,
        "lead": entries[0]["lead"],
        "estimates": entries[0]["estimates"],
        "targets": entries,
        "errors": errors,
        "labels": summaries,
        "earlier": [test.estimate for test in sweep.manifest.added_tests.values() if test.estimate],
        "warnings": list(dict.fromkeys(warnings)),
    }
    save_analysis(folder, "estimate", result)
    return cast(EstimateResult, result)


def _metric(sweep: Sweep, written: str, has_new_labels: bool) -> str:
    """For a task that has no accuracy, that default stands for its first metric."""
    names = [metric.name for metric in sweep.task_spec.sample_metrics]
    if names and written == "accuracy":
        return names[0]
    if names or has_new_labels:
        require_sample_metric(written, names)
    return written


def _summaries(sweep: Sweep, records: Sequence[TrialRecord]) -> list[Json]:
    summaries = []
    for part in sweep.manifest.data.parts:
        stored = load_sample(sweep, part.domain) if part.split == "unlabelled" else None
        if stored and stored.labels:
            summaries.append(sweep_summary(sweep, part.domain, stored, records))
    return summaries


def _add_ppi(entries: list[Json], summaries: Sequence[Json], sweep: Sweep, metric: str) -> None:
    """Add `ppi` to the entries. It needs no source, so it also covers trials that have none yet."""
    by_place = {(entry["trial"], entry["split"], entry["domain"]): entry for entry in entries}
    for summary in summaries:
        for scores in summary["scores"]:
            if not scores.get(metric):
                continue
            place = (scores["trial"], "unlabelled", summary["domain"])
            if place not in by_place:
                by_place[place] = _empty_entry(sweep, scores["trial"], summary["domain"])
                entries.append(by_place[place])
            lead_with_ppi(by_place[place], scores[metric], summary.get("estimator", PPI))


def _empty_entry(sweep: Sweep, trial: int, domain: str) -> dict[str, Any]:
    (part,) = (part for part in sweep.manifest.data.parts if part.name == f"unlabelled/{domain}")
    sources = list(sweep.ledger.records[trial].trained_on)
    bounds = None if sweep.task_spec.sample_metrics else [0, 1]
    return {
        **{"trial": trial, "sources": sources, "split": "unlabelled", "domain": domain},
        **{"estimates": {}, "margin": None, "bounds": bounds, "back_tested_on": 0, "truth": None},
        **{"rows": {"source": 0, "target": part.rows}, "warnings": []},
        **{"slices": [], "unsupported_share": 0.0, "moment_gap": None},
    }


def _nothing_to_estimate(sweep: Sweep, warnings: Sequence[str]) -> InputError:
    best = sweep.completed[0]
    if sweep.task_spec.sample_metrics:
        return InputError(
            f"A score of the task {sweep.config.task} can be estimated only from labels, and enough of them. "
            "Draw rows of an unlabelled split with --sample, label them, and give them to --labels."
        )
    if best.objectives and not places_with("ece", best.metrics):
        return InputError(
            f"The task {sweep.config.task} predicts no classes, choices or answers, so its score cannot be "
            "estimated from its confidence. Use a test split."
        )
    return InputError(
        f"{sweep.folder} has nothing to estimate. {' '.join(warnings)} It needs a source with a validation "
        "split, and an unlabelled split or another domain's test split. Or label some rows: see --sample."
    )
