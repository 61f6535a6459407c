"""Training a trial's recipe again in this process, on its sources' training and validation rows."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from rich.console import Console

from shiftsweep.infra.errors import InputError, WorkFailed, listed
from shiftsweep.infra.log_redirection import quietly, user_stream
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.arms import has_class_shares
from shiftsweep.sweeps.data.corpus import Corpus
from shiftsweep.sweeps.exporting.choosing import ChosenModel, Refit
from shiftsweep.sweeps.formatting.terminal import console_for
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.planner import draft_plan, plan_versions
from shiftsweep.sweeps.planning.request import from_folder
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.config import KEPT_EPOCH, TrialConfig, TrialResult, trial_folder
from shiftsweep.trainables.examples import Splits, with_training
from shiftsweep.trainables.running.runner import best_device
from shiftsweep.trainables.settings import EarlyStoppingSettings
from shiftsweep.trainables.trial import run_trial
from shiftsweep.trainables.worker import Worker

_PROGRESS_LINES = 10


@contextmanager
def refitted_model(record: TrialRecord, sweep: Sweep, quiet: bool) -> Iterator[ChosenModel]:
    """Yield the new model, whose files last until the block ends. The sweep is only read."""
    if record.outcome != "complete":
        raise InputError(f"Trial {record.number} has not completed. Refit one that has.")
    if not record.trained_on:
        raise InputError(f"Trial {record.number} evaluates a model as it is. Remove --refit.")
    if has_class_shares(record.params):
        raise InputError(
            f"Trial {record.number} has `class_shares`, whose correction needs validation rows that the "
            "model was not trained on. Remove --refit."
        )
    added_rows = sum(
        part.rows
        for part in sweep.manifest.data.parts
        if part.split == "validation" and part.domain in record.trained_on
    )
    if not added_rows:
        raise InputError(f"There are no validation rows of {listed(record.trained_on)}. Remove --refit.")

    with TemporaryDirectory() as scratch:
        storage = Storage(scratch).claim()
        with user_stream() as stream, quietly():
            console = console_for(stream, quiet)
            console.print(f"Training trial {record.number} again, with {added_rows:,} validation rows added.")
            # The folder's copy of the rows is used, whatever has become of the user's files.
            request = replace(from_folder(sweep.folder, None, False, None), packed=sweep.folder)
            plan = draft_plan(request, sweep.manifest)
            if sweep.task_spec.config_keys:  # Nothing can be tuned on rows that are trained on.
                validated = plan.corpus.parts_of("validation", record.trained_on)[0].domain
                earlier = sweep.predictions(record.number, "validation", validated)
                plan = replace(plan, task=plan.task.tuned_like(earlier))
            result = _train(*_prepare(record, plan, storage), console)
        notices = [notice for notice in result.notices if notice.startswith("test/")]
        versions = plan_versions(plan).items()
        if changed := [name for name, new in versions if new not in record.versions.get(name, [new])]:
            notices.append(f"The refit ran on other versions than the trial, of: {listed(changed)}.")
        epochs = record.metrics.get(KEPT_EPOCH, record.params["epochs"])
        refit = Refit(epochs, added_rows, _test_metrics(result), notices)
        yield ChosenModel(record.number, record, storage, trial_folder(record.number, "model"), [], [], refit)


def _prepare(record: TrialRecord, plan: Plan, storage: Storage) -> tuple[TrialConfig, Splits]:
    config = plan.trial_config(record.number, record.params, storage)
    config = replace(
        config,
        fits=[replace(config.fits[-1], scored_on=())],
        early_stopping=EarlyStoppingSettings(every=0),
        last_epoch=record.metrics.get(KEPT_EPOCH),
        checkpoint_seconds=math.inf,
    )
    plan = replace(plan, corpus=_with_validation_in_train(plan.corpus, record.trained_on))
    return config, with_training(plan.splits(record.params), plan.augmented(record.params))


def _with_validation_in_train(corpus: Corpus, sources: Sequence[str]) -> Corpus:
    """Return a corpus whose train splits also have the validation rows, which a method may still read."""
    parts = []
    for part in corpus.parts:
        if part.split == "train" and part.domain in sources:
            added = [validation.rows for validation in corpus.parts_of("validation", [part.domain])]
            rows = pa.concat_tables([part.rows, *added], promote_options="permissive")
            # The ids of two files would overlap.
            part = replace(part, rows=rows.set_column(0, "row_id", pa.array(np.arange(len(rows)))))
        parts.append(part)
    return replace(corpus, parts=parts)


def _train(config: TrialConfig, splits: Splits, console: Console) -> TrialResult:
    shown = 0
    for result in run_trial(config, splits, Worker(best_device())):
        if not result.finished and int(result.progress * _PROGRESS_LINES) > shown:
            shown = int(result.progress * _PROGRESS_LINES)
            console.print(f"{result.progress:.0%} done")
    if result.failure:
        raise WorkFailed(f"The refit failed. {result.failure}")
    return result


def _test_metrics(result: TrialResult) -> dict[str, float]:
    """Return the test scores, without those that need a temperature. It was fitted on trained rows."""
    metrics = {}
    for name, value in result.history[-1]["metrics"].items():
        split, _, metric = score_parts(name) or ("", "", "")
        if split == "test" and metric != "temperature" and not metric.startswith("scaled_"):
            metrics[name] = value
    return metrics
