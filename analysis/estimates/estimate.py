"""Every estimator on one model, source and target, with their intervals.

Array names end in their shape: N source rows, M target rows, K slices, R resamples.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.calibration.temperature import fit_scaling
from shiftsweep.analysis.estimates import confidence
from shiftsweep.analysis.estimates.density_ratios import Ratios
from shiftsweep.analysis.estimates.mandoline import Edge, Mandoline, Noise
from shiftsweep.analysis.estimates.margins import measured_margin, set_intervals
from shiftsweep.analysis.estimates.sides import Side, WeightedScore, metric_of, required_metric
from shiftsweep.analysis.estimates.slices import Slices
from shiftsweep.analysis.intervals import ENDS, resampled_shares
from shiftsweep.analysis.metrics.forecasts import ClassForecasts, Floats, logarithm
from shiftsweep.infra.errors import listed

# An estimator takes the shares of the source's and the target's rows. NaN means that it did not converge.
Estimator = Callable[[Floats, Floats], float]

# The first that gives a number leads, unless a back-test knows better. See docs/reference/studies.md.
RANKING = ("combined", "cot", "agreement", "mandoline", "doc", "atc", "kmm", "cbiw", "ulsif", "source")

_KEYS = ("value", "low", "high", "sampling_low", "sampling_high")
_COMBINED_METRICS = ("accuracy", "macro_f1")
_FEW_EFFECTIVE_ROWS = 50
_MAX_TRANSPORTED = 2000
_MUCH_OF_THE_TARGET = 0.2
_ENOUGH_LABELS = 0.9


@dataclass(frozen=True)
class Options:
    metric: str
    resamples: int
    ridge: float
    edges: Sequence[Edge] = ()
    noise: Mapping[int, Noise] = field(default_factory=dict)
    by_class: bool = True  # This says whether a column of probabilities means the same in every row.


def estimate(
    source: Side,
    target: Side,
    slices: Slices,
    options: Options,
    ratios: Ratios,
    others: Mapping[str, Estimator],
) -> dict[str, Any]:
    """Run every estimator that applies. The target's labels are read only to report `truth`."""
    metric = required_metric(source, options.metric)
    known_N, warnings = metric.known_N, []
    if not known_N.all():
        warnings.append(f"Source rows left out for having no label: {np.sum(~known_N):,}.")
    labelled = source.only(known_N)
    estimators: dict[str, Estimator] = {"source": lambda source_N, _target_M: metric.of(source_N), **others}
    weights: dict[str, Floats] = {}
    diagnosis: dict[str, Any] = {"slices": [], "unsupported_share": 0.0, "moment_gap": None}
    if slices:
        source_NK = np.column_stack([signs_N for signs_N, _ in slices.values()])[known_N]
        target_MK = np.column_stack([signs_M for _, signs_M in slices.values()])
        mandoline = Mandoline(source_NK, target_MK, options.edges, options.noise, options.ridge)
        fit = mandoline.fit()
        estimators["mandoline"] = partial(_by_mandoline, mandoline, metric)
        diagnosis = _diagnose_slices(list(slices), source_NK, target_MK, options, metric, warnings)
        diagnosis["moment_gap"] = fit.gap
        if fit.converged:
            weights["mandoline"] = fit.weights_N
        else:
            warnings.append(
                f"No weights make the source's slices look like the target's (a gap of {fit.gap:.2g} is "
                "left), so Mandoline gives no number. Use fewer slices or more source rows, or accept a bias "
                "with --ridge."
            )
    if ratios.unsupported_share > _MUCH_OF_THE_TARGET:
        warnings.append(
            f"By its features, {ratios.unsupported_share:.0%} of the target has no support in the source, so "
            f"{listed(ratios.by_estimator)} do not speak for that part."
        )
    for name, ratios_N in ratios.by_estimator.items():
        weights_N = np.zeros(len(labelled)) if ratios_N is None else ratios_N[known_N]
        estimators[name] = partial(_by_ratios, weights_N, metric)
        if weights_N.any():
            weights[name] = weights_N
        else:
            warnings.append(f"{name} found no weights, so it gives no number.")
    of_accuracy = _by_confidence(labelled, target, options) if options.metric in _COMBINED_METRICS else {}
    if of_accuracy:
        estimators["combined"] = partial(_combined, of_accuracy, metric)
    if options.metric == "accuracy":
        estimators |= of_accuracy

    sizes = {name: float(w_N.sum() ** 2 / (w_N @ w_N)) for name, w_N in weights.items()}
    if few := [name for name, size in sizes.items() if size < min(_FEW_EFFECTIVE_ROWS, len(labelled) / 2)]:
        warnings.append(
            f"The weights of {listed(few)} rest on under {_FEW_EFFECTIVE_ROWS} rows' worth of the source."
        )
    estimates = {
        name: _with_sampling_range(estimators[name], len(labelled), len(target), metric, options.resamples)
        | {"effective_sample_size": sizes.get(name)}
        for name in RANKING
        if name in estimators
    }
    truth = _truth(target, options.metric, warnings)
    rows = {"source": len(labelled), "target": len(target)}
    entry = {"estimates": estimates, "truth": truth, "rows": rows, **diagnosis, "warnings": warnings}
    entry |= {"bounds": [metric.lowest, metric.highest], "back_tested_on": 0}
    values = {name: each["value"] for name, each in estimates.items() if each["value"] is not None}
    shares = _equal_shares(len(labelled)), _equal_shares(len(target))
    accuracies = {name: estimator(*shares) for name, estimator in of_accuracy.items()}
    set_intervals(
        entry, next(iter(values)), measured_margin(options.metric, metric, values, accuracies, rows)
    )
    return entry


def _truth(target: Side, name: str, warnings: list[str]) -> float | None:
    if (hidden := metric_of(target, name)) is None:
        return None
    if (count := int(hidden.known_N.sum())) < _ENOUGH_LABELS * len(target):
        warnings.append(f"Only {count:,} of the target's rows have a label, so the errors are not known.")
        return None
    return hidden.of(_equal_shares(count))


def _with_sampling_range(
    estimator: Estimator, source_size: int, target_size: int, metric: WeightedScore, resamples: int
) -> dict[str, float | None]:
    if math.isnan(value := estimator(_equal_shares(source_size), _equal_shares(target_size))):
        return dict.fromkeys(_KEYS)
    if not resamples:
        return dict.fromkeys(_KEYS) | {"value": value}
    rng = np.random.default_rng(0)
    draws_R = np.empty(resamples)
    for index in range(resamples):
        source_N = resampled_shares(source_size, 1, rng)[0]
        draws_R[index] = estimator(source_N, resampled_shares(target_size, 1, rng)[0])
    # A resample without a fit could have given anything.
    low = float(np.quantile(np.nan_to_num(draws_R, nan=metric.lowest), ENDS[0]))
    high = float(np.quantile(np.nan_to_num(draws_R, nan=metric.highest), ENDS[1]))
    if high - low < 1e-9:  # Every row has the same score, so the rule of three gives the interval.
        share = min(3 / source_size, 1)
        low, high = value + share * (metric.lowest - value), value + share * (metric.highest - value)
    return dict.fromkeys(_KEYS) | {
        "value": value,
        "sampling_low": min(low, value),
        "sampling_high": max(high, value),
    }


def _combined(
    of_accuracy: Mapping[str, Estimator], metric: WeightedScore, source_N: Floats, target_M: Floats
) -> float:
    """Return the source's score, moved as far as COT and DoC move its accuracy on average."""
    accuracies = [of_accuracy[name](source_N, target_M) for name in ("cot", "doc") if name in of_accuracy]
    change = np.mean(accuracies) - of_accuracy["source"](source_N, target_M)
    return float(np.clip(metric.of(source_N) + change, 0, 1))


def _by_mandoline(mandoline: Mandoline, metric: WeightedScore, source_N: Floats, target_M: Floats) -> float:
    fit = mandoline.fit(source_N, target_M)
    return metric.of(fit.weights_N) if fit.converged else math.nan


def _by_ratios(ratios_N: Floats, metric: WeightedScore, source_N: Floats, _target_M: Floats) -> float:
    total = ratios_N @ source_N
    return metric.of(ratios_N * source_N / total) if total else math.nan


def _by_confidence(source: Side, target: Side, options: Options) -> dict[str, Estimator]:
    """Return the estimators of accuracy that read the model's confidence, and the source's own accuracy."""
    if source.confidence_N is None or target.confidence_N is None:
        return {}
    known = source.confidence_N, source.correct_N, target.confidence_N
    estimators: dict[str, Estimator] = {
        "source": lambda source_N, _target_M: float(source_N @ source.correct_N),
        "atc": partial(confidence.thresholded, *known),
        "doc": partial(confidence.difference, *known),
    }
    if options.by_class and target.classes and (source.labels_N >= 0).all():
        rows = np.sort(np.random.default_rng(0).permutation(len(target))[:_MAX_TRANSPORTED])
        # No temperature softens a probability that was rounded to 0.
        least = min(side.p_NC[side.p_NC > 0].min() for side in (source, target)) / 4
        forecasts = ClassForecasts(logarithm(np.maximum(source.p_NC, least)), source.labels_N)
        scaling = fit_scaling([(forecasts, np.arange(len(source)))])
        p_MC = np.maximum(target.p_NC[rows], least) ** (1 / scaling.temperature if scaling else 1)
        p_MC /= p_MC.sum(axis=1, keepdims=True)
        estimators["cot"] = lambda source_N, target_M: confidence.transported(
            p_MC, source.labels_N, source_N, target_M[rows] / target_M[rows].sum()
        )
    return estimators


def _diagnose_slices(
    names: Sequence[str],
    source_NK: NDArray[np.int8],
    target_MK: NDArray[np.int8],
    options: Options,
    metric: WeightedScore,
    warnings: list[str],
) -> dict[str, Any]:
    """Return the slices by how much they shifted, and the share of the target with unseen values."""
    unsupported_M, lacking = np.zeros(len(target_MK), bool), []
    for members in [*((index,) for index in range(len(names))), *options.edges]:
        base_3 = np.array([1, 3][: len(members)], np.int8)
        source_N, target_M = source_NK[:, members] @ base_3, target_MK[:, members] @ base_3
        # An abstention says nothing that the source would have to match.
        if (new_M := ~np.isin(target_M, np.unique(source_N)) & target_MK[:, members].all(axis=1)).any():
            unsupported_M |= new_M
            lacking.append(":".join(names[index] for index in members))
    if lacking:
        warnings.append(
            f"{unsupported_M.mean():.1%} of the target has no support in the source, which has no row with "
            f"its value of {listed(lacking, most=5)}."
        )
    shifts = [
        {
            "name": name,
            "source": float(inside_N.mean()),
            "target": float(np.mean(target_M > 0)),
            "score": metric.of(inside_N / inside_N.sum()) if inside_N.any() else None,
        }
        for name, inside_N, target_M in zip(names, source_NK.T > 0, target_MK.T, strict=True)
    ]
    shifts.sort(key=lambda shift: -abs(shift["target"] - shift["source"]))  # type: ignore[operator]
    return {"slices": shifts, "unsupported_share": float(unsupported_M.mean())}


def _equal_shares(size: int) -> Floats:
    return np.full(size, 1 / size)
