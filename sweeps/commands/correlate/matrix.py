"""A sweep's transfer matrix: for each choice of sources, the score on each target."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from shiftsweep.analysis.metrics.builtin import METRICS
from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.infra.tracking.names import accepted_name
from shiftsweep.infra.tracking.reading import TrackedSweep, tracked_sweeps
from shiftsweep.sweeps.config.space import hashable, without_seed
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.store.manifest import StoredMetric, holds_sweep
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.text_samples import TEXTS, USUAL_SAMPLE, Samples, text_samples
from shiftsweep.sweeps.tracking.tracked import tracked_sweep

# The keys are the sources, and then the target's split and domain. Scores in percent become shares.
Scores = Mapping[tuple[str, ...], Mapping[tuple[str, str], float | None]]


@dataclass(frozen=True)
class Matrix:
    name: str
    sweep_id: str
    tracked: Callable[[], TrackedSweep]  # This finds its runs in MLflow.
    metric: str
    higher_is_better: bool
    samples: Samples
    scores: Scores
    folder: Path | None = None


class _Trial(NamedTuple):
    number: int
    sources: tuple[str, ...]
    params: Mapping[str, object]
    metrics: Mapping[str, float]  # These have the names that MLflow gives them.


def read_matrices(
    name: str | Path, tracking: str | None, metric: str | None, warnings: list[str]
) -> list[Matrix]:
    """Return the matrix of a sweep's folder, or of every usable sweep in an experiment at `tracking`."""
    folder = Path(name)
    if tracking and not holds_sweep(folder):
        return _of_experiment(str(name), tracking, metric, warnings)
    return [_of_folder(folder.resolve(), metric)]


def _of_folder(folder: Path, metric: str | None) -> Matrix:
    sweep = Sweep.open(folder)
    manifest, config = sweep.manifest, sweep.config
    trials = []
    for record in sweep.ledger.records.values():
        if record.outcome == "complete" and record.trained_on:
            metrics = {accepted_name(name): value for name, value in record.metrics.items()}
            trials.append(_Trial(record.number, tuple(record.trained_on), record.params, metrics))
    samples = text_samples(sweep, config.text_sample or USUAL_SAMPLE)
    metric = metric or config.search.objective[0]
    scores = _scores(config.name, trials, samples, config.search, metric, manifest.metrics)
    tracked = partial(tracked_sweep, sweep)
    return Matrix(
        config.name,
        manifest.id,
        tracked,
        metric,
        _describe(metric, manifest.metrics).direction == "maximize",
        samples,
        scores,
        folder,
    )


def _of_experiment(name: str, tracking: str, metric: str | None, warnings: list[str]) -> list[Matrix]:
    # MLflow would create a database that is not there.
    database = tracking.removeprefix("sqlite:///")
    if "://" not in database and not tracking.startswith("databricks"):
        if not Path(database).is_file():
            raise InputError(
                f"--tracking is {tracking}, which does not exist. Name a server or an SQLite file."
            )
        tracking = f"sqlite:///{database}"
    matrices, problems = [], []
    for tracked in tracked_sweeps(tracking, name):
        try:
            matrices.append(_of_runs(tracked, metric))
        except InputError as error:
            problems.append(f"Run {tracked.run_id[:6]} is left out: {error}")
    if not matrices:
        raise InputError(
            " ".join(problems)
            or f"{name} is no sweep's folder, and no experiment with a sweep at {tracking}."
        )
    warnings += problems
    return matrices


def _of_runs(tracked: TrackedSweep, metric: str | None) -> Matrix:
    if not (samples := tracked.json(TEXTS)):
        raise InputError(
            f"{tracked.name} logged no texts. Name its folder instead, or set `text_sample: {USUAL_SAMPLE}` "
            "in its sweep file and `run` that again, which sends them."
        )
    trials = []
    for run in tracked.children():
        tags = run.data.tags
        if tags.get("state") == "complete" and "trained_on" in tags:
            params = {name: _as_number(text) for name, text in run.data.params.items()}
            sources = _sources(tracked, tags["trained_on"])
            trials.append(_Trial(int(tags["trial"]), sources, params, run.data.metrics))
    search = SearchSpec.model_validate(tracked.json("sweep.json")["search"])
    metric = metric or search.objective[0]
    scores = _scores(tracked.name, trials, samples, search, metric, {})
    return Matrix(
        tracked.name,
        tracked.sweep_id,
        lambda: tracked,
        metric,
        _describe(metric, {}).direction == "maximize",
        samples,
        scores,
    )


def _scores(
    name: str,
    trials: Sequence[_Trial],
    samples: Samples,
    search: SearchSpec,
    metric: str,
    stored: Mapping[str, StoredMetric],
) -> Scores:
    if not trials:
        raise InputError(f"{name} has no completed trial that was trained. Wait for one, or resume it.")
    by_sources = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.number):
        by_sources[trial.sources].append(trial)
    targets = {domain: split for split, group in samples.items() if split != "train" for domain in group}
    unit = 100 if metric in (*stored, *METRICS) and _describe(metric, stored).points == 1 else 1
    scores = {}
    for sources, group in by_sources.items():
        best = _best_settings(group, search, _describe(search.objective[0], stored).direction == "maximize")
        scores[sources] = {
            (split, domain): _mean(best, [f"{split}/{domain}/{metric}"], unit)
            for domain, split in targets.items()
        }
    if all(score is None for group in scores.values() for score in group.values()):
        known = {
            key.rpartition("/")[2] for key in trials[0].metrics if key.startswith(("test/", "validation/"))
        }
        raise InputError(
            f"--metric is {metric}, which {name} does not have. {suggest(metric, sorted(known))}"
        )
    return scores


def _describe(metric: str, stored: Mapping[str, StoredMetric]) -> StoredMetric:
    name = metric.removeprefix("scaled_")
    if name not in stored and name not in METRICS:
        raise InputError(
            f"It is not known whether a higher {metric} is better. Name another with --metric, or, if that "
            "is a metric of your own, name the sweep's folder."
        )
    return stored.get(name) or StoredMetric.model_validate(METRICS[name])


def _sources(tracked: TrackedSweep, tag: str) -> tuple[str, ...]:
    try:
        return tuple(json.loads(tag))
    except ValueError:
        raise InputError(
            f"{tracked.name} has more sources in a trial than an MLflow tag holds. Use fewer."
        ) from None


def _as_number(text: str) -> float | str:
    """Parse a param if it is a number, since equal numbers may have been logged in different notations."""
    with suppress(ValueError):
        return float(text)
    return text


def _best_settings(trials: Sequence[_Trial], search: SearchSpec, maximise: bool) -> Sequence[_Trial]:
    """Return the trials, one for each seed, of the settings that do best on their sources' validation data.

    The objective may cover the other candidate sources too, which are this matrix's targets.
    """
    by_settings = defaultdict(list)
    for trial in trials:
        by_settings[hashable(without_seed(trial.params))].append(trial)
    metric = search.objective[0]
    names = [f"validation/{source}/{metric}" for source in trials[0].sources]
    if isinstance(search.select_on, list) or _mean(trials, names, 1) is None:
        names = ["objective"]
    best = max if maximise else min
    return best(by_settings.values(), key=lambda seeds: _mean(seeds, names, 1) or 0)


def _mean(trials: Sequence[_Trial], names: Sequence[str], unit: float) -> float | None:
    keys = list(map(accepted_name, names))
    values = [trial.metrics[key] / unit for trial in trials for key in keys if key in trial.metrics]
    return fmean(values) if values else None
