"""Scoring a finished run on a new test split, from its stored predictions or else with its weights."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from transformers import PreTrainedModel

from shiftsweep.analysis.predictions import stored_table
from shiftsweep.infra.models import ModelFiles
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.tokenising import Encoder
from shiftsweep.sweeps.store.kept_models import KeptModels
from shiftsweep.sweeps.store.provenance import has_own_weights
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.config import predictions_file, trial_folder
from shiftsweep.trainables.running.packed import PackedRunner, architecture_of
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.precision import scoring_precision
from shiftsweep.trainables.running.runner import Runner, best_device
from shiftsweep.trainables.scoring import with_temperature
from shiftsweep.trainables.tasks.base import Evaluation


class Scored(NamedTuple):
    evaluation: Evaluation
    origin: Literal["predictions", "weights"]


class Scorer:
    """`corpus` has the sweep's splits, among which is the new `test`."""

    def __init__(self, sweep: Sweep, corpus: Corpus, test: Part) -> None:
        self._sweep, self._corpus, self._test = sweep, corpus, test
        self._models = KeptModels(sweep)
        self._models.corpus = corpus
        self._task = self._models.task

    def score(self, record: TrialRecord, storage: Storage) -> Scored | None:
        """Return None if the run has neither predictions for every row, nor weights."""
        if evaluation := self._from_predictions(record, storage):
            scored = Scored(evaluation, "predictions")
        elif evaluation := self._from_weights(record, storage):
            scored = Scored(evaluation, "weights")
        else:
            return None
        for name, value in record.metrics.items():
            if score_parts(name) and name.endswith("/temperature"):
                temperatures_N = np.full(len(self._test.rows), value)
                return scored._replace(evaluation=with_temperature(evaluation, value, temperatures_N))
        return scored

    @cached_property
    def _matches(self) -> list[tuple[Part, list[int]]]:
        """The splits that have all the test's texts, each with the position of every test row."""
        wanted, matches = list(self._texts(self._test)), []
        for part in self._corpus.parts:
            if part.split in ("unlabelled", "test") and part.name != self._test.name:
                position_of = {texts: position for position, texts in enumerate(self._texts(part))}
                if all(texts in position_of for texts in wanted):
                    matches.append((part, [position_of[texts] for texts in wanted]))
        return matches

    def _texts(self, part: Part) -> Iterator[str]:
        names = [name for name in self._sweep.task_spec.text_columns if name in part.rows.column_names]
        for batch in part.rows.select(names).to_batches(10_000):
            yield from map(repr, batch.to_pylist())

    def _from_predictions(self, record: TrialRecord, storage: Storage) -> Evaluation | None:
        for part, positions in self._matches:
            name = predictions_file(record.number, part.split, part.domain)
            if not storage.has(name):
                continue
            with storage.fetch(name) as path:
                stored = stored_table(path).take(positions)
            if evaluation := self._task.with_labels(
                stored, self._test.rows, self._test.domain, record.trained_on
            ):
                return self._task.with_scores(evaluation)
        return None

    def _from_weights(self, record: TrialRecord, storage: Storage) -> Evaluation | None:
        if not storage.has(trial_folder(record.number, "model/config.json")):
            return None
        with storage.fetch(trial_folder(record.number, "model")) as kept:
            if not has_own_weights(record, storage, kept):
                return None
            fingerprint = self._sweep.manifest.models[record.params["model"]].fingerprint
            encoder = Encoder(self._task, ModelFiles(kept, None, fingerprint), record.params["max_length"])
            examples = encoder.splits(Corpus([self._test], self._corpus.classes, []))["test"][
                self._test.domain
            ]
            runner = self._runner(record, self._models.load(record, kept).eval().to(best_device()))
            with torch.no_grad():
                evaluation = self._task.evaluate(
                    runner, examples, self._test.domain, record.trained_on, 2 * record.params["batch_size"]
                )
        evaluation.notices.extend(examples.notices)
        return evaluation

    def _runner(self, record: TrialRecord, model: PreTrainedModel) -> Runner:
        """Return the layout and precision that the trial had, which decide how its scores are rounded."""
        precision = scoring_precision(model.device, record.hardware["precision"])
        if record.hardware.get("batches") == "packed" and (architecture := architecture_of(model)):
            return PackedRunner(model, precision, self._task.output_kind, architecture)
        return PaddedRunner(model, precision, self._task.output_kind)
