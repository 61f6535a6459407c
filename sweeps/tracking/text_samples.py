"""The sample of each domain's text that `correlate` measures, and that a sweep may log to MLflow."""

from shiftsweep.sweeps.data.corpus import sampled_texts
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.snapshot import load_rows
from shiftsweep.sweeps.store.sweep import Sweep

TEXTS = "texts.json"
USUAL_SAMPLE = 500

Samples = dict[str, dict[str, list[str]]]  # Texts by split, and then by domain.

_AS_A_TARGET = ("unlabelled", "validation", "test")  # The last of these that a domain has represents it.
_REQUESTED = "requested_text_sample"


def record_requested_sample(ledger: Ledger, count: int | None) -> None:
    """Record the `text_sample` that the user's own file has. `sweep.json` may hold a default in its place."""
    if count != requested_sample(ledger):
        ledger.study.set_user_attr(_REQUESTED, count)


def requested_sample(ledger: Ledger) -> int | None:
    return ledger.study.user_attrs.get(_REQUESTED)


def text_samples(sweep: Sweep, count: int) -> Samples:
    """Sample each domain's train split, and the one split that represents it as a target."""
    parts = sweep.manifest.data.parts
    targets = {part.domain: part for split in _AS_A_TARGET for part in parts if part.split == split}
    samples: Samples = {}
    for part in parts:
        if part.split == "train" or part is targets[part.domain]:
            texts = sampled_texts(
                load_rows(sweep.folder, part.fingerprint), sweep.task_spec.text_columns, count
            )
            samples.setdefault(part.split, {})[part.domain] = texts
    return samples
