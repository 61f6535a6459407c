"""A sweep's transfer matrix, as MLflow has it: for each choice of sources, the score on each target."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.infra.tracking.reading import TrackedSweep, tracked_sweeps
from shiftsweep.infra.tracking.runs import accepted_name
from shiftsweep.sweeps.folder.manifest import holds_sweep, read_manifest
from shiftsweep.sweeps.folder.places import Places
from shiftsweep.sweeps.folder.text_samples import TEXTS, Samples, text_samples
from shiftsweep.sweeps.folder.tracked import tracked_sweep

_HIGHER_IS_BETTER = ("accuracy", "macro_f1", "f1", "exact_match")
_PERCENT = ("f1", "exact_match")
_WITHOUT_A_LOGGED_SAMPLE = 500


@dataclass(frozen=True)
class Matrix:
    tracked: TrackedSweep
    metric: str
    samples: Samples
    # By sources, then by the target's split and domain. Scores in percent are turned into shares.
    scores: Mapping[tuple[str, ...], Mapping[tuple[str, str], float | None]]
    folder: Path | None = None

    @property
    def higher_is_better(self) -> bool:
        return self.metric in _HIGHER_IS_BETTER


def matrices_of(
    name: str | Path, tracking: str | None, metric: str | None, warnings: list[str]
) -> list[Matrix]:
    """Of a sweep's folder, or of every usable sweep in an experiment at `tracking`."""
    folder = Path(name)
    if tracking and not holds_sweep(folder):
        return _of_experiment(str(name), tracking, metric, warnings)
    manifest = read_manifest(folder := folder.resolve())
    tracked = tracked_sweep(manifest, Places.of(folder, manifest))
    samples = tracked.json(TEXTS) or text_samples(folder, manifest, _WITHOUT_A_LOGGED_SAMPLE)
    return [replace(_matrix(tracked, samples, metric), folder=folder)]


def _of_experiment(name: str, tracking: str, metric: str | None, warnings: list[str]) -> list[Matrix]:
    # MLflow would create a database that is not there.
    if "://" not in (database := tracking.removeprefix("sqlite:///")) and not tracking.startswith(
        "databricks"
    ):
        if not Path(database).is_file():
            raise InputError(
                f"--tracking is {tracking}, which does not exist. Name a server or an SQLite file."
            )
        tracking = f"sqlite:///{database}"
    matrices, problems = [], []
    for tracked in tracked_sweeps(tracking, name):
        try:
            matrices.append(_matrix(tracked, tracked.json(TEXTS), metric))
        except InputError as error:
            problems.append(f"Run {tracked.run_id[:6]} is left out: {error}")
    if not matrices:
        raise InputError(
            " ".join(problems)
            or f"{name} is no sweep's folder, and no experiment with a sweep at {tracking}."
        )
    warnings += problems
    return matrices


def _matrix(tracked: TrackedSweep, samples: Samples | None, metric: str | None) -> Matrix:
    if not samples:
        raise InputError(
            f"{tracked.name} logged no texts, as its `text_sample` is 0. Name its folder instead."
        )
    objective = tracked.json("sweep.json")["search"]["objective"][0]
    metric = metric or objective
    by_sources = defaultdict(list)
    for run in tracked.children():
        if run.data.tags.get("state") == "complete" and "trained_on" in run.data.tags:
            by_sources[run.data.tags["trained_on"]].append(run.data)
    if not by_sources:
        raise InputError(
            f"{tracked.name} has no completed trial that was trained. Wait for one, or resume it."
        )
    targets = {domain: split for split, own in samples.items() if split != "train" for domain in own}
    scores = {}
    for runs in sorted(by_sources.values(), key=lambda own: min(int(run.tags["trial"]) for run in own)):
        best = _best_settings(runs, objective in _HIGHER_IS_BETTER)
        scores[_sources(tracked, runs[0].tags["trained_on"])] = {
            (split, domain): _mean(best, f"{split}/{domain}/{metric}", 100 if metric in _PERCENT else 1)
            for domain, split in targets.items()
        }
    if all(score is None for own in scores.values() for score in own.values()):
        known = {
            name.rpartition("/")[2] for name in runs[0].metrics if name.startswith(("test/", "validation/"))
        }
        raise InputError(
            f"--metric is {metric}, which {tracked.name} does not have. {suggest(metric, sorted(known))}"
        )
    return Matrix(tracked, metric, samples, scores)


def _sources(tracked: TrackedSweep, tag: str) -> tuple[str, ...]:
    try:
        return tuple(json.loads(tag))
    except ValueError:
        raise InputError(
            f"{tracked.name} has more sources in a trial than an MLflow tag holds. Use fewer."
        ) from None


def _best_settings(runs: Sequence[Any], higher_is_better: bool) -> Sequence[Any]:
    """The runs, one for each seed, of the settings with the best mean objective."""
    by_settings = defaultdict(list)
    for run in runs:
        by_settings[json.dumps(run.params | {"seed": ""}, sort_keys=True)].append(run)
    best = max if higher_is_better else min
    return best(by_settings.values(), key=lambda own: _mean(own, "objective", 1) or 0)


def _mean(runs: Sequence[Any], name: str, unit: float) -> float | None:
    values = [run.metrics[key] / unit for run in runs if (key := accepted_name(name)) in run.metrics]
    return fmean(values) if values else None
