"""The rows that augmentation adds to a training split.

They are a prefix of an endless series of rounds, each of which has one edited copy of every row in a seeded
order. Rounds are cached, so trials with different ratios share their edits.
"""

import math
from collections.abc import Collection, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa

from shiftsweep.infra.cache import cached_table
from shiftsweep.infra.fingerprints import derived_seed, of_code
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.data.digests import code_digest
from shiftsweep.trainables import augmentation, tasks
from shiftsweep.trainables.settings import AugmentSettings
from shiftsweep.trainables.tasks.base import Task

_TRIED_ROWS = 100


def added_count(rows: int, ratio: float) -> int:
    return round(ratio * rows)


def rounds_of(part: Part, task: Task, settings: AugmentSettings, seed: int) -> list[Part]:
    """Return enough whole rounds for the ratio. A copy keeps the id of its row."""
    count = math.ceil(added_count(len(part.rows), settings.ratio) / len(part.rows))
    rounds = []
    for number in range(count):
        key = [part.fingerprint, code_digest(type(task)), settings.kind, settings.rate, seed, number]
        make = partial(_make_round, part, task, settings, seed, number)
        rows = cached_table("augmented", [key, _editor_versions(settings.kind)], make)
        rounds.append(Part(part.split, part.domain, rows, part.origin))
    return rounds


def try_out(training: Collection[Part], task: Task, kinds: Collection[str]) -> list[str]:
    """Raise an `InputError` if a kind cannot run, and return notices of those that change little."""
    notices = []
    if "wordnet" in kinds:
        from shiftsweep.trainables.augmentation.wordnet import provide_wordnet

        notices += provide_wordnet()
    for kind in kinds:
        if kind == "duplicate":
            continue
        for part in training:
            rows = part.rows.take(np.arange(0, len(part.rows), math.ceil(len(part.rows) / _TRIED_ROWS)))
            pairs = zip(rows.to_pylist(), _edit_rows(rows, task, AugmentSettings(kind=kind), 0), strict=True)  # type: ignore[arg-type]
            if (share := np.mean([old == new for old, new in pairs])) > 0.5:
                needs = "English words" if kind == "wordnet" else "two or more words with spaces between"
                notices.append(
                    f"{part.name}: `{kind}` needs {needs}, so about {share:.0%} of its copies are unedited."
                )
    return notices


def _make_round(part: Part, task: Task, settings: AugmentSettings, seed: int, number: int) -> pa.Table:
    # Every kind copies the same rows, so that kinds differ in their edits alone.
    round_seed = derived_seed(seed, "augment", part.domain, number)
    rows = part.rows.take(np.random.default_rng(round_seed).permutation(len(part.rows)))
    if settings.kind == "duplicate":
        return rows
    return pa.Table.from_pylist(_edit_rows(rows, task, settings, round_seed), rows.schema)


def _edit_rows(rows: pa.Table, task: Task, settings: AugmentSettings, seed: int) -> list[Mapping[str, Any]]:
    from shiftsweep.trainables.augmentation.editing import Editor

    edit = Editor(settings.kind, settings.rate, seed)
    return [{**row, **task.edited(row, edit)} for row in rows.to_pylist()]


def _editor_versions(kind: str) -> list[str]:
    made_by = [version("nlpaug"), of_code(augmentation), of_code(tasks)]
    if kind == "wordnet":
        from shiftsweep.trainables.augmentation.wordnet import thesaurus

        made_by.append(thesaurus().fingerprint)
    return made_by
