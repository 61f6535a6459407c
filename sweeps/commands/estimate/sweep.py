"""Estimates for a sweep's unlabelled domains, and each estimator's errors on the labelled ones."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import pyarrow as pa

from shiftsweep.analysis.estimates.agreement import LEAST_MODELS, Agreement
from shiftsweep.analysis.estimates.density_ratios import NO_RATIOS
from shiftsweep.analysis.estimates.estimate import RANKING, Estimator, estimate
from shiftsweep.analysis.estimates.sides import Side, side_of
from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.arrow import arrow_shard
from shiftsweep.sweeps.commands.estimate.request import EstimateOptions, feature_weights
from shiftsweep.sweeps.config.arms import has_class_shares
from shiftsweep.sweeps.data.corpus import texts_of
from shiftsweep.sweeps.result_types import EstimateResult
from shiftsweep.sweeps.store.analyses import save_analysis
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.snapshot import load_rows
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.plots import Place, places_with

_TRUSTED_LINE = 0.95
_MOST_TRIALS = 50


def estimate_sweep(folder: Path, request: EstimateOptions, top: int) -> EstimateResult:
    sweep = Sweep.open(folder)
    if request.columns:
        raise InputError(
            "--slices names columns of files, and a sweep keeps only its texts. Use --regex or --functions."
        )
    if not 1 <= top <= _MOST_TRIALS:
        raise InputError(f"--top is {top}, but must be from 1 to {_MOST_TRIALS}.")
    corrected = [record.number for record in sweep.require_completed() if has_class_shares(record.params)]
    records = [record for record in sweep.completed if record.number not in corrected][:top]
    left_out = (
        f"Trials with `class_shares` cannot be estimated ({listed(corrected)}), as their predictions on the "
        "sources are from before the correction."
    )
    if not records:
        raise InputError(f"{left_out} Run a trial without it.")
    if records[0].objectives and not places_with("ece", records[0].metrics):
        raise InputError(
            f"The task {sweep.config.task} predicts no classes, choices or answers, so its score cannot be "
            "estimated from its confidence. Use a test split."
        )
    with quietly():
        estimator = _Estimator(sweep, request)
        estimator.warnings += [left_out] if corrected else []
        entries = []
        by_training: dict[frozenset[str], list[TrialRecord]] = {}
        for record in records:
            by_training.setdefault(frozenset(record.trained_on), []).append(record)
        for trained_on, group in by_training.items():
            sources = estimator.sources_of(group[0])
            for place in _targets(sweep.manifest, sources, trained_on):
                entries += estimator.entries(group, sources, place)
    if not entries:
        raise InputError(
            f"{folder} has nothing to estimate. {' '.join(estimator.warnings)} It needs a source with a "
            "validation split, and an unlabelled split or another domain's test split."
        )
    order = [record.number for record in records]
    entries.sort(key=lambda entry: (order.index(entry["trial"]), entry["split"] != "unlabelled"))
    errors = _errors([entry for entry in entries if entry["truth"] is not None])
    usable = [
        name for name, by_estimator in entries[0]["estimates"].items() if by_estimator["value"] is not None
    ]
    result = {
        "metric": request.options.metric,
        "lead": next(name for name in [*errors, *usable] if name in usable),
        "estimates": entries[0]["estimates"],
        "targets": entries,
        "errors": errors,
        "warnings": list(dict.fromkeys(estimator.warnings)),
    }
    save_analysis(folder, "estimate", result)
    return cast(EstimateResult, result)


class _Estimator:
    def __init__(self, sweep: Sweep, request: EstimateOptions) -> None:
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
        self.warnings: list[str] = []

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
        if not all(pairs):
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
            self.warnings.append(
                f"{'/'.join(target_place)} is left out, as it and the sources differ in their classes."
            )
            return None
        name = f"trial {record.number}'s predictions"
        # Questions may differ in their numbers of choices.
        both = pa.concat_tables(tables[:-1], promote_options="default"), tables[-1]
        source, target = (side_of(Table(name, [arrow_shard(name, "Parquet", rows, {})])) for rows in both)
        return source, target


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


def _errors(entries: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return each estimator's errors, best first. Those that often give no number come last."""
    errors = {}
    for name in RANKING:
        cases = [(entry["estimates"].get(name, {}), entry["truth"]) for entry in entries]
        if given := [(case, truth) for case, truth in cases if case.get("value") is not None]:
            misses = [abs(case["value"] - truth) for case, truth in given]
            held = [case["low"] <= truth <= case["high"] for case, truth in given if case["low"] is not None]
            errors[name] = {
                "mean": fmean(misses),
                "max": max(misses),
                "held": fmean(held) if held else None,
                "n": len(given),
            }
    return dict(sorted(errors.items(), key=lambda item: (item[1]["n"] < 0.9 * len(entries), item[1]["mean"])))


def _taken(texts: Sequence[str], rows: Sequence[int]) -> list[str]:
    return [texts[row] for row in rows]
