"""A file's rows through an exported model. Labels are optional, and no row with text is left out."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from shiftsweep.analysis.predictions import USUAL_NAMES
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables.writing import require_known_format, write_table
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.data.preparing import as_table
from shiftsweep.sweeps.data.texts import texts_of
from shiftsweep.sweeps.exporting.input_rows import read_input
from shiftsweep.sweeps.exporting.predictor import Predictor
from shiftsweep.sweeps.launch.quiet import quietly

# Analyses would take the file's own for the model's.
_RESERVED = (*USUAL_NAMES, "temperature", "passage")


class Predicted(NamedTuple):
    predictions: pa.Table
    metrics: dict[str, float]
    labelled_rows: int
    notices: list[str]


def predictions_of(
    model: Path, file: Path, out: Path, overrides: Mapping[str, str], trusts_code: bool
) -> dict[str, Any]:
    require_known_format(out)
    if out.exists():
        raise InputError(f"{out} exists already. Name another file, or remove it.")
    with quietly(Path(os.devnull)):
        found = predicted(Predictor(model, trusts_code), file, overrides)
    write_table(found.predictions, out)
    return {
        "file": str(out.resolve()),
        "rows": len(found.predictions),
        "labelled_rows": found.labelled_rows,
        "metrics": {name: value for name, value in found.metrics.items() if math.isfinite(value)},
        "notices": found.notices,
    }


def predicted(predictor: Predictor, file: Path, overrides: Mapping[str, str]) -> Predicted:
    found = read_input(predictor.description, file, overrides)
    known = {row.row_id for row in found.labelled}
    rows = {"test": found.labelled, "unlabelled": [row for _, row in found.rows if row.row_id not in known]}
    evaluations = [
        predictor.evaluate(Part(split, file.name, as_table(own), ""), found.merge)
        for split, own in rows.items()
        if own
    ]
    table = pa.concat_tables(
        [each.predictions for each in evaluations], promote_options="permissive"
    ).sort_by("row_id")
    table = table.append_column("text", pa.array(texts_of(as_table([row for _, row in found.rows]))))
    taken = {*map(fold, table.column_names), *_RESERVED}
    for name, cells in found.other_columns.items():
        if fold(name) not in taken and not fold(name).startswith("prob_"):
            table = table.append_column(name, pa.array([cells[index] for index, _ in found.rows]))
    notices = [*found.notices, *(f"{file.name} {notice}" for each in evaluations for notice in each.notices)]
    return Predicted(table, evaluations[0].metrics, len(known), notices)
