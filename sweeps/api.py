"""The Python API: a function for each command, which returns what the command prints with `--json`.

Each function imports its command when it is called, so that `import shiftsweep` stays quick.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import user_path
from shiftsweep.sweeps import recipes, result_types

if TYPE_CHECKING:
    from shiftsweep.sweeps.planning.preview import Preview
    from shiftsweep.sweeps.store.results import Results

AnyPath = str | PathLike[str]


def init(recipe: str, path: AnyPath | None = None) -> Path:
    """Write a commented sweep file, and return its path.

    Args:
        recipe: The name of a shipped recipe, such as `fine-tuning`.
        path: The file or folder to write to. The default is `<recipe>.yaml`.

    Example:
        >>> shiftsweep.init("fine-tuning", "sweep.yaml")
    """
    return recipes.write_recipe(recipe, _optional(path))


def check(
    file: AnyPath,
    *,
    dir: AnyPath | None = None,
    address: str | None = None,
    overrides: Mapping[str, object] | None = None,
) -> "Preview":
    """Validate a sweep file, its data and its resources, without running a trial.

    The arguments are those of `run`. The result says what would run, and forecasts its time and disk.

    Example:
        >>> shiftsweep.check("sweep.yaml").seconds
    """
    from shiftsweep.sweeps.commands.check import preview
    from shiftsweep.sweeps.planning.request import from_file

    return preview(from_file(user_path(file), _optional(dir), _as_yaml(overrides), address))


def run(
    file: AnyPath,
    *,
    dir: AnyPath | None = None,
    address: str | None = None,
    overrides: Mapping[str, object] | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Run a sweep, or resume it if its folder exists.

    Args:
        file: The sweep file.
        dir: The sweep's folder. The default is `runs/<name>` beside the file.
        address: The head of a Ray cluster, as `host:port`. By default, trials run on this machine.
        overrides: Values that replace the file's, by their dotted keys. A string is read as YAML.
        executor: `ray`, or `in_process` for debugging. The default is SHIFTSWEEP_EXECUTOR, or else `ray`.
        quiet: Whether to print no progress.

    Raises:
        InputError: The file, its data or its model is wrong.
        WorkFailed: No trial completed.

    Example:
        >>> results = shiftsweep.run("sweep.yaml", overrides={"search.trials": 8})
        >>> results.trials.loc[results.best]
    """
    from shiftsweep.sweeps.commands.run import launch_search
    from shiftsweep.sweeps.planning.request import from_file

    return launch_search(
        from_file(user_path(file), _optional(dir), _as_yaml(overrides), address), quiet, executor
    )


def resume(
    dir: AnyPath,
    *,
    trials: int | None = None,
    retry_failed: bool = False,
    address: str | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Continue or extend a sweep. `address`, `executor` and `quiet` are as for `run`.

    Args:
        dir: The sweep's folder, or its place in a storage.
        trials: A new total of trials.
        retry_failed: Whether to run the failed trials again.

    Example:
        >>> shiftsweep.resume("runs/reviews", trials=40)
    """
    from shiftsweep.sweeps.commands.run import launch_search
    from shiftsweep.sweeps.planning.request import from_folder

    return launch_search(from_folder(folder_of(dir), trials, retry_failed, address), quiet, executor)


def demo(dir: AnyPath | None = None, *, quiet: bool = False) -> "Results":
    """Run the shipped sweep in `dir`, which is `runs/demo` by default. `quiet` is as for `run`.

    Example:
        >>> shiftsweep.demo().scores
    """
    return run(recipes.DEMO, dir=dir or Path("runs", "demo"), quiet=quiet)


def submit(
    file: AnyPath, *, address: str, dir: str | None = None, overrides: Mapping[str, object] | None = None
) -> result_types.JobResult:
    """Run a sweep as a job of a Ray cluster. `file` and `overrides` are as for `run`.

    Args:
        address: The URL of Ray's dashboard.
        dir: The sweep's folder on the head. The default is `~/runs/<name>`.

    Example:
        >>> shiftsweep.submit("sweep.yaml", address="http://127.0.0.1:8265")["job"]
    """
    from shiftsweep.sweeps.commands.submit import remote

    return remote.submit(user_path(file), dir, _as_yaml(overrides), address)


def status(dir: AnyPath, *, address: str | None = None) -> "Results":
    """Return a sweep's results so far. This never disturbs a running sweep.

    Args:
        dir: The sweep's folder, or its place in a storage.
        address: The URL of Ray's dashboard, for a submitted sweep.

    Example:
        >>> shiftsweep.status("runs/reviews").state
    """
    from shiftsweep.sweeps.commands.submit import remote
    from shiftsweep.sweeps.store.results import read_results

    return remote.status(str(dir), address) if address else read_results(folder_of(dir))


def confirm(
    dir: AnyPath,
    *,
    top: int | None = None,
    by: str | None = None,
    trials: Sequence[int] = (),
    against: int | None = None,
    seeds: int | None = None,
    retry_failed: bool = False,
    address: str | None = None,
    executor: str | None = None,
    quiet: bool = False,
) -> result_types.ConfirmResult:
    """Retrain finalists and a baseline on fresh seeds, and return the verdicts.

    `dir`, `retry_failed`, `address`, `executor` and `quiet` are as for `resume`.

    Args:
        top: Take this many of the best trials as finalists.
        by: Take the best trial for each value of this hyperparameter. The default is `method`.
        trials: Take these trials.
        against: The baseline's trial. The default is the best trial of plain training.
        seeds: The number of fresh seeds for each recipe. The default is 5.

    Example:
        >>> shiftsweep.confirm("runs/reviews", seeds=10)["comparisons"][0]["verdict"]
    """
    from shiftsweep.sweeps.commands.confirm.command import launch_confirmation
    from shiftsweep.sweeps.commands.confirm.options import ConfirmOptions
    from shiftsweep.sweeps.planning.request import from_folder

    choices = ConfirmOptions(top, by, tuple(trials), against, seeds)
    return launch_confirmation(
        from_folder(folder_of(dir), None, retry_failed, address), choices, quiet, executor
    )


def report(dir: AnyPath, *, out: AnyPath | None = None) -> result_types.ReportResult:
    """Write the HTML report of the sweep in `dir` to `out`, which is `<dir>/report.html` by default.

    Example:
        >>> print(*shiftsweep.report("runs/reviews")["answer"])
    """
    from shiftsweep.sweeps.reporting.report import report_sweep

    return report_sweep(folder_of(dir), _optional(out))


def soup(dir: AnyPath) -> result_types.SoupResult:
    """Average the weights that the trials in `dir` have kept, as far as that helps on validation data.

    Example:
        >>> shiftsweep.soup("runs/reviews")["trials"]
    """
    from shiftsweep.sweeps.commands.soup import make_soup

    return make_soup(folder_of(dir))


def export(
    dir: AnyPath, out: AnyPath, *, trial: int | None = None, soup: bool = False, register: str | None = None
) -> result_types.ExportResult:
    """Write a model, with its tokeniser and a model card, to a folder that Transformers loads.

    Args:
        dir: The sweep's folder.
        out: A new or empty folder.
        trial: The trial whose model to write. The default is the best.
        soup: Whether to write the model that `soup` has made.
        register: A name under which to put the model in MLflow's model registry too.

    Example:
        >>> shiftsweep.export("runs/reviews", "model")["trial"]
    """
    from shiftsweep.sweeps.exporting.export import export_model

    return export_model(folder_of(dir), user_path(out), trial, register, soup)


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
        user_path(model), user_path(file), user_path(out), _as_yaml(overrides), trust_remote_code, calibrated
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

    return measure_calibration(user_path(path), bins, binning, p, resamples, trial, _optional(plot))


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
        [user_path(a), user_path(b)], _text(embedding), samples, task.lower(), column, seed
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
    return correlate_sweeps(folders, tracking, _text(embedding), metric, _optional(plot))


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
        slices, rules or {}, edges, {} if noise is None else noise, options, _text(embedding)
    )
    if source and target and not dir:
        from shiftsweep.sweeps.commands.estimate.files import estimate_files

        return estimate_files(user_path(source), user_path(target), request)
    if source or target or not dir:
        raise InputError("Give either a sweep's folder, or both --source and --target.")
    from shiftsweep.sweeps.commands.estimate.sweep import estimate_sweep

    return estimate_sweep(folder_of(dir), request, top)


@contextmanager
def ui(dir: AnyPath, *, port: int | None = None) -> Iterator[str]:
    """Serve the MLflow UI for the sweep in `dir` on loopback, during a `with` block, and yield its URL.

    Without a `port`, it takes 5000 or else a free one.

    Example:
        >>> with shiftsweep.ui("runs/reviews") as url:
        ...     input(f"MLflow is at {url}")
    """
    from shiftsweep.sweeps.commands.ui import serve_ui

    with serve_ui(folder_of(dir), port) as (url, _server):
        yield url


def folder_of(dir: AnyPath) -> Path:
    if "://" not in str(dir):
        return user_path(dir).resolve()
    from shiftsweep.sweeps.store.portable import cache_portable_sweep

    return cache_portable_sweep(str(dir))


def _optional(path: AnyPath | None) -> Path | None:
    return None if path is None else user_path(path)


def _text(path: AnyPath | None) -> str | None:
    return None if path is None else str(path)


def _as_yaml(overrides: Mapping[str, object] | None) -> dict[str, str]:
    """A string is YAML, as after `--set`. Other values become JSON, which is YAML too."""
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        for key, value in (overrides or {}).items()
    }
