"""Estimates without labels, for a sweep's unlabelled splits and for the labelled domains that test them."""

import math
from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from shiftsweep.analysis.estimates.agreement import LEAST_MODELS, Agreement
from shiftsweep.analysis.estimates.back_test import back_test
from shiftsweep.analysis.estimates.density_ratios import NO_RATIOS
from shiftsweep.analysis.estimates.estimate import Estimator, estimate
from shiftsweep.analysis.estimates.sides import Side, side_of
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.arrow import arrow_shard
from shiftsweep.sweeps.config.arms import has_class_shares
from shiftsweep.sweeps.data.corpus import texts_of
from shiftsweep.sweeps.estimating.request import EstimateOptions, feature_weights
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.snapshot import load_rows
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.plots import Place, places_with
from shiftsweep.trainables.config import predictions_file

_TRUSTED_LINE = 0.95


def can_estimate(record: TrialRecord) -> bool:
    """Return whether a trial has confidences on validation rows, from the model that it has ended with."""
    return bool(places_with("ece", record.metrics)) and not has_class_shares(record.params)


def label_free_entries(
    sweep: Sweep, records: Sequence[TrialRecord], request: EstimateOptions, warnings: list[str]
) -> list[dict[str, Any]]:
    """Return the estimates for each of these trials and each target."""
    estimator, entries = _Estimator(sweep, request, warnings), []
    by_training: dict[frozenset[str], list[TrialRecord]] = {}
    for record in records:
        by_training.setdefault(frozenset(record.trained_on), []).append(record)
    for trained_on, group in by_training.items():
        sources, of_group = estimator.sources_of(group[0]), []
        for place in _targets(sweep.manifest, sources, trained_on):
            # `evaluate` may have added a split on which some trials could not be scored.
            is_added = place[1] in sweep.manifest.added_tests
            scored = [
                r for r in group if not is_added or sweep.storage.has(predictions_file(r.number, *place))
            ]
            of_group += estimator.entries(scored, sources, place)
        back_test(of_group)
        entries += of_group
    return entries


def stored_side(record: TrialRecord, tables: Sequence[pa.Table]) -> Side:
    name = f"trial {record.number}'s predictions"
    rows = pa.concat_tables(tables, promote_options="default")  # Questions may differ in their choices.
    return side_of(Table(name, [arrow_shard(name, "Parquet", rows, {})]))


class _Estimator:
    def __init__(self, sweep: Sweep, request: EstimateOptions, warnings: list[str]) -> None:
        self._sweep, self._request = sweep, request
        # A column of probabilities for a choice, unlike one for a class, has another meaning in each row.
        self._has_classes = bool(sweep.config.labels)
        parts = {(part.split, part.domain): part for part in sweep.manifest.data.parts}
        self._validated = [domain for split, domain in parts if split == "validation"]
        self._texts = cache(
            lambda place: texts_of(
                load_rows(sweep.folder, parts[place].fingerprint), sweep.task_spec.text_columns
            )
        )
        self._embedding = cache(request.embedder)
        self._warnings = warnings

    def sources_of(self, record: TrialRecord) -> tuple[Place, ...]:
        """Return the validation splits of a trial's sources, or all of them if it was not trained."""
        return tuple(
            ("validation", d) for d in self._validated if d in record.trained_on or not record.trained_on
        )

    def entries(
        self, records: Sequence[TrialRecord], sources: Sequence[Place], place: Place
    ) -> list[dict[str, Any]]:
        """Return the estimates on one target, for trials that share their sources."""
        pairs = [self._sides(record, sources, place) for record in records]
        if not (pairs and all(pairs)):
            return []
        sides: list[tuple[Side, Side]] = list(filter(None, pairs))

        def texts() -> tuple[list[str], list[str]]:
            return [text for source in sources for text in self._texts(source)], self._texts(place)

        ratios = NO_RATIOS
        if self._request.embedding != "none":
            sizes = list(map(len, sides[0]))
            ratios = feature_weights(sizes, lambda side, rows: self._embedding()(_taken(texts()[side], rows)))
        agreements, cautions = _agreements(sides) if self._request.options.metric == "accuracy" else ([], [])
        entries = []
        for index, (record, (source, target)) in enumerate(zip(records, sides, strict=True)):
            slices, options = self._request.sliced(source, target, texts, self._has_classes)
            result = estimate(
                source,
                target,
                slices,
                options,
                ratios,
                {"agreement": agreements[index]} if agreements else {},
            )
            result["warnings"] += cautions
            on = {"sources": [name for _, name in sources], "split": place[0], "domain": place[1]}
            entries.append({"trial": record.number, **on, **result})
        return entries

    def _sides(
        self, record: TrialRecord, sources: Sequence[Place], target_place: Place
    ) -> tuple[Side, Side] | None:
        tables = [self._sweep.predictions(record.number, *place) for place in (*sources, target_place)]
        classes = {
            frozenset(name for name in table.column_names if name.startswith("prob_")) for table in tables
        }
        if self._has_classes and len(classes) > 1:
            self._warnings.append(
                f"{'/'.join(target_place)} is left out, as it and the sources differ in their classes."
            )
            return None
        return stored_side(record, tables[:-1]), stored_side(record, tables[-1:])


def _targets(manifest: Manifest, sources: Sequence[Place], trained_on: Collection[str]) -> list[Place]:
    """Return every unlabelled split, and one labelled split of each domain that is no source."""
    places = [(part.split, part.domain) for part in manifest.data.parts if part.split != "train"]
    targets = []
    for split, domain in places if sources else ():
        is_source = domain in trained_on or ("validation", domain) in sources
        stands_for_domain = split == "test" or ("test", domain) not in places
        if split == "unlabelled" or (stands_for_domain and not is_source):
            targets.append((split, domain))
    return targets


def _agreements(sides: Sequence[tuple[Side, Side]]) -> tuple[list[Estimator], list[str]]:
    if len(sides) < LEAST_MODELS:
        return [], []
    source_KN, target_KM = (
        np.unique([pair[side].table.cells("prediction") for pair in sides], return_inverse=True)[1]
        for side in (0, 1)
    )
    agreement = Agreement(source_KN, target_KM, np.array([source.correct_N for source, _ in sides]))
    fit = agreement.accuracies(*(np.full(len(side), 1 / len(side)) for side in sides[0]))[1]
    cautions = []
    if math.isnan(fit):
        cautions.append("The trials are too alike for agreement to give a number.")
    elif fit < _TRUSTED_LINE:
        cautions.append(
            f"The trials' agreements fit a line with an R² of {math.floor(1000 * fit) / 1000}, which is "
            f"below {_TRUSTED_LINE}, so do not trust the estimator `agreement`."
        )

    def of(model: int, source_N: Floats, target_M: Floats) -> float:
        return float(agreement.accuracies(source_N, target_M)[0][model])

    return [partial(of, model) for model in range(len(sides))], cautions


def _taken(texts: Sequence[str], rows: Sequence[int]) -> list[str]:
    return [texts[row] for row in rows]
