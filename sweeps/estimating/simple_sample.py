"""The estimator `sample`, for tasks that predict no single class: the score on a simple random sample."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.metrics.rows import MOST_UNDEFINED, Resamples
from shiftsweep.infra.names import tidy
from shiftsweep.sweeps.store.label_samples import LabelSample
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.tasks.classes import Classes

SAMPLE = "sample"


def sample_classes(sweep: Sweep, domain: str, record: TrialRecord) -> list[str]:
    """Return the labels or types that a trial is scored on in this domain."""
    owner = max((name for name in sweep.config.domains if f"{domain}.".startswith(f"{name}.")), key=len)
    annotates = {tidy(name) for name in sweep.config.model_dump()["domains"][owner].get("annotates") or ()}
    names = Classes(sweep.config.labels or [], sweep.manifest.data.merges).scored_as(
        record.trained_on, domain
    )
    return [name for name in dict.fromkeys(names) if not annotates or tidy(name) in annotates]


def sample_summary(
    sweep: Sweep, domain: str, stored: LabelSample, records: Sequence[TrialRecord]
) -> dict[str, Any]:
    """Return each trial's scores, and its paired differences from the first, with bootstrap intervals."""
    labels = {row: json.loads(label) for row in stored.counted if (label := stored.labels.get(row))}
    resamples, classes = Resamples(np.arange(len(labels)), seed=0), sample_classes(sweep, domain, records[0])
    masked = [name for name in sweep.config.labels or () if name not in classes]
    metrics = sweep.task_spec.sample_metrics
    draws = {}
    for record in records:
        if sample_classes(sweep, domain, record) == classes:
            table = sweep.predictions(record.number, "unlabelled", domain).take(list(labels))
            table = table.append_column("label", pa.array(list(labels.values())))
            predictions = Predictions(table.append_column("masked", pa.array([masked] * len(labels))))
            draws[record.number] = {metric.name: metric.scores(predictions, resamples) for metric in metrics}

    first, scores, differences = records[0].number, [], []
    for number, by_metric in draws.items():
        scores.append(
            {"trial": number} | {m.name: interval(by_metric[m.name], len(labels), m.bounds) for m in metrics}
        )
        if number != first:
            gaps = {
                name: interval(values - draws[first][name], len(labels)) for name, values in by_metric.items()
            }
            differences.append({"trial": number, "against": first} | gaps)
    blank, warnings = len(stored.counted) - len(labels), []
    if blank:
        warnings.append(
            f"Rows of the sample without a label, which are left out: {blank:,}. If they are the hard ones, "
            "or those to which nothing applies, the estimate is biased. Fill them in."
        )
    can_halve = 4 * len(labels) <= len(stored.strata)
    return {
        **{"domain": domain, "estimator": SAMPLE, "labelled": len(labels), "blank": blank},
        "to_halve": {metric.name: 3 * len(labels) if can_halve else None for metric in metrics},
        **{"scores": scores, "differences": differences, "warnings": warnings},
    }


def interval(
    values_R: Floats, rows: int, bounds: tuple[float, float] = (-math.inf, math.inf)
) -> dict[str, float] | None:
    """Return the first value with a 95% interval from the others, or None if too many are undefined."""
    value, draws = values_R[0], values_R[1:][np.isfinite(values_R[1:])]
    if not math.isfinite(value) or len(draws) < (1 - MOST_UNDEFINED) * (len(values_R) - 1):
        return None
    # The percentiles follow a skewed metric, and Student's interval allows for a small sample.
    margin, (low, high) = stdtrit(rows - 1, 0.975) * draws.std(), np.quantile(draws, [0.025, 0.975])
    if np.ptp(draws) == 0:  # What no row of a sample has, up to 3 in that many rows may still have.
        margin = 3 / rows
    low, high = np.clip([min(low, value - margin), max(high, value + margin)], *bounds)
    return {"value": float(value), "low": float(low), "high": float(high)}
