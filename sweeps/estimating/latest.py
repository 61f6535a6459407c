"""The best estimate that there is of a trial's score on each unlabelled target."""

from contextlib import suppress
from typing import Any

from shiftsweep.analysis.estimates.estimate import Options
from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.estimating.label_free import can_estimate, label_free_entries
from shiftsweep.sweeps.estimating.request import EstimateOptions
from shiftsweep.sweeps.estimating.with_labels import PPI, sweep_summary
from shiftsweep.sweeps.store.analyses import load_analysis
from shiftsweep.sweeps.store.label_samples import load_sample
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep

_QUICK = EstimateOptions((), {}, (), {}, Options("accuracy", resamples=0, ridge=0), embedding="none")
_PROXY_TRIALS = 10


def estimates_of(sweep: Sweep, record: TrialRecord) -> list[dict[str, Any]]:
    """Take each from a sample's labels, or from the last `estimate`, or else from its quick estimators."""
    domains = [part.domain for part in sweep.manifest.data.parts if part.split == "unlabelled"]
    label_free = _label_free(sweep, record) if domains else {}
    estimates = []
    for domain in domains:
        if estimate := _with_labels(sweep, record, domain) or label_free.get(domain):
            estimates.append({"trial": record.number, "domain": domain, **estimate})
    return estimates


def _label_free(sweep: Sweep, record: TrialRecord) -> dict[str, dict[str, Any]]:
    saved = load_analysis(sweep.folder, "estimate")
    entries = []
    if saved and saved["metric"] == "accuracy":
        # Without a margin, an entry's interval is one of version 0.1, which left out the shift.
        entries = [
            entry for entry in saved["targets"] if entry["trial"] == record.number and entry.get("margin")
        ]
    if not entries and can_estimate(record):
        with suppress(InputError):  # A report is written even if predictions have been deleted.
            entries = label_free_entries(sweep, [record], _QUICK, [])
    by_domain = {}
    for entry in entries:
        if entry["split"] == "unlabelled":
            lead = entry["estimates"][entry["lead"]]
            ends = {key: lead[key] for key in ("value", "low", "high")}
            by_domain[entry["domain"]] = {"estimator": entry["lead"], **ends, "labels": 0}
    return by_domain


def _with_labels(sweep: Sweep, record: TrialRecord, domain: str) -> dict[str, Any] | None:
    with suppress(InputError):
        if (stored := load_sample(sweep, domain)) and stored.labels:
            others = [other for other in sweep.completed[:_PROXY_TRIALS] if other.number != record.number]
            summary = sweep_summary(sweep, domain, stored, [record, *others])
            metric = next(iter(summary["to_halve"]))
            if estimate := summary["scores"][0][metric]:
                basis = {"estimator": summary.get("estimator", PPI), "labels": summary["labelled"]}
                return {**basis, **estimate} | ({} if metric == "accuracy" else {"metric": metric})
    return None
