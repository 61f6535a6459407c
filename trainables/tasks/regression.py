"""Regression on one text or a pair.

The head of a trial's model gives standardised values, and its configuration has their mean and scale. An
export has those folded into its last layer. Tensor names end in their shape: B or N examples.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from shiftsweep.analysis.metrics.regression import REGRESSION_METRICS
from shiftsweep.trainables.examples import Examples, cut_notices
from shiftsweep.trainables.running.runner import Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks import pretrained
from shiftsweep.trainables.tasks.base import Criterion, Evaluation, Losses, PseudoLabels, Task


class Moments(NamedTuple):
    """The targets of one domain's training split."""

    rows: int
    mean: float
    variance: float


class Regression(Task):
    metrics = REGRESSION_METRICS
    model_types = MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES
    fixed_settings: ClassVar = {
        "label_smoothing": 0,
        "self_training.share": 1,
        "self_training.pseudo_labels": "soft",
        "self_training.temperature": 2,
    }

    def __init__(self, moments: Mapping[str, Moments]) -> None:
        self._moments = moments

    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Examples:
        notices = cut_notices(arrays["is_cut"], "texts", f"max_length {arrays['lengths'].max()}")
        return Examples.of(rows, arrays, _targets(rows), notices)

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        if untrained and not _has_one_output(folder):
            raise pretrained.no_head("regression")
        pretrained.check_weights(AutoModelForSequenceClassification, folder, untrained)
        return []

    def load_model(self, folder: Path) -> PreTrainedModel:
        model: Any = pretrained.load_pretrained(AutoModelForSequenceClassification, folder)
        config, keeps_head = model.config, _has_one_output(folder)
        pretrained.replace_output_layer(model, ["score"], [0] if keeps_head else None)
        config.problem_type = "regression"
        if not (keeps_head and hasattr(config, "target_scale")):
            config.target_mean, config.target_scale = 0.0, 1.0
        elif getattr(config, "is_in_own_units", False):
            # In 16 bits, an output far from zero would lose its last digits.
            _transform_outputs(model, 1 / config.target_scale, -config.target_mean / config.target_scale)
        config.is_in_own_units = False
        model.loaded_scale = config.target_mean, config.target_scale
        loaded: PreTrainedModel = model
        return loaded

    def prepare_export(self, model: PreTrainedModel) -> None:
        _transform_outputs(model, model.config.target_scale, model.config.target_mean)
        model.config.is_in_own_units = True

    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        can_shift = pretrained.output_layer(runner.model)[1].bias is not None
        mean, scale = _pooled([self._moments[name] for name in sources if name in self._moments], can_shift)
        runner.model.config.target_mean, runner.model.config.target_scale = mean, scale

        def losses(inputs: Tensors) -> Losses:
            forward, targets_B = runner.forward(inputs), (inputs["labels"] - mean) / scale
            if "pseudo_label" in inputs:
                targets_B = inputs["pseudo_label"].where(inputs["is_pseudo"], targets_B)
            predicted_B = forward.logits[:, 0]
            errors_B = predicted_B - targets_B
            return Losses(errors_B.square(), targets_B, forward, lambda: 2 * errors_B * predicted_B)

        return losses

    def tune(
        self, runner: Runner, validation: Mapping[str, Examples], trained_on: Sequence[str], batch_size: int
    ) -> dict[str, Evaluation]:
        model: Any = runner.model
        if not trained_on:  # A model that is evaluated as it is keeps its own units.
            model.config.target_mean, model.config.target_scale = model.loaded_scale
        return {}

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        """An ensemble averages the values themselves."""
        return logits[:, 0]

    def softened(self, probabilities: NDArray[Any], temperature: float) -> NDArray[Any]:
        return probabilities

    def pseudo_labels(
        self, examples: Examples, probabilities: NDArray[Any], sources: Sequence[str], is_soft: bool
    ) -> PseudoLabels:
        fields = {"pseudo_label": probabilities.astype(np.float32), "is_pseudo": np.ones(len(examples), bool)}
        labelled = replace(examples, targets=np.zeros(len(examples)), fields=fields)
        return PseudoLabels(labelled, confidence_R=np.ones(len(examples)))

    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        config, standardised_N = runner.model.config, self.logits(runner, examples, batch_size)[:, 0].numpy()
        predicted_N = config.target_mean + config.target_scale * standardised_N
        return _evaluation(examples.row_ids, predicted_N, examples.targets)

    def with_labels(
        self, stored: pa.Table, rows: pa.Table, domain: str, trained_on: Sequence[str]
    ) -> Evaluation | None:
        return _evaluation(rows["row_id"].to_numpy(), stored["prediction"].to_numpy(), _targets(rows))


def _targets(rows: pa.Table) -> NDArray[np.float64]:
    return rows["label"].to_numpy() if "label" in rows.column_names else np.full(len(rows), np.nan)


def _evaluation(row_ids_N: NDArray[Any], predicted_N: NDArray[Any], targets_N: NDArray[Any]) -> Evaluation:
    columns = {"row_id": row_ids_N, "prediction": predicted_N}
    if np.isnan(targets_N[0]):
        return Evaluation(pa.table(columns), is_labelled=False)
    return Evaluation(pa.table(columns | {"label": targets_N}), is_labelled=True)


def _pooled(moments: Sequence[Moments], can_shift: bool) -> tuple[float, float]:
    """Return the mean and scale of several domains. A head without a bias could not add a mean back."""
    if not moments:
        return 0.0, 1.0
    rows_S, means_S, variances_S = np.array(moments).T
    mean = float(np.average(means_S, weights=rows_S)) if can_shift else 0.0
    return mean, math.sqrt(np.average(variances_S + (means_S - mean) ** 2, weights=rows_S)) or 1.0


def _has_one_output(folder: Path) -> bool:
    has_head = pretrained.has_head(folder, "ForSequenceClassification")
    return has_head and pretrained.config_of(folder).num_labels == 1


@torch.no_grad()
def _transform_outputs(model: PreTrainedModel, factor: float, shift: float) -> None:
    layer = pretrained.output_layer(model)[1]
    layer.weight.mul_(factor)
    if layer.bias is not None:
        layer.bias.copy_(layer.bias.double() * factor + shift)
