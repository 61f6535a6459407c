"""The estimator `ppi`, for one or several models, from the labels of a sample of the target's rows.

Array names end in their shape: N rows, C classes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shiftsweep.analysis.estimates import ppi
from shiftsweep.analysis.estimates.sides import Side
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.predictions import UNLABELLED
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.estimating.label_free import stored_side
from shiftsweep.sweeps.estimating.simple_sample import sample_summary
from shiftsweep.sweeps.store.label_samples import LabelSample
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep

PPI = "ppi"

Json = dict[str, Any]


def sweep_summary(sweep: Sweep, domain: str, stored: LabelSample, records: Sequence[TrialRecord]) -> Json:
    """Return the `summary` of these trials, of which the first is the one that the others are set against."""
    if sweep.task_spec.sample_metrics:
        return sample_summary(sweep, domain, stored, records)
    sides = {record.number: unlabelled_side(sweep, record, domain) for record in records}
    classes = sides[records[0].number].classes
    if unknown := set(filter(None, stored.labels.values())) - set(classes):
        raise InputError(
            f"The labels of {domain} have {listed(sorted(unknown))}, which trial {records[0].number} does "
            "not tell apart from other classes."
        )
    models = {number: side.p_NC for number, side in sides.items() if side.classes == classes}
    return {"domain": domain} | summary(models, as_sample(stored, classes), bool(sweep.config.labels))


def unlabelled_side(sweep: Sweep, record: TrialRecord, domain: str) -> Side:
    return stored_side(record, [sweep.predictions(record.number, "unlabelled", domain)])


def as_sample(stored: LabelSample, classes: Sequence[str]) -> ppi.Sample:
    rows, codes = stored.counted, {name: index for index, name in enumerate(classes)}
    labels = [codes.get(stored.labels.get(row) or "", UNLABELLED) for row in rows]
    # A sample that is wholly the user's may have missed a stratum.
    is_stratified = len(rows) > len(stored.random_rows)
    strata_N = np.array(stored.strata) if is_stratified else np.zeros(len(stored.strata), np.int64)
    return ppi.Sample(strata_N, np.array(rows), np.array(labels))


def summary(models: Mapping[Any, Floats], sample: ppi.Sample, by_class: bool) -> Json:
    """Return each model's scores, and its differences from the first. `models` has their probabilities."""
    # Several models together guess the labels better than one, which narrows every interval.
    proxy_NC = sum(models.values(), np.zeros(1)) / len(models)
    makers = ppi.STATISTICS if by_class else {"accuracy": ppi.accuracy}
    first, scores, differences = next(iter(models)), [], []
    for number, p_NC in models.items():
        scores.append({"trial": number})
        for name, make in makers.items():
            scores[-1][name] = ppi.estimate(make(p_NC), proxy_NC, sample)
        if number != first:
            differences.append({"trial": number, "against": first})
            for name, make in makers.items():
                gap = ppi.difference(make(p_NC), make(models[first]))
                differences[-1][name] = ppi.estimate(gap, proxy_NC, sample, is_difference=True)
    blank = int(np.sum(sample.labels_S == UNLABELLED))
    warnings = []
    if blank:
        warnings.append(
            f"Rows of the sample without a label: {blank:,}. They may be the hard ones, so the intervals "
            "allow for any label there. Fill them in to narrow those."
        )
    if by_class and scores[0]["macro_f1"] is None:
        warnings.append("Some class is too rare in the sample to estimate macro_f1. Label more rows.")
    return {
        "labelled": len(sample.rows_S) - blank,
        "blank": blank,
        "to_halve": {
            name: ppi.labels_to_halve(make(models[first]), proxy_NC, sample) for name, make in makers.items()
        },
        "scores": scores,
        "differences": differences,
        "warnings": warnings,
    }


def lead_with_ppi(entry: Json, estimate: Mapping[str, float] | None, name: str = PPI) -> None:
    """Put the estimate first among an entry's. Its interval is all from sampling."""
    if estimate:
        rest = {
            "sampling_low": estimate["low"],
            "sampling_high": estimate["high"],
            "effective_sample_size": None,
        }
        entry["estimates"] = {name: {**estimate, **rest}, **entry["estimates"]}
        entry["lead"] = name
