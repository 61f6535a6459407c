"""The `predict` command. Labels are optional, and each row of the input gives one row of the output."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shiftsweep.analysis.metrics.calibration import MEASURES
from shiftsweep.analysis.predictions import USUAL_NAMES
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import Frame, files_of
from shiftsweep.infra.tables.table import distinct_names
from shiftsweep.infra.tables.writing import arrow_table, require_known_format, write_table
from shiftsweep.sweeps.data.corpus import Part, texts_of
from shiftsweep.sweeps.data.preparing import as_table
from shiftsweep.sweeps.exporting.input_rows import InputRows, how_to_set, read_input
from shiftsweep.sweeps.exporting.predictor import Predictor
from shiftsweep.sweeps.result_types import PredictResult

if TYPE_CHECKING:
    import pandas as pd

# Analyses would take a file's own columns of these names for the model's.
_RESERVED = (*USUAL_NAMES, "temperature", "passage")


class Predicted(NamedTuple):
    columns: dict[str, Any]  # Each is an Arrow array or a list.
    table_indices: list[int]  # Each row comes from this row of the file.
    scored_rows: int
    labelled_rows: int
    metrics: dict[str, float]
    notices: list[str]
    own_names: dict[str, str]  # This maps the name of each column of the input to its name in `columns`.

    @property
    def finite_metrics(self) -> dict[str, float]:
        return {name: value for name, value in self.metrics.items() if math.isfinite(value)}


def predict_file(
    model: Path,
    file: Path | Frame,
    out: Path,
    overrides: Mapping[str, str],
    trusts_code: bool,
    calibrated: bool,
) -> PredictResult:
    require_known_format(out)
    if out.exists():
        raise InputError(f"{out} exists already. Name another file, or remove it.")
    with quietly():
        result = predict_rows(Predictor(model, trusts_code, calibrated), file, overrides)
    if not result.scored_rows:
        raise InputError(
            f"{file} has no row that the model can read. {' '.join(result.notices)} Name the right column "
            f"{how_to_set(isinstance(file, Frame))}."
        )
    write_table(result.columns, out)
    return {
        "file": str(out.resolve()),
        "rows": len(result.table_indices),
        "labelled_rows": result.labelled_rows,
        "metrics": result.finite_metrics,
        "notices": result.notices,
    }


def predict_frame(
    model: Path, rows: Path | Frame, overrides: Mapping[str, str], trusts_code: bool, calibrated: bool
) -> "pd.DataFrame":
    if isinstance(rows, Path):
        try:
            files_of(rows)
        except InputError as error:
            raise InputError(f"{error} To score one text, pass it in a list.") from None
    with quietly():
        return frame_of_predictions(Predictor(model, trusts_code, calibrated), rows, overrides)


def frame_of_predictions(
    predictor: Predictor, rows: Path | Frame, overrides: Mapping[str, str]
) -> "pd.DataFrame":
    """Return the predictions as a data frame. One that is given lends its index and its columns' types."""
    given = rows.rows if isinstance(rows, Frame) and not rows.is_dataset else None
    frame: pd.DataFrame
    if isinstance(rows, Frame) and not len(rows.rows):
        frame = predictor.no_predictions().to_pandas()
        frame.attrs = {"metrics": {}, "labelled_rows": 0, "notices": []}
        return frame if given is None else frame.set_axis(given.index)
    result = predict_rows(predictor, rows, overrides)
    if given is None:
        frame = arrow_table(result.columns).to_pandas()
    else:
        frame = _with_given_columns(result, given.take(result.table_indices))
    frame.attrs = {
        "metrics": result.finite_metrics,
        "labelled_rows": result.labelled_rows,
        "notices": result.notices,
    }
    return frame


def _with_given_columns(result: Predicted, given: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    names = distinct_names([str(name).strip() for name in given.columns])
    own = {
        result.own_names[name]: given.iloc[:, position].reset_index(drop=True)
        for position, name in enumerate(names)
        if name in result.own_names
    }
    columns = {
        name: own[name] if name in own else cells.to_pandas() for name, cells in result.columns.items()
    }
    return pd.DataFrame(columns).set_axis(given.index)


def predict_rows(predictor: Predictor, file: Path | Frame, overrides: Mapping[str, str]) -> Predicted:
    inputs = read_input(predictor.description, file, overrides)
    source = file.name if isinstance(file, Path) else str(file)
    known = {row.row_id for row in inputs.labelled}
    rows = {"test": inputs.labelled, "unlabelled": [row for row in inputs.rows if row.row_id not in known]}
    evaluations = [
        predictor.evaluate(Part(split, source, as_table(split_rows), ""), inputs.merge)
        for split, split_rows in rows.items()
        if split_rows
    ]
    notices = [
        *inputs.notices,
        *(f"{source} {notice}" for evaluation in evaluations for notice in evaluation.notices),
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
    columns = dict(zip(table.column_names, table.columns, strict=True))
    own_names = _own_names(columns, inputs)
    columns |= {own_names[name]: cells for name, cells in inputs.columns.items()}
    if renamed := [f"{name} is now {new_name}" for name, new_name in own_names.items() if name != new_name]:
        whose = "the file" if isinstance(file, Path) else file
        notices.append(f"Columns of {whose} whose names mean something in predictions: {listed(renamed)}.")
    scores = evaluations[0].metrics if evaluations else {}
    metrics = {name: value for name, value in scores.items() if name not in MEASURES}
    return Predicted(columns, inputs.table_indices, len(inputs.rows), len(known), metrics, notices, own_names)


def _texts(inputs: InputRows, predictor: Predictor) -> list[str]:
    """Return each row's text for `estimate` to slice by. The parts of a pair or a question are joined."""
    first = inputs.rows[0]
    if len(first.texts) == 1 and set(first.cells or ()).isdisjoint(predictor.task_spec.text_columns):
        return [row.texts[0] for row in inputs.rows]
    return texts_of(as_table(inputs.rows), predictor.task_spec.text_columns)


def _own_names(predictions: dict[str, Any], inputs: InputRows) -> dict[str, str]:
    """Name the input's columns. One whose name is taken is renamed, unless the two hold the same values."""
    names = {name: name for name in inputs.columns}
    taken, scored = set(map(fold, predictions)), [row.row_id for row in inputs.rows]
    for name, cells in inputs.columns.items():
        is_reserved = fold(name) in _RESERVED and name != inputs.label_column
        is_clash = fold(name) in taken or is_reserved or fold(name).startswith("prob_")
        if is_clash and not (name in predictions and _agree(cells, predictions[name], scored)):
            new_name = f"input_{name}"
            while fold(new_name) in map(fold, (*inputs.columns, *predictions, *names.values())):
                new_name = f"input_{new_name}"
            names[name] = new_name
    return names


def _agree(cells: Any, predicted: Any, scored: list[int]) -> bool:
    """Return whether a column of the file has the same values and types as ours, in every scored row."""
    values = cells if isinstance(cells, list) else cells.to_pylist()
    others = predicted.to_pylist()
    for row in scored:
        is_missing = others[row] is None and values[row] == ""
        if not (is_missing or (type(values[row]) is type(others[row]) and values[row] == others[row])):
            return False
    return True
