"""Estimating from two tables of predictions."""

from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from shiftsweep.analysis.estimates.density_ratios import NO_RATIOS
from shiftsweep.analysis.estimates.estimate import estimate
from shiftsweep.analysis.estimates.sides import required_metric, side_of
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.analysis.predictions import USUAL_NAMES, predictions_table
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.names import fold, tidy
from shiftsweep.infra.tables import SKIPPED, Frame, Table
from shiftsweep.sweeps.commands.estimate.file_labels import TargetFile
from shiftsweep.sweeps.commands.estimate.label_files import Budget
from shiftsweep.sweeps.estimating.request import EstimateOptions, feature_weights
from shiftsweep.sweeps.estimating.with_labels import lead_with_ppi
from shiftsweep.sweeps.result_types import EstimateResult, SampleResult

_TEXT = "text"
_FEATURE = "feature_"


def estimate_files(
    source_path: Path | Frame, target_path: Path | Frame, request: EstimateOptions, budget: Budget
) -> EstimateResult | SampleResult:
    wanted = [*USUAL_NAMES, _TEXT, *request.columns]
    tables = [predictions_table(path, wanted) for path in (source_path, target_path)]
    source, target = map(side_of, tables)
    required_metric(source, request.options.metric)
    are_same = list(map(tidy, source.classes)) == list(map(tidy, target.classes))
    if source.classes and target.classes and not are_same:
        raise InputError(
            f"{source_path} has the classes {listed(source.classes)}, but {target_path} has "
            f"{listed(target.classes)}. Both must be one model's predictions."
        )
    to_label = TargetFile(target, budget) if budget.sample or budget.labels else None
    if to_label and budget.sample:
        return to_label.draw()

    @cache
    def texts() -> tuple[list[str], list[str]]:
        for table in tables:
            if not table.find(_TEXT):
                raise InputError(
                    f"{table.source} has no column `text` to slice by or embed. Add or rename one."
                )
        return tables[0].cells(_TEXT), tables[1].cells(_TEXT)

    slices, options = request.sliced(source, target, texts)
    names, others = (
        sorted(fold(column) for column in table.names if fold(column).startswith(_FEATURE))
        for table in tables
    )
    if names != others and not request.embedding:
        raise InputError(
            f"{listed(sorted(set(names) ^ set(others)), most=5)}: only one of {source_path} and "
            f"{target_path} has that. Give both the same features, or do without them by `--embedding none`."
        )
    sizes, ratios = (len(source), len(target)), NO_RATIOS
    if names and not request.embedding:
        ratios = feature_weights(sizes, lambda side, rows: _features(tables[side], names, rows))
    elif request.embedding != "none" and (request.embedding or all(table.find(_TEXT) for table in tables)):
        with quietly():
            embed = request.embedder()
            ratios = feature_weights(sizes, lambda side, rows: embed([texts()[side][row] for row in rows]))
    if not (slices or ratios.by_estimator):
        raise InputError(
            f"{target_path} and {source_path} share nothing to estimate from. Give both `prob_<class>` "
            "columns, a `confidence`, a `text`, or columns that --slices names."
        )
    result = estimate(source, target, slices, options, ratios, others={})
    result["warnings"] += [
        f"{table.source}: rows left out as {SKIPPED}: {table.skipped:,}." for table in tables if table.skipped
    ]
    summaries = [to_label.summary()] if to_label else []
    for summary in summaries:
        lead_with_ppi(result, summary["scores"][0][options.metric])
    return cast(EstimateResult, {"metric": options.metric, **result, "labels": summaries})


def _features(table: Table, names: list[str], rows: Any) -> Floats:
    features = np.column_stack([table.numbers(name)[rows] for name in names])
    if len(wrong := np.argwhere(~np.isfinite(features))):
        row, column = wrong[0]
        raise InputError(f"{table.place(rows[row])}: {names[column]} is empty or not finite. Fill it in.")
    return features
