"""An exported model, scoring rows as its trial did."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.models import ModelFiles, set_trust
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.readers import READERS
from shiftsweep.sweeps.data.tokenising import Encoder
from shiftsweep.sweeps.exporting.description import description_of
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.runner import best_device, uses_bf16
from shiftsweep.trainables.tasks.base import Evaluation, Task
from shiftsweep.trainables.tasks.classification.classes import Classes
from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa

INPUT = "the file"  # as a domain


class Predictor:
    def __init__(self, folder: Path, trusts_code: bool) -> None:
        self.description = described = description_of(folder)
        self._folder = folder
        if described.has_own_code and not trusts_code:
            raise InputError(
                f"{folder} comes with code of its own. If you trust that, add --trust-remote-code."
            )
        set_trust(folder, described.has_own_code)
        try:
            model = self._task({}).load_model(folder)
        except Exception as error:  # Transformers and safetensors raise every kind
            raise InputError(f"{folder} does not load ({first_line(error)}). Export it again.") from error
        device = best_device()
        bf16 = described.precision == "bf16" and uses_bf16("auto", device)
        self._runner = PaddedRunner(model.eval().to(device), bf16)

    def evaluate(self, part: Part, merge: dict[str, list[str]]) -> Evaluation:
        described, task = self.description, self._task(merge)
        encoder = Encoder(task, ModelFiles(self._folder, None, ""), described.max_length)
        # Whether it may abstain is settled, so a QA model must not go by the file.
        trained_on = [INPUT] if isinstance(task, ExtractiveQa) else described.trained_on
        with torch.no_grad():
            found = task.evaluate(
                self._runner, encoder.uncached(part), INPUT, trained_on, 2 * described.batch_size
            )
        if described.temperature is None:
            return found
        temperatures = pa.array(np.full(len(found.predictions), described.temperature))
        return replace(found, predictions=found.predictions.append_column("temperature", temperatures))

    def _task(self, merge: dict[str, list[str]]) -> Task:
        described = self.description
        if described.task == "extractive_qa":
            return ExtractiveQa([INPUT] * described.may_abstain)
        classes = Classes(described.labels, {**described.merges, INPUT: merge})
        return READERS[described.task]().task(Corpus([], classes, []))
