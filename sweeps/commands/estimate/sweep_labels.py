"""Drawing rows of a sweep's target to label, and keeping their labels in its folder."""

import json
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

import numpy as np
import pyarrow as pa

from shiftsweep.analysis.estimates.sampling import Strata
from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import Table
from shiftsweep.sweeps.commands.estimate.label_files import (
    RANDOM_ADVICE,
    Budget,
    Pool,
    read_labels,
    require_enough,
    write_rows,
)
from shiftsweep.sweeps.estimating.simple_sample import sample_classes
from shiftsweep.sweeps.estimating.with_labels import unlabelled_side
from shiftsweep.sweeps.result_types import SampleResult
from shiftsweep.sweeps.store.label_samples import LabelSample, load_sample, save_sample
from shiftsweep.sweeps.store.manifest import StoredPart
from shiftsweep.sweeps.store.snapshot import load_rows
from shiftsweep.sweeps.store.sweep import Sweep


def spend_budget(sweep: Sweep, budget: Budget, domain: str | None) -> SampleResult | None:
    """Store any labels, and then draw any new rows."""
    part = _target(sweep, domain)
    pool, new = _pool(sweep, part)
    stored = load_sample(sweep, part.domain)
    stored = stored or LabelSample(strata=new.of_row_N.tolist(), shares=new.shares_H.tolist())
    if budget.labels:
        _add_labels(stored, budget, pool)
        save_sample(sweep, part.domain, stored)
    if not budget.sample:
        return None
    strata = Strata(np.array(stored.strata), np.array(stored.shares))
    drawn = strata.draw(budget.sample, stored.counted, stored.chosen)
    if drawn:  # This comes first, since labels of rows that it does not have would be refused.
        stored.rounds.append(drawn)
        save_sample(sweep, part.domain, stored)
    return write_rows(pool, drawn, budget, part.domain)


def _pool(sweep: Sweep, part: StoredPart) -> tuple[Pool, Strata]:
    """Return the target's rows, and the strata for a first sample of them."""
    task_spec, record = sweep.task_spec, sweep.require_completed()[0]
    rows = load_rows(sweep.folder, part.fingerprint)
    pool = Pool(
        part.name,
        rows["row_id"].to_pylist(),
        [],
        lambda taken: _to_read(rows.take(taken), task_spec.text_columns),
    )
    if task_spec.sample_metrics:
        classes = sample_classes(sweep, part.domain, record)

        def read(table: Table, positions: Sequence[int]) -> list[str | None]:
            labels = task_spec.sample_labels(table, rows.take(positions).to_pylist(), classes)
            return [None if label is None else json.dumps(label) for label in labels]

        pool = replace(pool, classes=classes, advice=task_spec.sample_advice, read=read)
        return pool, Strata(np.zeros(len(rows), np.int64), np.ones(1))
    best = unlabelled_side(sweep, record, part.domain)
    if not best.classes:
        raise InputError(
            f"The task {sweep.config.task} predicts no classes or choices, which --sample and --labels need. "
            "Label a random sample, and give it to `shiftsweep evaluate`."
        )
    return replace(pool, classes=best.classes), Strata.of(best.p_NC, by_class=bool(sweep.config.labels))


def _target(sweep: Sweep, domain: str | None) -> StoredPart:
    parts = {part.domain: part for part in sweep.manifest.data.parts if part.split == "unlabelled"}
    if not parts:
        raise InputError(
            f"{sweep.folder} has no unlabelled split to label. For new text, run `export` and `predict`, and "
            "give its predictions as --target."
        )
    if domain is None and len(parts) > 1:
        raise InputError(
            f"Several domains are unlabelled ({listed(parts, most=10)}). Name one with --domain."
        )
    for name, part in parts.items():
        if domain is None or fold(name) == fold(domain):
            return part
    raise InputError(f"--domain is {domain}, which has no unlabelled split. {suggest(domain or '', parts)}")


def _add_labels(stored: LabelSample, budget: Budget, pool: Pool) -> None:
    returned, known = read_labels(budget.labels, pool), {*stored.chosen, *stored.random_rows}
    foreign = [position for position in returned if position not in known]
    if foreign and not budget.is_random:
        raise InputError(
            f"{returned[foreign[0]].place}: row_id {pool.row_ids[foreign[0]]} was not drawn by --sample "
            f"({len(foreign):,} of {len(returned):,} rows were not), so it could bias the estimate. "
            f"{RANDOM_ADVICE}"
        )
    if foreign:
        stored.random_rows = sorted({*stored.random_rows, *returned})
    for position, row in returned.items():
        stored.labels[position] = row.label or stored.labels.get(position)
    require_enough(stored.labels)


def _to_read(rows: pa.Table, names: Sequence[str]) -> dict[str, list[str]]:
    """Return the text's columns, with one for each of a question's choices."""
    columns = {}
    for name in names:
        cells = rows[name].to_pylist() if name in rows.column_names else []
        if cells and isinstance(cells[0], list):
            for index in range(max(map(len, cells))):
                letter = ascii_uppercase[index] if index < len(ascii_uppercase) else index + 1
                columns[f"choice_{letter}"] = [cell[index] if index < len(cell) else "" for cell in cells]
        elif any(cells):
            columns[name] = cells
    return columns
