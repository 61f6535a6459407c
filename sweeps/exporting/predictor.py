"""An exported model, which scores rows as its trial did."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from shiftsweep.infra.errors import InputError, first_line, listed
from shiftsweep.infra.models import ModelFiles, set_trust
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.data.tokenising import Encoder
from shiftsweep.sweeps.exporting.description import read_description
from shiftsweep.sweeps.store.paths import MODULES
from shiftsweep.sweeps.tasks.registry import TASKS, find_task
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.precision import scoring_precision
from shiftsweep.trainables.running.runner import best_device
from shiftsweep.trainables.tasks.base import Evaluation, Task
from shiftsweep.trainables.tasks.classes import Classes

INPUT = "the file"  # This names the input as a domain.


class Predictor:
    def __init__(self, folder: Path, trusts_code: bool, calibrated: bool = False) -> None:
        self.description = described = read_description(folder)
        self._folder, self._calibrated = folder, calibrated
        if calibrated and described.temperature is None:
            raise InputError(
                f"{folder} has no temperature, as its task predicts no classes or answers, or its sources "
                "had no validation rows. Leave out --calibrated."
            )
        if (described.has_own_code or described.task not in TASKS) and not trusts_code:
            raise InputError(
                f"{folder} comes with code of its own. If you trust that, add --trust-remote-code."
            )
        self.task_spec = find_task(described.task, folder / MODULES)
        set_trust(folder, described.has_own_code)
        try:
            model: Any = self._task({}).load_model(folder)
        except InputError as error:
            raise InputError(f"{folder}: {error}") from error
        except Exception as error:  # Transformers and safetensors raise errors of every type.
            raise InputError(f"{folder} does not load ({first_line(error)}). Export it again.") from error
        if missing := sorted(getattr(model, "random_weights", ["of the whole network"])):
            raise InputError(f"{folder} lacks the weights {listed(missing, most=3)}. Export it again.")
        device = best_device()
        precision = scoring_precision(device, described.precision)
        self._runner = PaddedRunner(model.eval().to(device), precision, self._task({}).output_kind)

    def evaluate(self, part: Part, merge: dict[str, list[str]]) -> Evaluation:
        described, task = self.description, self._task(merge)
        encoder = Encoder(task, ModelFiles(self._folder, None, ""), described.max_length)
        examples = encoder.uncached(part)
        with torch.no_grad():
            evaluation = task.evaluate(
                self._runner, examples, INPUT, described.trained_on, 2 * described.batch_size
            )
        evaluation = replace(evaluation, notices=[*examples.notices, *evaluation.notices])
        if described.temperature is None:
            return evaluation
        if self._calibrated:
            # With a column `temperature`, `calibration` would apply it again.
            return task.calibrate(evaluation, described.temperature)
        temperatures = pa.array(np.full(len(evaluation.predictions), described.temperature))
        return replace(
            evaluation, predictions=evaluation.predictions.append_column("temperature", temperatures)
        )

    def no_predictions(self) -> pa.Table:
        """Return the main columns without any rows, for input in which no row has a text."""
        return self.task_spec.prediction_schema(self.description.labels).empty_table()

    def _task(self, merge: dict[str, list[str]]) -> Task:
        described = self.description
        classes = Classes(described.labels, {**described.merges, INPUT: merge})
        return self.task_spec.exported_task(classes, described.model_dump())
