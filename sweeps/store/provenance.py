"""Checking that the weights in a storage are those of the ledger's trial, and not another sweep's."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.analysis.predictions import load_predictions
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.trainables.config import STAMP, predictions_file, stamp_of


def has_own_weights(record: TrialRecord, storage: Storage, model: Path) -> bool:
    """Return whether `model`, a local copy of a trial's weights, is what that trial saved."""
    if (model / STAMP).exists():
        return bool(json.loads((model / STAMP).read_bytes()) == stamp_of(model, record.number, record.launch))
    # Without a stamp, the predictions speak for the weights, since one run writes both.
    for metric, value in record.metrics.items():
        parts = score_parts(metric)
        if parts and parts[0] != "held_out":
            stored = _stored_score(storage, record.number, *parts)
            if stored is not None and not math.isclose(stored, value, rel_tol=1e-6):
                return False
    return True


def is_own_soup(soup: Mapping[str, Any], ledger: Ledger) -> bool:
    """Return whether the soup was made of this ledger's trials."""
    records = [ledger.records.get(number) for number in soup["trials"]]
    if not all(record and record.outcome == "complete" for record in records):
        return False
    leader = ledger.records[soup["trials"][0]].metrics
    return all(leader.get(name) == value for name, value in soup["leader_metrics"].items())


def _stored_score(storage: Storage, number: int, split: str, domain: str, metric: str) -> float | None:
    """Return None unless the stored predictions give this metric directly."""
    name = predictions_file(number, split, domain)
    if metric not in ("accuracy", "f1", "bits_per_byte") or not storage.has(name):
        return None
    with storage.fetch(name) as path:
        return METRICS[metric].value(load_predictions(path))
