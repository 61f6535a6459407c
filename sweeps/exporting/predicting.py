"""The `predict` command. Labels are optional, and each row of the file gives one row of the output."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shiftsweep.analysis.metrics.calibration import MEASURES
from shiftsweep.analysis.predictions import USUAL_NAMES
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables.writing import require_known_format, write_table
from shiftsweep.sweeps.data.corpus import Part, texts_of
from shiftsweep.sweeps.data.preparing import as_table
from shiftsweep.sweeps.exporting.input_rows import InputRows, read_input
from shiftsweep.sweeps.exporting.predictor import Predictor
from shiftsweep.sweeps.result_types import PredictResult

# Analyses would take a file's own columns of these names for the model's.
_RESERVED = (*USUAL_NAMES, "temperature", "passage")


class Predicted(NamedTuple):
    columns: dict[str, Any]  # Each is an Arrow array or a list.
    table_indices: list[int]  # Each row comes from this row of the file.
    scored_rows: int
    labelled_rows: int
    metrics: dict[str, float]
    notices: list[str]


def predict_file(
    model: Path, file: Path, out: Path, overrides: Mapping[str, str], trusts_code: bool, calibrated: bool
) -> PredictResult:
    require_known_format(out)
    if out.exists():
        raise InputError(f"{out} exists already. Name another file, or remove it.")
    with quietly():
        result = predict_rows(Predictor(model, trusts_code, calibrated), file, overrides)
    if not result.scored_rows:
        raise InputError(
            f"{file} has no row that the model can read. {' '.join(result.notices)} Name the right column "
            "with --set, as in --set columns.text=body."
        )
    write_table(result.columns, out)
    return {
        "file": str(out.resolve()),
        "rows": len(result.table_indices),
        "labelled_rows": result.labelled_rows,
        "metrics": {name: value for name, value in result.metrics.items() if math.isfinite(value)},
        "notices": result.notices,
    }


def predict_rows(predictor: Predictor, file: Path, overrides: Mapping[str, str]) -> Predicted:
    inputs = read_input(predictor.description, file, overrides)
    known = {row.row_id for row in inputs.labelled}
    rows = {"test": inputs.labelled, "unlabelled": [row for row in inputs.rows if row.row_id not in known]}
    evaluations = [
        predictor.evaluate(Part(split, file.name, as_table(split_rows), ""), inputs.merge)
        for split, split_rows in rows.items()
        if split_rows
    ]
    notices = [
        *inputs.notices,
        *(f"{file.name} {notice}" for evaluation in evaluations for notice in evaluation.notices),
    ]
    if evaluations:
        table = pa.concat_tables(
            [evaluation.predictions for evaluation in evaluations], promote_options="permissive"
        )
        table = table.sort_by("row_id").append_column("text", pa.array(_texts(inputs, predictor)))
    else:
        table = predictor.no_predictions()
    # A row that was not scored has no place in the table, and so gets nulls.
    row_ids = pa.array(range(len(inputs.table_indices)), pa.int64())
    table = table.take(pc.index_in(row_ids, table["row_id"]))
    table = table.drop_columns("row_id").add_column(0, "row_id", row_ids)
    columns = _with_own_columns(dict(zip(table.column_names, table.columns, strict=True)), inputs, notices)
    scores = evaluations[0].metrics if evaluations else {}
    metrics = {name: value for name, value in scores.items() if name not in MEASURES}
    return Predicted(columns, inputs.table_indices, len(inputs.rows), len(known), metrics, notices)


def _texts(inputs: InputRows, predictor: Predictor) -> list[str]:
    """Return each row's text for `estimate` to slice by. The parts of a pair or a question are joined."""
    if len(inputs.rows[0].texts) == 1 and not inputs.rows[0].cells:
        return [row.texts[0] for row in inputs.rows]
    return texts_of(as_table(inputs.rows), predictor.task_spec.text_columns)


def _with_own_columns(predictions: dict[str, Any], inputs: InputRows, notices: list[str]) -> dict[str, Any]:
    """Add the file's columns. One whose name is taken is renamed, unless the two hold the same values."""
    columns, renamed = dict(predictions), []
    taken, scored = set(map(fold, predictions)), [row.row_id for row in inputs.rows]
    for name, cells in inputs.columns.items():
        is_reserved = fold(name) in _RESERVED and name != inputs.label_column
        is_clash = fold(name) in taken or is_reserved or fold(name).startswith("prob_")
        if is_clash and not (name in predictions and _agree(cells, predictions[name], scored)):
            new_name = f"input_{name}"
            while fold(new_name) in map(fold, (*inputs.columns, *columns)):
                new_name = f"input_{new_name}"
            renamed.append(f"{name} is now {new_name}")
            name = new_name
        columns[name] = cells
    if renamed:
        notices.append(f"Columns of the file whose names mean something in predictions: {listed(renamed)}.")
    return columns


def _agree(cells: Any, predicted: Any, scored: list[int]) -> bool:
    """Return whether a column of the file has the same values and types as ours, in every scored row."""
    values = cells if isinstance(cells, list) else cells.to_pylist()
    others = predicted.to_pylist()
    for row in scored:
        is_missing = others[row] is None and values[row] == ""
        if not (is_missing or (type(values[row]) is type(others[row]) and values[row] == others[row])):
            return False
    return True
