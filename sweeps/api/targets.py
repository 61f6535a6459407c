"""The functions that say how good a model is on its target."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps import result_types
from shiftsweep.sweeps.api.arguments import (
    AnyPath,
    as_yaml,
    checked,
    folder_of,
    optional_path,
    optional_text,
    path_or_frame,
)

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame


@checked
def estimate(
    dir: AnyPath | None = None,
    *,
    source: "AnyPath | DataFrame | Dataset | None" = None,
    target: "AnyPath | DataFrame | Dataset | None" = None,
    slices: Sequence[str] = (),
    rules: Mapping[str, str | re.Pattern[str] | Callable[[str], object]] | None = None,
    edges: Sequence[str] = (),
    noise: Mapping[str, Any] | None = None,
    metric: str = "accuracy",
    ridge: float = 0,
    embedding: AnyPath | None = None,
    resamples: int = 200,
    top: int = 10,
    sample: int | None = None,
    out: AnyPath | None = None,
    labels: "AnyPath | DataFrame | Dataset | Sequence[AnyPath | DataFrame | Dataset]" = (),
    random_sample: bool = False,
    domain: str | None = None,
) -> Any:
    """Estimate a model's score on a domain with few labels or none. `embedding` is as for `similarity`.

    Args:
        dir: A sweep's folder, in place of `source` and `target`.
        source: Predictions with labels, as a file, a data frame or a data set.
        target: The same model's predictions on the target.
        slices: The columns to slice by.
        rules: More slices by name, each a regular expression or a function of a text.
        edges: Pairs of slices that shift together, each as `a:b`.
        noise: For each noisy slice, the probabilities of its true values.
        metric: `accuracy`, `macro_f1`, `log_loss`, `brier`, or a column of numbers. For a task without
            classes, one of its own metrics; by default the first.
        ridge: Mandoline's penalty on its coefficients.
        resamples: The number of bootstrap resamples. With 0 there are no sampling ranges.
        top: How many of a sweep's best trials to estimate for.
        sample: How many of the target's rows to choose for labelling, in place of estimating.
        out: A new file to write those rows to.
        labels: That file with its labels filled in, or a list of such files.
        random_sample: Whether you drew the rows of `labels` yourself, each with the same chance.
        domain: The target of `sample` and `labels`, if a sweep has several.

    Returns:
        An `EstimateResult`, or with `sample` a `SampleResult`.

    Example:
        >>> shiftsweep.estimate(source="validation.csv", target="predictions.csv")["estimates"]
    """
    from shiftsweep.analysis.estimates.estimate import Options
    from shiftsweep.sweeps.commands.estimate.label_files import Budget, require_sample_metric
    from shiftsweep.sweeps.estimating.request import EstimateOptions

    files = [
        path_or_frame(file, "labels") for file in (labels if isinstance(labels, list | tuple) else [labels])
    ]
    budget = Budget(sample, optional_path(out), files, random_sample)
    if files and not dir:
        require_sample_metric(metric.lower(), [])
    if domain is not None and not (dir and (sample or files)):
        raise InputError("--domain names a sweep's target for --sample or --labels. Remove it.")
    options = Options(metric.lower(), resamples, ridge)
    by_name: Mapping[str, Any] = rules or {}
    request = EstimateOptions(
        slices, by_name, edges, {} if noise is None else noise, options, optional_text(embedding)
    )
    if source is not None and target is not None and not dir:
        from shiftsweep.sweeps.commands.estimate.files import estimate_files

        return estimate_files(
            path_or_frame(source, "source"), path_or_frame(target, "target"), request, budget
        )
    if source is not None or target is not None or not dir:
        raise InputError("Give either a sweep's folder, or both --source and --target.")
    from shiftsweep.sweeps.commands.estimate.sweep import estimate_sweep

    return estimate_sweep(folder_of(dir), request, top, budget, domain)


@checked
def evaluate(
    dir: AnyPath,
    *,
    domain: str,
    test: "AnyPath | DataFrame | Dataset",
    overrides: Mapping[str, object] | None = None,
) -> result_types.EvaluateResult:
    """Add a test split to a sweep, and score its finished trials on it without training.

    Args:
        dir: The sweep's folder.
        domain: One of its domains that has no test split, or a new one.
        test: Labelled rows, as a file, a data frame or a data set.
        overrides: A domain's keys for reading the rows, such as `{"columns.text": "body"}`.

    Example:
        >>> shiftsweep.evaluate("runs/reviews", domain="hotels", test="hotels.csv")["trials"][0]["metrics"]
    """
    from shiftsweep.sweeps.commands.evaluate.command import evaluate_sweep

    return evaluate_sweep(folder_of(dir), domain, path_or_frame(test, "test"), as_yaml(overrides))
