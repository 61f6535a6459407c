"""Reading a predictions file, whether a trial or any other model wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.forecasts import (
    AnswerForecasts,
    ClassForecasts,
    Floats,
    Forecasts,
    logarithm,
)
from shiftsweep.infra.errors import InputError, first_line, listed, suggest
from shiftsweep.infra.names import MISSING_LABELS, fold, tidy
from shiftsweep.infra.tables import SKIPPED, Frame, Table, advises_a_key, read_table
from shiftsweep.infra.tables.writing import inert

_PREFIX = "prob_"
_LABEL_COLUMNS = ("label", "labels", "gold_label", "true_label", "y_true")
USUAL_NAMES = (*_LABEL_COLUMNS, "row_id", "prediction", "confidence", "correct")
_TRUTHS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
UNLABELLED = -1
# A sum may be off by what bf16 loses, or by what rounding can explain.
_MIN_SLACK, _MAX_SLACK = 0.01, 0.5


@dataclass(frozen=True)
class LabelledForecasts:
    """The labelled rows of a file."""

    forecasts: Forecasts
    temperatures_N: Floats | None  # A trial fitted each of these without its row.
    clusters_N: (
        NDArray[np.int64] | None
    )  # Rows in one cluster are dependent, as questions on one passage are.
    notices: Sequence[str]


def stored_table(path: Path) -> pa.Table:
    """Return a trial's own predictions file, as it was written."""
    try:
        return pq.ParquetFile(path).read()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}). Restore it from a copy.") from None


def load_predictions(path: Path) -> Predictions:
    """Return a trial's own file in the form that metrics take."""
    return Predictions(stored_table(path), lambda: read_predictions(path).forecasts)


def predictions_table(path: Path | Frame, wanted: Sequence[str] = USUAL_NAMES) -> Table:
    if isinstance(path, Frame):
        return _drop_empty_rows(path.table(keeps_empty_rows=False))
    try:
        return _drop_empty_rows(read_table(path, wanted))
    except InputError as error:
        if not advises_a_key(error):
            raise
        # The reader's advice is for a sweep file.
        raise InputError(
            f"{error} No such key can be set for predictions, so save them as one UTF-8 table with a header."
        ) from None


def _drop_empty_rows(table: Table) -> Table:
    """Drop the rows that `predict` wrote for missing texts, whose prediction cells are all empty."""
    probabilities = [name for name in table.names if fold(name).startswith(_PREFIX)]
    if not (probabilities and table.find("row_id") and table.find("prediction")):
        return table
    written, indices_N = table.distinct("prediction")
    if written[0] or len(written) == 1:
        return table
    is_empty_N = indices_N == 0
    for name in probabilities:
        is_empty_N &= np.isnan(table.numbers(name))
    return table.where(~is_empty_N)


def read_predictions(path: Path | Frame) -> LabelledForecasts:
    table = predictions_table(path)
    classes, p_NC = class_probabilities(table)
    notices = list(table.notices)
    if table.skipped:
        notices.append(f"Rows left out as {SKIPPED}: {table.skipped:,}.")
    if classes:
        forecasts, kept_N = _class_forecasts(table, classes, p_NC, notices)
    elif table.find("confidence") and table.find("correct"):
        forecasts, kept_N = _answer_forecasts(table)
    else:
        raise InputError(
            f"{table.source} has the columns {listed(table.names)}, but needs `label` and a "
            "`prob_<class>` for each class, or else `confidence` and `correct`. Rename them."
        )
    if not kept_N.any():
        raise InputError(f"{table.source}: no row has a value for `label` or `correct`. Add them.")
    if not kept_N.all():
        notices.append(f"Rows left out for having no label: {np.sum(~kept_N):,}.")
    # Another program's `temperature` could be anything, such as that of its sampling.
    is_from_trial = table.find("row_id") and table.find("temperature")
    temperatures_N = table.numbers("temperature")[kept_N] if is_from_trial else None
    return LabelledForecasts(
        forecasts,
        temperatures_N if temperatures_N is not None and (temperatures_N > 0).all() else None,
        table.distinct("passage")[1][kept_N] if table.find("passage") else None,
        notices,
    )


def class_probabilities(table: Table) -> tuple[list[str], Floats]:
    """Return the classes, sorted by name, and their probabilities. Without `prob_` columns there are none."""
    by_class = {name.strip()[len(_PREFIX) :]: name for name in table.names if fold(name).startswith(_PREFIX)}
    if not by_class:
        return [], np.empty((len(table), 0))
    if len(by_class) < 2:
        raise InputError(
            f"{table.source} has only {listed(by_class.values())}, but needs a `prob_<class>` for each "
            "class. With two classes, add a column that is 1 minus this one."
        )
    classes = sorted(by_class, key=tidy)
    if len(set(map(tidy, classes))) < len(classes):
        raise InputError(f"{table.source}: two of {listed(by_class.values())} mean one class. Remove one.")
    # An empty cell is a choice that its question does not have.
    p_NC = np.column_stack([table.numbers(by_class[name], empty=0) for name in classes])
    rounding = 0.0
    for decimals in range(1, 5):
        if np.allclose(p_NC, p_NC.round(decimals), rtol=0, atol=1e-9):
            rounding = 0.5 * 10.0**-decimals
            break
    _check_sums(table, p_NC, [by_class[name] for name in classes], rounding)
    if rounding:
        # What is missing was rounded away. Normalising alone would hand it to the top class.
        zeros_NC = p_NC == 0
        missing_N = np.round(1 - p_NC.sum(axis=1), 9) / np.maximum(zeros_NC.sum(axis=1), 1)
        p_NC += zeros_NC * np.clip(missing_N, 0, rounding)[:, None]
    return classes, p_NC


def label_column(table: Table) -> str | None:
    for name in _LABEL_COLUMNS:
        if column := table.find(name):
            return column
    return None


def labels_of(table: Table, classes: Sequence[str]) -> NDArray[np.int64]:
    if not (column := label_column(table)):
        raise InputError(
            f"{table.source} has no column `label`, which says what was true. Add or rename one."
        )
    keys = {tidy(name): index for index, name in enumerate(classes)}
    for one, other in permutations((("0", "1"), ("false", "true"))):
        if set(keys) == set(one):
            keys |= {twin: keys[key] for key, twin in zip(one, other, strict=True)}
    return _encode_column(
        table, column, {tidy(inert(name)): keys[tidy(name)] for name in classes} | keys, classes
    )


def confidences_of(table: Table) -> Floats:
    confidence_N = table.numbers("confidence")
    if not (is_valid_N := (confidence_N >= 0) & (confidence_N <= 1)).all():
        row = int(is_valid_N.argmin())
        raise InputError(
            f"{table.place(row)}: `confidence` is {table.cells('confidence')[row] or 'empty'}, but must lie "
            "from 0 to 1. Divide percentages by 100."
        )
    return confidence_N


def correctness_of(table: Table) -> NDArray[np.int64]:
    return _encode_column(table, "correct", _TRUTHS, ["0", "1"])


def _class_forecasts(
    table: Table, classes: Sequence[str], p_NC: Floats, notices: list[str]
) -> tuple[Forecasts, NDArray[np.bool_]]:
    labels_N = labels_of(table, classes)
    kept_N = labels_N != UNLABELLED
    p_NC, labels_N = p_NC[kept_N], labels_N[kept_N]
    if impossible := int(np.sum(p_NC[np.arange(len(p_NC)), labels_N] == 0)):
        notices.append(
            f"Rows that give their label a probability of 0, which log loss takes as 1e-15: {impossible:,}."
        )
    return ClassForecasts(logarithm(p_NC), labels_N), kept_N


def _answer_forecasts(table: Table) -> tuple[Forecasts, NDArray[np.bool_]]:
    confidence_N, correct_N = confidences_of(table), correctness_of(table)
    kept_N = correct_N != UNLABELLED
    log_p_NC = logarithm(np.column_stack([confidence_N, 1 - confidence_N]))
    cells = table.values("candidates") if table.find("candidates") else []
    candidates: list[Any] = [cell for cell in cells if isinstance(cell, list)]
    # Only a trial's are probabilities that begin with the confidence.
    if [cell[:1] for cell in candidates] == confidence_N[:, None].tolist():
        log_p_NC = AnswerForecasts.of(candidates, []).log_p_NC
    return AnswerForecasts(log_p_NC[kept_N], correct_N[kept_N].astype(np.float64)), kept_N


def _encode_column(
    table: Table, column: str, codes: dict[str, int], options: Sequence[str]
) -> NDArray[np.int64]:
    written, indices_N = table.distinct(column)
    names = table.class_names(column) or []
    named = {str(index): tidy(name) for index, name in enumerate(names)}
    keys = [tidy(cell) for cell in written]
    if not all(key in codes or key in MISSING_LABELS for key in keys):
        keys = [named.get(key, key) for key in keys]
    for index, key in enumerate(keys):
        if key not in codes and key not in MISSING_LABELS:
            fix = f"{suggest(key, options)} An empty cell means no label."
            if key.isdigit() and not any(code.isdigit() for code in codes):
                fix = "Columns are paired by name and not by position, so write names for the numbers."
            raise InputError(
                f"{table.place(int(np.argmax(indices_N == index)))}: `{column}` is {written[index][:80]!r}, "
                f"which is none of {listed(options)}. {fix}"
            )
    coded = [codes.get(key, UNLABELLED) for key in keys]
    is_unclear = "-1" in keys and "-1" not in codes and max(coded) != UNLABELLED
    if is_unclear and (absent := sorted(set(codes.values()) - set(coded))):
        raise InputError(
            f"{table.source}: `{column}` has -1, which means no label, and never {options[absent[0]]}. "
            "If -1 is a class, write the class's name. If not, leave those cells empty."
        )
    return np.array(coded)[indices_N]


def _check_sums(table: Table, p_NC: Floats, columns: Sequence[str], rounding: float) -> None:
    slack = np.clip(len(columns) * rounding, _MIN_SLACK, _MAX_SLACK) + 1e-9
    with np.errstate(all="ignore"):
        sums_N = p_NC.sum(axis=1)
    is_wrong_N = ~(np.abs(sums_N - 1) <= slack) | (p_NC < 0).any(axis=1)
    if not is_wrong_N.any():
        return
    row = int(is_wrong_N.argmax())
    if p_NC[row].min() >= 0 and abs(sums_N[row] - 100) <= 10:
        fix = "They look like percentages: divide them by 100."
    elif p_NC[row].min() < 0 or p_NC[row].max() > 1:
        fix = "They look like logits or log-probabilities: apply a softmax."
    else:
        fix = "Fill in any cell or `prob_<class>` column that is missing, or apply a softmax."
    values = listed((f"{name} {value:g}" for name, value in zip(columns, p_NC[row], strict=True)), most=6)
    raise InputError(
        f"{table.place(row)}: {values} sum to {sums_N[row]:g}, but probabilities lie from 0 to 1 and sum "
        f"to 1 ({is_wrong_N.sum():,} of {len(p_NC):,} rows do not). {fix}"
    )
