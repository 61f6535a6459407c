"""The functions that make and analyse a model's predictions."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import user_path
from shiftsweep.sweeps import result_types
from shiftsweep.sweeps.api.arguments import AnyPath, as_yaml, folder_of, optional_path, optional_text

if TYPE_CHECKING:
    pass


def predict(
    model: AnyPath,
    file: AnyPath,
    out: AnyPath,
    *,
    overrides: Mapping[str, object] | None = None,
    trust_remote_code: bool = False,
    calibrated: bool = False,
) -> result_types.PredictResult:
    """Write an exported model's predictions for a file, and score them if the file has labels.

    Args:
        model: A folder that `export` has written.
        file: The rows to score.
        out: A new `.parquet`, `.csv`, `.tsv` or `.jsonl` file.
        overrides: A domain's keys for reading the file, such as `{"columns.text": "body"}`.
        trust_remote_code: Whether to run the code that comes with the model.
        calibrated: Whether to divide the logits by the model's temperature.

    Example:
        >>> shiftsweep.predict("model", "new.csv", "predictions.csv")["metrics"]
    """
    from shiftsweep.sweeps.exporting.predicting import predict_file

    return predict_file(
        user_path(model), user_path(file), user_path(out), as_yaml(overrides), trust_remote_code, calibrated
    )


def calibration(
    path: AnyPath,
    *,
    bins: int = 15,
    binning: str = "width",
    p: float = 1,
    resamples: int = 1000,
    trial: int | None = None,
    plot: AnyPath | None = None,
) -> result_types.CalibrationResult:
    """Measure how well a model's confidence matches its accuracy.

    Args:
        path: A predictions file, or a sweep's folder.
        bins: The number of bins.
        binning: Whether the bins have equal `width` or equal `mass`.
        p: The norm of the expected calibration error (ECE).
        resamples: The number of bootstrap resamples. With 0 there are no intervals.
        trial: The trial of a sweep. The default is the best.
        plot: A picture to write, or a folder for a sweep's pictures.

    Example:
        >>> shiftsweep.calibration("predictions.csv")["ece"]
    """
    from shiftsweep.sweeps.commands.calibration.command import measure_calibration

    return measure_calibration(user_path(path), bins, binning, p, resamples, trial, optional_path(plot))


def similarity(
    a: AnyPath,
    b: AnyPath,
    *,
    embedding: AnyPath | None = None,
    samples: int = 1000,
    task: str = "classification",
    column: str | None = None,
    seed: int = 0,
) -> result_types.SimilarityResult:
    """Measure how alike the texts of the files `a` and `b` are.

    Args:
        embedding: A GloVe or word2vec file, or a Hugging Face encoder. The default is all-MiniLM-L6-v2.
        samples: The most texts to take from each file.
        task: The task whose layout the files have.
        column: The column of the texts.
        seed: The seed of the sample and the clusters.

    Example:
        >>> shiftsweep.similarity("books.csv", "kitchen.csv")["metrics"]["mauve"]
    """
    from shiftsweep.sweeps.commands.similarity import measure_similarity

    return measure_similarity(
        [user_path(a), user_path(b)], optional_text(embedding), samples, task.lower(), column, seed
    )


def correlate(
    *sweeps: AnyPath,
    tracking: str | None = None,
    embedding: AnyPath | None = None,
    metric: str | None = None,
    plot: AnyPath | None = None,
) -> result_types.CorrelateResult:
    """Relate the similarity of domains to the scores across them. `embedding` is as for `similarity`.

    Args:
        sweeps: The sweeps' folders, or their names if `tracking` is given.
        tracking: The URI of an MLflow store that has the named sweeps.
        metric: The score. The default is each sweep's objective.
        plot: A folder for the heat maps.

    Example:
        >>> shiftsweep.correlate("runs/transfer")["pooled"]["wasserstein"]
    """
    from shiftsweep.sweeps.commands.correlate.command import correlate_sweeps

    folders = [folder_of(sweep) if "://" in str(sweep) else user_path(sweep) for sweep in sweeps]
    return correlate_sweeps(folders, tracking, optional_text(embedding), metric, optional_path(plot))


def estimate(
    dir: AnyPath | None = None,
    *,
    source: AnyPath | None = None,
    target: AnyPath | None = None,
    slices: Sequence[str] = (),
    rules: Mapping[str, str | Callable[[str], object]] | None = None,
    edges: Sequence[str] = (),
    noise: Mapping[str, Any] | None = None,
    metric: str = "accuracy",
    ridge: float = 0,
    embedding: AnyPath | None = None,
    resamples: int = 200,
    top: int = 10,
) -> result_types.EstimateResult:
    """Estimate a model's score on a domain without labels. `embedding` is as for `similarity`.

    Args:
        dir: A sweep's folder, in place of `source` and `target`.
        source: A predictions file with labels.
        target: The same model's predictions on the target.
        slices: The columns to slice by.
        rules: More slices by name, each a regular expression or a function of a text.
        edges: Pairs of slices that shift together, each as `a:b`.
        noise: For each noisy slice, the probabilities of its true values.
        metric: `accuracy`, `macro_f1`, `log_loss`, `brier`, or a column of numbers.
        ridge: Mandoline's penalty on its coefficients.
        resamples: The number of bootstrap resamples. With 0 there are no intervals.
        top: How many of a sweep's best trials to estimate for.

    Example:
        >>> shiftsweep.estimate(source="validation.csv", target="predictions.csv")["estimates"]
    """
    from shiftsweep.analysis.estimates.estimate import Options
    from shiftsweep.sweeps.commands.estimate.request import EstimateOptions

    options = Options(metric.lower(), resamples, ridge)
    request = EstimateOptions(
        slices, rules or {}, edges, {} if noise is None else noise, options, optional_text(embedding)
    )
    if source and target and not dir:
        from shiftsweep.sweeps.commands.estimate.files import estimate_files

        return estimate_files(user_path(source), user_path(target), request)
    if source or target or not dir:
        raise InputError("Give either a sweep's folder, or both --source and --target.")
    from shiftsweep.sweeps.commands.estimate.sweep import estimate_sweep

    return estimate_sweep(folder_of(dir), request, top)
