"""Multi-label classification of one text or a pair.

A row's `masked` lists the labels that its domain does not annotate. Tensor names end in their shape: B or N
examples, C labels.
"""

import copy
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Final, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch.nn import functional
from transformers import PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.classes import per_class_scores
from shiftsweep.analysis.metrics.forecasts import Floats, logarithm
from shiftsweep.analysis.metrics.sets import MULTI_LABEL_METRICS, MeanLoss
from shiftsweep.analysis.thresholds import NEVER, USUAL, fit_thresholds
from shiftsweep.infra.errors import listed
from shiftsweep.trainables.examples import Examples, cut_notices
from shiftsweep.trainables.running.runner import Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks import classification, pretrained
from shiftsweep.trainables.tasks.base import Criterion, Evaluation, Losses, PseudoLabels, Task
from shiftsweep.trainables.tasks.classes import Classes

PROBLEM_TYPE: Final = "multi_label_classification"
Flags = NDArray[np.bool_]


class MultiLabel(Task):
    """`masked` has, for each domain that can be a source, the labels that it does not annotate."""

    metrics = (*MULTI_LABEL_METRICS, MeanLoss())
    model_types = MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES
    fixed_settings: ClassVar = {"self_training.temperature": 2}

    def __init__(self, classes: Classes, masked: Mapping[str, Collection[str]]) -> None:
        self._classes, self._names, self._masked = classes, list(classes.names), masked
        self._given_thresholds: list[float] | None = None

    def details(self, predictions: Predictions) -> dict[str, float]:
        is_few = len(self._names) <= classification.MOST_DETAILED_CLASSES
        return per_class_scores(predictions) if is_few else {}

    @classmethod
    def head_classes(cls, folder: Path) -> list[str] | None:
        return classification.Classification.head_classes(folder)

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        if untrained and pretrained.config_of(folder).problem_type != PROBLEM_TYPE:
            raise pretrained.no_head("multi-label")
        return classification.Classification(self._classes).check_head(folder, untrained)

    def load_model(self, folder: Path) -> PreTrainedModel:
        rows = classification.matching_rows(classification.class_names(folder), self._classes)
        model = classification.load_classifier(folder, self._classes, rows)
        _, layer = pretrained.output_layer(model)
        if rows is None and layer.bias is not None:
            # From even odds, the body first learns to say no to everything, and short runs never recover.
            torch.nn.init.constant_(layer.bias, -math.log(len(self._names)))
        config, thresholds = model.config, [USUAL] * len(self._names)
        if rows and isinstance(own := getattr(config, "thresholds", None), list):
            thresholds = [own[row] for row in rows]
        config.update({"problem_type": PROBLEM_TYPE, "thresholds": thresholds})
        model.loaded_thresholds = thresholds  # type: ignore[assignment]
        return model

    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Examples:
        notices = cut_notices(arrays["is_cut"], "texts", f"max_length {arrays['lengths'].max()}")
        labels_NC, is_known_NC = self._targets(rows)
        return replace(Examples.of(rows, arrays, labels_NC, notices), fields={"is_known": is_known_NC})

    def _targets(self, rows: pa.Table) -> tuple[Flags, Flags]:
        """Return which labels apply, and which are annotated. Of an unlabelled split, none is."""
        labels_NC, is_known_NC = np.zeros((2, len(rows), len(self._names)), bool)
        if "label" in rows.column_names:
            index_of = {name: index for index, name in enumerate(self._names)}
            for row, labels in enumerate(rows["label"].to_pylist()):
                labels_NC[row, [index_of[label] for label in labels]] = True
            is_known_NC[:] = ~np.isin(self._names, rows["masked"][0].as_py())
        return labels_NC, is_known_NC

    def _learnt(self, sources: Sequence[str]) -> Flags:
        """Return whether any of the sources annotates each label."""
        masks = [self._masked[source] for source in sources if source in self._masked] or [()]
        return np.array([any(name not in masked for masked in masks) for name in self._names])

    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        smoothing = settings.label_smoothing

        def losses(inputs: Tensors) -> Losses:
            forward, labels_BC = runner.forward(inputs), inputs["labels"].float()
            if "soft_labels" in inputs:  # An example without soft labels has zeros there.
                soft_BC = inputs["soft_labels"]
                labels_BC = soft_BC.where(soft_BC.any(dim=-1, keepdim=True), labels_BC)
            logits_BC, targets_BC = forward.logits, (1 - smoothing) * labels_BC + smoothing / 2
            weights_BC = inputs["is_known"] / inputs["is_known"].sum(dim=-1, keepdim=True)
            losses_BC = functional.binary_cross_entropy_with_logits(logits_BC, targets_BC, reduction="none")

            def slopes() -> torch.Tensor:
                return (weights_BC * (logits_BC.sigmoid() - targets_BC) * logits_BC).sum(dim=-1)

            return Losses((weights_BC * losses_BC).sum(dim=-1), labels_BC, forward, slopes)

        return losses

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid()

    def softened(self, probabilities: NDArray[Any], temperature: float) -> NDArray[Any]:
        """Softer labels would lift the target's rare labels over thresholds that fit the sources."""
        return probabilities

    def pseudo_labels(
        self, examples: Examples, probabilities: NDArray[Any], sources: Sequence[str], is_soft: bool
    ) -> PseudoLabels:
        is_learnt_C = self._learnt(sources)
        fields: dict[str, NDArray[Any]] = {"is_known": np.tile(is_learnt_C, (len(examples), 1))}
        if is_soft:
            fields["soft_labels"] = probabilities.astype(np.float32)
        confidence_N = np.maximum(probabilities, 1 - probabilities)[:, is_learnt_C].min(axis=1)
        return PseudoLabels(replace(examples, targets=probabilities > USUAL, fields=fields), confidence_N)

    def tune(
        self, runner: Runner, validation: Mapping[str, Examples], trained_on: Sequence[str], batch_size: int
    ) -> dict[str, Evaluation]:
        model: Any = runner.model
        if self._given_thresholds or not trained_on:
            model.config.thresholds = self._given_thresholds or model.loaded_thresholds
            return {}
        by_domain = {name: self._run(runner, examples, batch_size) for name, examples in validation.items()}
        thresholds_C, is_learnt_C = np.full(len(self._names), USUAL), self._learnt(trained_on)
        if validation:
            thresholds_C = fit_thresholds(
                np.concatenate(list(by_domain.values())),
                np.concatenate([examples.targets for examples in validation.values()]),
                np.concatenate([examples.fields["is_known"] for examples in validation.values()]),
            )
        model.config.thresholds = thresholds = np.where(is_learnt_C, thresholds_C, NEVER).tolist()
        return {
            name: self._evaluation(by_domain[name], thresholds, rows.row_ids, *_labels_of(rows))
            for name, rows in validation.items()
        }

    def tuned_like(self, predictions: pa.Table) -> Self:
        task = copy.copy(self)
        task._given_thresholds = _thresholds_of(predictions)
        return task

    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        p_NC, thresholds = self._run(runner, examples, batch_size), runner.model.config.thresholds
        return self._evaluation(p_NC, thresholds, examples.row_ids, *_labels_of(examples))

    def with_labels(
        self, stored: pa.Table, rows: pa.Table, domain: str, trained_on: Sequence[str]
    ) -> Evaluation | None:
        p_NC = np.column_stack([stored[f"prob_{name}"].to_numpy() for name in self._names])
        return self._evaluation(p_NC, _thresholds_of(stored), rows["row_id"].to_numpy(), *self._targets(rows))

    def _run(self, runner: Runner, examples: Examples, batch_size: int) -> Floats:
        return self.logits(runner, examples, batch_size).sigmoid().numpy()

    def _evaluation(
        self, p_NC: Floats, thresholds: list[float], row_ids_N: Any, labels_NC: Flags, is_known_NC: Flags
    ) -> Evaluation:
        columns = {"row_id": row_ids_N, "prediction": self._as_lists(p_NC > thresholds)}
        columns |= {f"prob_{name}": p_N for name, p_N in zip(self._names, p_NC.T, strict=True)}
        metadata = {"thresholds": json.dumps(thresholds)}
        if not is_known_NC.any():
            return Evaluation(pa.table(columns, metadata=metadata), is_labelled=False)
        losses_NC = -logarithm(np.where(labels_NC, p_NC, 1 - p_NC))
        columns |= {"label": self._as_lists(labels_NC), "masked": self._as_lists(~is_known_NC)}
        columns["loss"] = losses_NC.mean(axis=1, where=is_known_NC)
        notices = []
        if unlearnt := np.array(self._names)[labels_NC.any(axis=0) & np.equal(thresholds, NEVER)].tolist():
            notices.append(
                f"has labels that no source annotates, which count as missed: {listed(unlearnt, most=8)}. "
                "To leave them out, list the others under the domain's `annotates`."
            )
        return Evaluation(pa.table(columns, metadata=metadata), True, notices)

    def _as_lists(self, flags_NC: Flags) -> pa.Array:
        offsets = np.append(0, flags_NC.sum(axis=1).cumsum()).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, pa.array(self._names).take(flags_NC.nonzero()[1]))


def _labels_of(examples: Examples) -> tuple[Flags, Flags]:
    return examples.targets, examples.fields["is_known"]


def _thresholds_of(predictions: pa.Table) -> list[float]:
    return list(json.loads(predictions.schema.metadata[b"thresholds"]))
