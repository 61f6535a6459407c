"""The functions that make and analyse a model's predictions."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import user_path
from shiftsweep.sweeps import result_types
from shiftsweep.sweeps.api.arguments import (
    AnyPath,
    as_yaml,
    checked,
    folder_of,
    optional_path,
    optional_text,
    path_or_frame,
    request_for,
)

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame, Series


@overload
def predict(
    model: AnyPath,
    rows: "AnyPath | DataFrame | Dataset | Series | Sequence[object]",
    *,
    overrides: Mapping[str, object] | None = None,
    trust_remote_code: bool = False,
    calibrated: bool = False,
) -> "DataFrame": ...


@overload
def predict(
    model: AnyPath,
    rows: "AnyPath | DataFrame | Dataset | Series | Sequence[object] | None" = None,
    out: AnyPath = ...,
    *,
    file: AnyPath | None = None,
    overrides: Mapping[str, object] | None = None,
    trust_remote_code: bool = False,
    calibrated: bool = False,
) -> result_types.PredictResult: ...


@checked
def predict(
    model: AnyPath,
    rows: "AnyPath | DataFrame | Dataset | Series | Sequence[object] | None" = None,
    out: AnyPath | None = None,
    *,
    file: AnyPath | None = None,
    overrides: Mapping[str, object] | None = None,
    trust_remote_code: bool = False,
    calibrated: bool = False,
) -> "DataFrame | result_types.PredictResult":
    """Make an exported model's predictions for some rows, and score them if the rows have labels.

    Args:
        model: A folder that `export` has written.
        rows: A pandas `DataFrame`, a `datasets.Dataset`, a list or `Series` of texts, or a file.
        out: A new `.parquet`, `.csv`, `.tsv` or `.jsonl` file to write the predictions to.
        file: The file of the rows, in place of `rows`.
        overrides: A domain's keys for reading the rows, such as `{"columns.text": "body"}`.
        trust_remote_code: Whether to run the code that comes with the model.
        calibrated: Whether to divide the logits by the model's temperature.

    Returns:
        A data frame with a row for each row, under its index. Its `attrs` have `metrics` and `notices`.
        With `out`, the dictionary that `--json` prints.

    Example:
        >>> shiftsweep.predict("model", ["A fine film.", "Dull."])["prediction"]
        >>> shiftsweep.predict("model", "new.csv", "predictions.csv")["metrics"]
    """
    from shiftsweep.sweeps.exporting.predicting import predict_file, predict_frame

    if (rows is None) == (file is None):
        raise InputError("Give the rows to score once, either as the argument `rows` or as `file`.")
    source, keys = path_or_frame(rows if file is None else file, "rows"), as_yaml(overrides)
    if out is None:
        return predict_frame(user_path(model), source, keys, trust_remote_code, calibrated)
    return predict_file(user_path(model), source, user_path(out), keys, trust_remote_code, calibrated)


@checked
def calibration(
    path: "AnyPath | DataFrame | Dataset",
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
        path: Predictions, as a file, a data frame or a data set; or a sweep's folder.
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

    predictions = path_or_frame(path, "path")
    return measure_calibration(predictions, bins, binning, p, resamples, trial, optional_path(plot))


@checked
def similarity(
    a: "AnyPath | DataFrame | Dataset | Series | Sequence[object]",
    b: "AnyPath | DataFrame | Dataset | Series | Sequence[object]",
    *,
    embedding: AnyPath | None = None,
    samples: int = 1000,
    task: str = "classification",
    column: str | None = None,
    seed: int = 0,
) -> result_types.SimilarityResult:
    """Measure how alike the texts of `a` and `b` are. Each is a file, a data frame, a data set or a list.

    Args:
        embedding: A GloVe or word2vec file, or a Hugging Face encoder. The default is all-MiniLM-L6-v2.
        samples: The most texts to take from each.
        task: The task whose layout the rows have.
        column: The column of the texts.
        seed: The seed of the sample and the clusters.

    Example:
        >>> shiftsweep.similarity("books.csv", "kitchen.csv")["metrics"]["mauve"]
    """
    from shiftsweep.sweeps.commands.similarity import measure_similarity

    sources = [path_or_frame(a, "a"), path_or_frame(b, "b")]
    return measure_similarity(sources, optional_text(embedding), samples, task.lower(), column, seed)


@checked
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


@checked
def rank_sources(
    file: AnyPath | Mapping[str, Any],
    *,
    target: str,
    overrides: Mapping[str, object] | None = None,
    embedding: AnyPath | None = None,
    samples: int = 500,
) -> result_types.RankSourcesResult:
    """Rank the domains that have a `train` split by how like a target their text is, without training.

    Args:
        file: A sweep file, or a dictionary of its keys. `overrides` are as for `run`.
        target: One of its domains, whose labels are not needed.
        embedding: As for `similarity`.
        samples: The most texts to take from each domain.

    Example:
        >>> shiftsweep.rank_sources("sweep.yaml", target="hotels")["sources"][0]["source"]
    """
    from shiftsweep.sweeps.commands.rank_sources import rank_sources as rank

    return rank(request_for(file, None, overrides, None), target, optional_text(embedding), samples)
