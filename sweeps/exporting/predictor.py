"""An exported model, scoring rows as its trial did."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from shiftsweep.analysis.calibration.forecasts import scaled
from shiftsweep.infra.errors import InputError, first_line, listed
from shiftsweep.infra.models import ModelFiles, set_trust
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.tokenising import Encoder
from shiftsweep.sweeps.exporting.description import description_of
from shiftsweep.sweeps.tasks.registry import READERS
from shiftsweep.trainables.running.padded import PaddedRunner
from shiftsweep.trainables.running.runner import best_device, uses_bf16
from shiftsweep.trainables.tasks.base import Evaluation, Task
from shiftsweep.trainables.tasks.classes import Classes
from shiftsweep.trainables.tasks.extractive_qa.task import ExtractiveQa

INPUT = "the file"  # as a domain


class Predictor:
    def __init__(self, folder: Path, trusts_code: bool, calibrated: bool = False) -> None:
        self.description = described = description_of(folder)
        self._folder, self._calibrated = folder, calibrated
        if calibrated and described.temperature is None:
            raise InputError(
                f"{folder} has no temperature, as it is a language model or its sources had no validation "
                "rows. Leave out --calibrated."
            )
        if described.has_own_code and not trusts_code:
            raise InputError(
                f"{folder} comes with code of its own. If you trust that, add --trust-remote-code."
            )
        set_trust(folder, described.has_own_code)
        try:
            model: Any = self._task({}).load_model(folder)
        except InputError as error:
            raise InputError(f"{folder}: {error}") from error
        except Exception as error:  # Transformers and safetensors raise every kind
            raise InputError(f"{folder} does not load ({first_line(error)}). Export it again.") from error
        if missing := sorted(getattr(model, "drawn_weights", ["of the whole network"])):
            raise InputError(f"{folder} lacks the weights {listed(missing, most=3)}. Export it again.")
        device = best_device()
        bf16 = described.precision == "bf16" and uses_bf16("auto", device)
        self._runner = PaddedRunner(model.eval().to(device), bf16, self._task({}).output_kind)

    def evaluate(self, part: Part, merge: dict[str, list[str]]) -> Evaluation:
        described, task = self.description, self._task(merge)
        encoder = Encoder(task, ModelFiles(self._folder, None, ""), described.max_length)
        # Whether it may abstain is settled, so a QA model must not go by the file.
        trained_on = [INPUT] if isinstance(task, ExtractiveQa) else described.trained_on
        examples = encoder.uncached(part)
        with torch.no_grad():
            found = task.evaluate(self._runner, examples, INPUT, trained_on, 2 * described.batch_size)
        found = replace(found, notices=[*examples.notices, *found.notices])
        if described.temperature is None:
            return found
        if self._calibrated:
            return _calibrated(found, described.temperature)
        temperatures = pa.array(np.full(len(found.predictions), described.temperature))
        return replace(found, predictions=found.predictions.append_column("temperature", temperatures))

    def no_predictions(self) -> pa.Table:
        """The main columns without any row, for input in which no row has a text."""
        columns = {"row_id": pa.int64()}
        if self.description.task == "language_model":
            columns["nll"] = pa.float64()
        else:
            columns["prediction"] = pa.string()
        columns |= {f"prob_{name}": pa.float64() for name in self.description.labels}
        return pa.schema(columns).empty_table()

    def _task(self, merge: dict[str, list[str]]) -> Task:
        described = self.description
        if described.task == "extractive_qa":
            return ExtractiveQa([INPUT] * described.may_abstain)
        classes = Classes(described.labels, {**described.merges, INPUT: merge})
        return READERS[described.task]().task(Corpus([], classes, []))


def _calibrated(found: Evaluation, temperature: float) -> Evaluation:
    """Scale the probabilities. No column `temperature` is added, or `calibration` would apply it again."""
    columns = dict(zip(found.predictions.column_names, found.predictions.columns, strict=True))
    metrics = dict(found.metrics)
    if "candidates" in columns:
        candidates = [scaled(np.array([own]), temperature)[0] for own in columns["candidates"].to_pylist()]
        columns |= {"candidates": candidates, "confidence": [own[0] for own in candidates]}
    else:
        names = [name for name in columns if name.startswith("prob_")]
        p_NC = scaled(np.column_stack([columns[name].to_numpy() for name in names]), temperature)
        columns |= dict(zip(names, p_NC.T, strict=True))
        if found.forecasts:
            metrics["loss"] = float(found.forecasts.outcomes(temperature).log_loss_N.mean())
    return replace(found, metrics=metrics, predictions=pa.table(columns))
