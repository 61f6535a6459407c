"""The report's sections on the best trial's classes: its confusion matrices, and its worst mistakes.

Array names end in their shape: N rows, C classes.
"""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.builtin import IMBALANCE_METRICS
from shiftsweep.analysis.metrics.classes import RATES, Counts
from shiftsweep.analysis.report.page import Cell, Fold, Section, Table
from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.data.corpus import TEXT_COLUMNS
from shiftsweep.sweeps.reporting.data import ReportData, count_cell, score_cell
from shiftsweep.sweeps.store.manifest import StoredPart
from shiftsweep.sweeps.store.snapshot import load_rows

_MOST_DOMAINS = 100
_MOST_OPEN_ROWS = 16  # Further domains' tables start closed.
_MOST_IN_A_MATRIX = 30
_MOST_CELLS = 30_000  # Beyond this, the domains that follow list their classes without a matrix.
_MOST_LISTED = 3000  # The domains share this number of rows.
_MOST_CONFUSIONS = 3
_MISTAKES_OF_A_DOMAIN = 10
_MOST_MISTAKES = 200
_LONGEST_TEXT = 300

Row = list[str | Cell]


def classes(sweep: ReportData) -> Section:
    parts = _parts(sweep)
    if not (sweep.best and parts):
        return Section("Classes")
    folds: list[Fold] = []
    rows: list[Row] = []
    problems, cells = [], 0
    shown = parts[:_MOST_DOMAINS]
    for part in shown:
        try:
            predictions = Predictions(sweep.predictions(sweep.best.number, part.split, part.domain))
        except InputError as error:
            problems.append(
                f"The predictions on {part.name} cannot be read." if sweep.is_redacted else str(error)
            )
            continue
        count = len(predictions.classes.names)
        cells += count**2
        has_matrix = count <= _MOST_IN_A_MATRIX and cells <= _MOST_CELLS
        table = (
            _matrix(predictions) if has_matrix else _weakest_classes(predictions, _MOST_LISTED // len(shown))
        )
        folds.append(Fold(part.name, table, is_open=len(folds) * (count + 2) < _MOST_OPEN_ROWS))
        # These are computed here, since an older sweep has not stored them.
        rows.append([part.name, *(_rate_cell(metric.value(predictions)) for metric in IMBALANCE_METRICS)])
    if len(parts) > _MOST_DOMAINS:
        problems.append(f"Only the first {_MOST_DOMAINS} of the {len(parts):,} domains are shown.")
    caption = (
        f"Of trial {sweep.best.number}. With two classes, precision, recall and average_precision are those "
        "of the second, and with more the mean over the classes. An empty cell is undefined. In a confusion "
        "matrix, a row is a true class and a column a prediction, and darker is a larger share of the row."
    )
    table = Table(["on", *(metric.name for metric in IMBALANCE_METRICS)], rows, caption)
    return Section("Classes", tables=[table] if rows else [], folds=folds, items=problems)


def mistakes(sweep: ReportData) -> Section:
    # `text_sample: 0` keeps all text out of MLflow, where the report goes too.
    if sweep.is_redacted or sweep.config.text_sample == 0 or not sweep.best:
        return Section("Mistakes")
    parts = _parts(sweep)[:_MOST_DOMAINS]
    rows: list[Row] = []
    problems = []
    for part in parts:
        try:
            count = min(_MISTAKES_OF_A_DOMAIN, _MOST_MISTAKES // len(parts))
            rows += _mistakes(sweep, sweep.best.number, part, count)
        except InputError as error:
            problems.append(str(error))
    caption = (
        f"The wrong predictions of which trial {sweep.best.number} is most confident, on each domain. Some "
        "may be wrong labels. “row” counts the rows of data in its file from 0."
    )
    table = Table(["on", "row", "label", "prediction", "confidence", "text"], rows, caption, "mistakes.csv")
    return Section("Mistakes", tables=[table] if rows else [], items=list(dict.fromkeys(problems)))


def _parts(sweep: ReportData) -> list[StoredPart]:
    """Return each domain's test split, or else its validation split."""
    if not sweep.predicts_classes:
        return []
    parts, scores = sweep.manifest.data.parts, sweep.best.metrics if sweep.best else {}
    tests = [part for part in parts if part.split == "test"]
    tests = [part for part in tests if not part.is_added or f"{part.name}/accuracy" in scores]
    tested = {part.domain for part in tests}
    return [*tests, *(part for part in parts if part.split == "validation" and part.domain not in tested)]


def _confusions(predictions: Predictions) -> NDArray[np.int64]:
    names, predicted_N, labels_N = predictions.classes
    return np.bincount(labels_N * len(names) + predicted_N, minlength=len(names) ** 2).reshape(len(names), -1)


def _rates(predictions: Predictions) -> NDArray[np.float64]:
    """Return each class's precision, recall and F1."""
    counts = Counts.of(predictions, predictions.unweighted)
    return np.column_stack([counts.rates(rate)[0] for rate in RATES])


def _matrix(predictions: Predictions) -> Table:
    names, rows = predictions.classes.names, []
    for index, (counts_C, rates) in enumerate(
        zip(_confusions(predictions), _rates(predictions), strict=True)
    ):
        row: Row = [names[index]]
        for predicted, count in enumerate(counts_C.tolist()):
            mark = "marked" if predicted == index else ""
            row.append(replace(count_cell(count), mark=mark, shade=count / max(counts_C.sum(), 1)))
        rows.append([*row, *map(_rate_cell, rates)])
    return Table(["true ↓ predicted →", *names, *RATES], rows)


def _weakest_classes(predictions: Predictions, count: int) -> Table:
    """Return the classes with the lowest F1, each with the largest cells of its row of the matrix."""
    names, confusions_CC, rates = predictions.classes.names, _confusions(predictions), _rates(predictions)
    present = np.flatnonzero(confusions_CC.sum(axis=1))
    rows: list[Row] = []
    for index in sorted(present, key=lambda index: (rates[index, -1], -confusions_CC[index].sum()))[:count]:
        counts_C = confusions_CC[index]
        others = [
            other for other in np.argsort(-counts_C, kind="stable") if other != index and counts_C[other]
        ]
        confused = ", ".join(f"{names[other]} ({counts_C[other]:,})" for other in others[:_MOST_CONFUSIONS])
        total, scores = count_cell(int(counts_C.sum())), map(_rate_cell, rates[index])
        rows.append([names[index], total, *scores, Cell(confused, mark="long")])
    caption = f"Of the {len(present):,} classes with rows here, the {len(rows):,} with the lowest F1."
    if len(rows) == len(present):
        caption = "The classes with rows here, from the lowest F1 up."
    return Table(["true class", "rows", *RATES, "most often taken for"], rows, caption)


def _mistakes(sweep: ReportData, number: int, part: StoredPart, count: int) -> list[Row]:
    predictions = Predictions(sweep.predictions(number, part.split, part.domain))
    names, predicted_N, labels_N = predictions.classes
    confidence_N = pc.max_element_wise(*(predictions.table[f"prob_{name}"] for name in names)).to_numpy()
    wrong = np.flatnonzero(predicted_N != labels_N)
    chosen = wrong[np.argsort(-confidence_N[wrong], kind="stable")[:count]]
    rows: list[Row] = []
    records = load_rows(sweep.folder, part.fingerprint).take(chosen).to_pylist()
    for index, record in zip(chosen, records, strict=True):
        text = " ‖ ".join(_shortened(record[column]) for column in TEXT_COLUMNS if column in record)
        label, prediction = names[labels_N[index]], names[predicted_N[index]]
        confidence = _rate_cell(confidence_N[index])
        rows.append(
            [part.name, count_cell(record["row_id"]), label, prediction, confidence, Cell(text, mark="long")]
        )
    return rows


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _rate_cell(value: float) -> Cell:
    return score_cell(None if np.isnan(value) else float(value))
